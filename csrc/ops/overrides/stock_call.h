// A call of a stock op, and what an override answers to it.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <functional>

#include "ops/runtime/runner.h"

namespace torch_tileops::ops::overrides {

enum class Verdict : std::uint8_t {
  kTaken,
  kSmall,
  kNoGain,
  kType,
  kMask,
  kUnusual,
  kBadIndex,
  kNoReduction,  // Such a call is ours only for its narrow index, so a report leaves it out.
};

// In the same order.
inline constexpr const char* kVerdicts[] = {"",
                                            "it is too small",
                                            "the stock kernel is as fast for this shape",
                                            "it has no kernel for this type",
                                            "its index is a mask",
                                            "its options or its layout are unusual",
                                            "its index or range needs the stock kernel's check"};

// Anything doubtful is left to the stock kernel, which then has its own result or error for it.
struct Offer {
  Verdict verdict = Verdict::kTaken;
  // Returns nothing, and has changed nothing, if it finds a bad index at once.
  std::function<Tensor()> run;

  Offer(Verdict refusal) : verdict(refusal) {}
  template <std::invocable Run>
  Offer(Run run) : run(std::move(run)) {}
};

struct StockCall {
  c10::ArrayRef<c10::IValue> arguments;  // without `out`
  DeviceKind kind;
  bool is_in_place;
  Tensor out;
  bool needs_no_gain;  // since the stock kernel would refuse its index, or a test asks

  const Tensor& tensor(size_t number) const { return arguments[number].toTensor(); }
  Tensor optional(size_t number) const {
    return arguments[number].isNone() ? Tensor() : tensor(number);
  }
  int64_t integer(size_t number) const { return arguments[number].toSymInt().expect_int(); }

  // It is true under the tests' emulated GPU too.
  bool is_on_gpu() const { return backend_for(kind).deferred_errors() != nullptr; }
  // Stock kernels refuse some calls in deterministic mode, and must still get to do so.
  bool must_be_deterministic_on_gpu() const { return is_on_gpu() && is_deterministic({}); }
  bool fits_out(c10::IntArrayRef shape) const {
    return !out.defined() || out.numel() == 0 || out.sizes() == shape;
  }
  // `out`, or a new tensor with the type of the first argument.
  Tensor result(c10::IntArrayRef shape) const;
};

// The index of `x[a, b]`: tensors on neighbouring axes, from `dim` on.
struct Subscript {
  Verdict verdict = Verdict::kTaken;
  int64_t dim = 0;
  c10::SmallVector<Tensor, 2> parts;
  c10::SmallVector<int64_t, 6> entries;  // the shape of x[a, b]
  int64_t length = 1, width = 1;

  Subscript(const Tensor& x, const c10::IValue& indices);
};

// -1 if `dim` is not an axis of `tensor`.
int64_t axis_of(const Tensor& tensor, int64_t dim);
// How many neighbouring elements after `dim` have the same index, where that has one per element.
int64_t width_sharing(const Tensor& index, int64_t dim);
int64_t width_after(const Tensor& tensor, int64_t dim);
// The leading part of `tensor` that has `shape`, on every axis but `skipped`.
Tensor corner_of(const Tensor& tensor, c10::IntArrayRef shape, int64_t skipped = -1);
bool covers(const Tensor& tensor, c10::IntArrayRef shape, int64_t skipped = -1);

// Returns work(runner), or nothing if the CPU finds a bad index. With `wraps`, a negative one
// counts from the end.
Tensor with_runner(const StockCall& call, const Shapes& shapes, IndexRef index, bool wraps,
                   const std::function<Tensor(Runner&)>& work);

}  // namespace torch_tileops::ops::overrides
