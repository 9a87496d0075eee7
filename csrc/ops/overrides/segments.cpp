// segment_reduce along the first axis.
#include <ATen/ops/constant_pad_nd.h>

#include "ops/checks/types.h"
#include "ops/declarations/public_calls.h"
#include "ops/overrides/gains.h"
#include "ops/overrides/offers.h"

namespace torch_tileops::ops::overrides {

Offer segment_reduce(const StockCall& call) {
  const Tensor& src = call.tensor(0);
  const std::string_view word = call.arguments[1].toStringView();
  const Tensor lengths = call.optional(2), given_offsets = call.optional(4);
  const Tensor& bounds = given_offsets.defined() ? given_offsets : lengths;
  const auto initial = call.arguments[7].toOptional<at::Scalar>();
  if (!is_among(src.scalar_type(), Types::kFloats)) return Verdict::kType;
  const bool is_known =
      word == "sum" || word == "max" || word == "min" || (word == "mean" && !initial);
  if (!is_known || !bounds.defined() || bounds.dim() != 1 || bounds.numel() < 2 ||
      (bounds.scalar_type() != at::kLong && bounds.scalar_type() != at::kInt) ||
      !call.arguments[3].isNone() || axis_of(src, call.integer(5)) != 0)
    return Verdict::kUnusual;
  const Reduce reduce = parse<Reduce>(word);
  const int64_t width = width_after(src, 0), segments = bounds.numel() - given_offsets.defined();
  if (!gains(call, {Stock::kSegments, src.numel(), width, segments * width, reduce}))
    return Verdict::kNoGain;

  return [&call, &src, lengths, given_offsets, initial, reduce] {
    Tensor offsets = given_offsets;
    if (!offsets.defined()) {
      offsets = at::constant_pad_nd(lengths.cumsum(0), {1, 0});
      const bool is_checked = !call.arguments[6].toBool();
      if (is_checked && lengths.min().lt(0).logical_or(offsets[-1].ne(src.size(0))).item<bool>())
        return Tensor();
    }
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    const double if_empty = reduce == Reduce::kSum    ? 0
                            : reduce == Reduce::kMean ? std::numeric_limits<double>::quiet_NaN()
                            : reduce == Reduce::kMax  ? -kInfinity
                                                      : kInfinity;
    const Index index = plan_from_offsets(offsets, src.size(0));
    const Shapes shapes = scatter_shapes(src, ref_to(index), 0, SymInt(offsets.numel() - 1));
    Runner runner(call.kind, shapes, ref_to(index), OutOfRange::kSkip);
    Tensor result = runner.context().empty(shapes.binned(), src.scalar_type());
    const Initial prefilled = prefill(result, initial.value_or(if_empty), reduce);
    if (initial && prefilled == Initial::kNothing) result.zero_();
    runner.scatter(src, result,
                   {reduce, initial ? Initial::kOperand : prefilled, /*is_deterministic=*/true});
    return result;
  };
}

}  // namespace torch_tileops::ops::overrides
