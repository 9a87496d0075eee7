// Runs one checked call on a back end, and sees to it that a bad index is reported.
#pragma once

#include "ops/checks/options.h"
#include "ops/runtime/context.h"
#include "ops/runtime/describe.h"

namespace torch_tileops::ops {

struct Reduction {
  Reduce reduce = Reduce::kSum;
  Initial initial = Initial::kNothing;
  bool is_deterministic = false;
  bool is_exact = false;

  static Reduction of(const auto& call, Initial initial) {
    return {call.reduce, initial, ops::is_deterministic(call.deterministic), call.exact};
  }
  static Reduction onto_input(const auto& call) {
    return of(call, call.include_self ? Initial::kOperand : Initial::kFallback);
  }
};

// Fills a scatter's result with `fill_value`, unless the kernels give empty bins that value anyway.
Initial prefill(const Tensor& result, const std::optional<at::Scalar>& fill_value, Reduce reduce);

class Runner {
 public:
  // Raises an earlier call's error, if one is due. What a plan has left out is no error.
  Runner(DeviceKind kind, const Shapes& shapes, const IndexRef& index, OutOfRange out_of_range,
         Culprit culprit = Culprit::kIndex);

  CallContext& context() { return context_; }
  // Reports a bad index now, if that is still to do.
  void check_index();
  // The same with no error, for the CPU. Nothing checks the index again.
  bool is_index_in_range();
  // For an op that must leave its target alone on an error: the CPU then checks before it writes.
  void check_before_writing();

  // An undefined `values` counts the entries. `second` receives the positions of extremes, or the
  // sums of exponentials of a softmax.
  void scatter(const Tensor& values, const Tensor& target, Reduction reduction,
               const Tensor& second = {}, const MessageOperands* messages = nullptr);
  // With `winners`, an entry gets its bin's element only if it is the one named there.
  void gather(const Tensor& values, const Tensor& target, const at::Scalar& fill_value,
              const Tensor& winners = {});
  void group(const Tensor& order, const Tensor& offsets);

  bool wrote_weight_gradient() const { return wrote_weight_gradient_; }

 private:
  void run_scatter(const Tensor& values, const Tensor& target, Reduction reduction,
                   const Tensor& second, const MessageOperands* messages);
  // Those of the plan, if the call has one and it groups this layout.
  Groups groups_for(const Layout& layout) const;
  void conclude(const Outcome& outcome);

  CallContext context_;
  Backend& backend_;
  const Shapes& shapes_;
  TensorList index_;
  TensorList plan_;
  bool has_shaped_plan_;
  bool wrote_weight_gradient_ = false;
  Culprit culprit_;
  bool must_check_;  // Whether a bad index is an error that nothing has looked for yet.
};

}  // namespace torch_tileops::ops
