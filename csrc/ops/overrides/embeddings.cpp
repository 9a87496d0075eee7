// The gradients of embedding tables. The stock kernels have the same bits on every run.
#include "ops/checks/types.h"
#include "ops/overrides/gains.h"
#include "ops/overrides/offers.h"

namespace torch_tileops::ops::overrides {
namespace {

// Sums the rows of `gradient`, or `messages` of them, into a new table.
Tensor sum_into_table(const StockCall& call, const Shapes& shapes, const IndexRef& index,
                      const Tensor& gradient, Reduce reduce, int64_t padding,
                      const MessageOperands* messages = nullptr) {
  return with_runner(call, shapes, index, /*wraps=*/false, [&](Runner& runner) {
    Tensor table = runner.context().empty(shapes.binned(), gradient.scalar_type());
    runner.scatter(gradient, table, {reduce, Initial::kNothing, /*is_deterministic=*/true}, {},
                   messages);
    if (in_bounds(padding, table.size(0))) table[padding].zero_();
    return table;
  });
}

}  // namespace

Offer embedding_backward(const StockCall& call) {
  const Tensor &gradient = call.tensor(0), &index = call.tensor(1);
  const int64_t rows = call.integer(2);
  if (!is_among(gradient.scalar_type(), Types::kFloats)) return Verdict::kType;
  if (gradient.dim() != index.dim() + 1 || rows <= 0 ||
      gradient.sizes().slice(0, index.dim()) != index.sizes())
    return Verdict::kUnusual;
  const int64_t width = gradient.size(-1);
  if (!gains(call, {Stock::kEmbeddingBackward, gradient.numel(), width, rows * width}))
    return Verdict::kNoGain;
  return [&, rows] {
    const IndexRef tuple = {index, true};
    const bool scales_by_frequency = call.arguments[4].toBool();
    return sum_into_table(call, scatter_shapes(gradient, tuple, 0, SymInt(rows)), tuple, gradient,
                          scales_by_frequency ? Reduce::kMean : Reduce::kSum, call.integer(3));
  };
}

Offer embedding_bag_backward(const StockCall& call) {
  enum Mode : std::uint8_t { kSum, kMean };
  const Tensor &gradient = call.tensor(0), &index = call.tensor(1), &bags = call.tensor(2);
  const Tensor weight = call.optional(8);
  const int64_t rows = call.integer(5), mode = call.integer(7);
  if (!is_among(gradient.scalar_type(), Types::kFloats)) return Verdict::kType;
  const bool scales_by_frequency = call.arguments[6].toBool();
  if (scales_by_frequency || (mode != kSum && mode != kMean) || rows <= 0 || gradient.dim() != 2 ||
      index.dim() != 1 || bags.sizes() != index.sizes() ||
      !is_among(bags.scalar_type(), Types::kIntegers) ||
      (weight.defined() &&
       (weight.sizes() != index.sizes() || weight.scalar_type() != gradient.scalar_type())) ||
      (mode == kMean && !covers(call.tensor(3), gradient.size(0))))
    return Verdict::kUnusual;
  const int64_t width = gradient.size(1);
  if (!gains(call, {Stock::kBagBackward, index.numel() * width, width, rows * width}))
    return Verdict::kNoGain;
  return [&, weight, rows, mode] {
    const Tensor shares =
        mode == kSum
            ? gradient
            : gradient.div(corner_of(call.tensor(3), gradient.size(0)).clamp_min(1).unsqueeze(1));
    const MessageOperands messages = {bags, weight};
    return sum_into_table(call, message_shapes(shares, {index}, {bags}, 0, SymInt(rows)), {index},
                          shares, Reduce::kSum, call.integer(9), &messages);
  };
}

}  // namespace torch_tileops::ops::overrides
