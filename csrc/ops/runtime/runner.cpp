#include "ops/runtime/runner.h"

#include <cmath>
#include <limits>

#include "ops/checks/numbers.h"
#include "ops/checks/types.h"
#include "ops/runtime/index_errors.h"
#include "ops/runtime/long_means.h"

namespace torch_tileops::ops {
namespace {

const Tensor* if_defined(const Tensor& tensor) { return tensor.defined() ? &tensor : nullptr; }

// A shaped plan of a plain index serves only the calls that reduce its last axis.
bool can_use_plan(const Shapes& shapes, const IndexRef& index) {
  return !index.is_shaped_plan() || shapes.is_tuple || shapes.dim + 1 == shapes.index_end;
}

void fill_as_empty(const Tensor& target, const Tensor& second, Reduction reduction) {
  const bool sums_exponentials = reduction.reduce == Reduce::kLogSumExp;
  if (second.defined()) second.fill_(sums_exponentials ? 0 : -1);
  if (sums_exponentials) {
    target.fill_(-std::numeric_limits<double>::infinity());
  } else if (reduction.initial == Initial::kNothing) {
    target.fill_(reduction.reduce == Reduce::kProd ? 1 : 0);
  }
}

}  // namespace

Initial prefill(const Tensor& result, const std::optional<at::Scalar>& fill_value, Reduce reduce) {
  if (!fill_value) return Initial::kNothing;
  const c10::complex<double> number = fill_value->toComplexDouble();
  if (number == (reduce == Reduce::kProd ? 1.0 : 0.0) && !std::signbit(number.real())) {
    return Initial::kNothing;
  }
  result.fill_(*fill_value);
  return Initial::kFallback;
}

Runner::Runner(DeviceKind kind, const Shapes& shapes, const IndexRef& index,
               OutOfRange out_of_range, Culprit culprit)
    : context_(kind, index.parts[0].device()),
      backend_(context_.backend()),
      shapes_(shapes),
      index_(index.parts),
      plan_(can_use_plan(shapes, index) ? index.plan : TensorList()),
      has_shaped_plan_(plan_.size() > 2),
      culprit_(culprit),
      must_check_(out_of_range == OutOfRange::kRaise && !index.is_plan()) {
  if (must_check_) context_.if_errors_are_synchronous([this] { check_index(); });
}

void Runner::check_index() {
  if (!std::exchange(must_check_, false)) return;
  Layout layout = describe_index(shapes_, index_);
  layout.culprit = culprit_;
  if (layout.length() > 0) context_.raise_if_found(backend_.check(layout, context_));
}

bool Runner::is_index_in_range() {
  must_check_ = false;
  return !backend_.check(describe_index(shapes_, index_), context_);
}

void Runner::check_before_writing() {
  if (backend_.deferred_errors() == nullptr) check_index();
}

void Runner::scatter(const Tensor& values, const Tensor& target, Reduction reduction,
                     const Tensor& second, const MessageOperands* messages) {
  const bool has_work = target.numel() > 0 && std::ranges::count(shapes_.entries, 0) == 0 &&
                        (!values.defined() || values.numel() > 0);
  if (!has_work) {
    fill_as_empty(target, second, reduction);
    return check_index();
  }
  reduction.is_exact &=
      (target.is_floating_point() || target.is_complex()) && !is_extreme(reduction.reduce);
  if (reduction.reduce != Reduce::kMean || reduction.is_exact)
    return run_scatter(values, target, reduction, second, messages);
  const int64_t longest =
      product(c10::SymIntArrayRef(shapes_.entries).slice(shapes_.dim, shapes_.entry_axes))
          .expect_int();
  if (!may_overflow_cells(values, target, longest))
    return run_scatter(values, target, reduction, second, messages);
  reduce_long_mean(
      values, target, reduction.initial, longest,
      [&](const Tensor& terms, const Tensor& into, Reduce reduce, Initial initial) {
        run_scatter(terms, into, {reduce, initial, reduction.is_deterministic}, {}, messages);
        context_.release_workspace();
      });
}

void Runner::run_scatter(const Tensor& values, const Tensor& target, Reduction reduction,
                         const Tensor& second, const MessageOperands* messages) {
  Scatter call;
  if (values.defined()) call.values = buffer_of(values);
  call.target = {target.mutable_data_ptr(), kernel_type(target.scalar_type())};
  const bool is_any = reduction.reduce == Reduce::kSum && target.scalar_type() == at::kBool;
  call.reduce = is_any ? Reduce::kMax : reduction.reduce;
  call.initial = reduction.initial;
  call.report_bad_index = must_check_;
  call.is_deterministic = reduction.is_deterministic || reduction.is_exact;
  call.is_exact = reduction.is_exact;
  call.second = second.defined() ? second.mutable_data_ptr() : nullptr;

  const Operands operands = {
      .values = if_defined(values),
      .target = &target,
      .splits_complex = target.is_complex(),
      .keeps_order = has_shaped_plan_ || (second.defined() && is_extreme(call.reduce)),
      .messages = messages};
  if (messages != nullptr) call.messages = describe_messages(shapes_, operands);
  call.layout = describe(shapes_, index_, operands);
  call.groups = groups_for(call.layout);
  if (messages != nullptr && messages->rows.defined()) {
    call.weight_gradient = {buffer_of(messages->rows), buffer_of(messages->dots),
                            WeightGradient::columns_in(by_rows(call.layout))};
  }
  conclude(backend_.scatter(call, context_));
}

void Runner::gather(const Tensor& values, const Tensor& target, const at::Scalar& fill_value,
                    const Tensor& winners) {
  if (values.numel() == 0 || target.numel() == 0) {
    values.fill_(fill_value);
    return check_index();
  }
  const Layout layout = describe(
      shapes_, index_, {.values = &values, .target = &target, .keeps_order = has_shaped_plan_});
  conclude(backend_.gather(
      {values.mutable_data_ptr(), target.const_data_ptr(), static_cast<int>(values.element_size()),
       bits_of(fill_value, values.scalar_type()), must_check_,
       winners.defined() ? winners.const_data_ptr<int64_t>() : nullptr, groups_for(layout), layout},
      context_));
}

void Runner::group(const Tensor& order, const Tensor& offsets) {
  if (order.numel() == 0) {
    offsets.zero_();
    return;
  }
  conclude(backend_.group(by_rows(describe(shapes_, index_, {.keeps_order = true})),
                          {numbers_of(order), numbers_of(offsets)}, must_check_, context_));
}

Groups Runner::groups_for(const Layout& layout) const {
  if (plan_.empty()) return {};
  if (has_shaped_plan_) {  // Its index may have been broadcast.
    const Layout rows = by_rows(layout);
    if (row_count(rows) != plan_[0].numel() || group_count(rows) + 1 != plan_[1].numel()) return {};
  }
  return {numbers_of(plan_[0]), numbers_of(plan_[1])};
}

void Runner::conclude(const Outcome& outcome) {
  wrote_weight_gradient_ = outcome.wrote_weight_gradient;
  context_.record(outcome);
  if (outcome.met_damaged_plan) context_.raise_if_found(damaged_plan());
  // A CPU kernel only knows that some index was bad. A second pass finds the first, and raises.
  if (outcome.met_bad_index) check_index();
}

}  // namespace torch_tileops::ops
