// bincount and histc.
#include <ATen/Dispatch.h>
#include <ATen/ops/aminmax.h>
#include <ATen/ops/stack.h>

#include "ops/checks/types.h"
#include "ops/overrides/gains.h"
#include "ops/overrides/offers.h"

namespace torch_tileops::ops::overrides {
namespace {

// It waits for the GPU, as the stock kernels do for this.
std::pair<at::Scalar, at::Scalar> extremes_of(const Tensor& values) {
  const auto [lowest, highest] = at::aminmax(values);
  const Tensor both = at::stack({lowest, highest}).cpu();
  return {both[0].item(), both[1].item()};
}

// With many bins the stock CPU kernel is faster, and a few entries tell the scale. On a GPU they
// would cost a wait, and there it is not faster.
int64_t guessed_bins(const Tensor& index) {
  int64_t bins = 0;
  AT_DISPATCH_INTEGRAL_TYPES(index.scalar_type(), "bincount", [&] {
    for (int64_t i = 0; index.is_cpu() && i < index.numel(); i += index.numel() / 8 + 1)
      bins = std::max<int64_t>(bins, index.const_data_ptr<scalar_t>()[i * index.stride(0)]);
  });
  return bins;
}

}  // namespace

Offer bincount(const StockCall& call) {
  const Tensor& index = call.tensor(0);
  const Tensor weights = call.optional(1);
  const int64_t least = call.integer(2);
  if (!at::isIntegralType(index.scalar_type(), /*includeBool=*/false) ||
      !is_among(index.scalar_type(), Types::kValues) ||
      (weights.defined() && weights.scalar_type() != at::kFloat &&
       weights.scalar_type() != at::kDouble))
    return Verdict::kType;
  if (index.dim() != 1 || least < 0 ||
      (weights.defined() &&
       (weights.sizes() != index.sizes() || call.must_be_deterministic_on_gpu())))
    return Verdict::kUnusual;
  if (!gains(call, {Stock::kBincount, index.numel(), 1, std::max(least, guessed_bins(index))}))
    return Verdict::kNoGain;
  return [&, weights, least] {
    const auto [lowest, highest] = extremes_of(index);
    if (lowest.toLong() < 0 || highest.toLong() == std::numeric_limits<int64_t>::max())
      return Tensor();
    const int64_t bins = std::max(highest.toLong() + 1, least);
    const Shapes shapes = count_shapes({index}, SymInt(bins));
    Runner runner(call.kind, shapes, {index}, OutOfRange::kSkip);
    Tensor counts =
        runner.context().empty(SymInt(bins), weights.defined() ? weights.scalar_type() : at::kLong);
    runner.scatter(weights, counts, {});
    return counts;
  };
}

Offer histc(const StockCall& call) {
  const Tensor& values = call.tensor(0);
  const int64_t bins = call.integer(1);
  const at::Scalar low = call.arguments[2].toScalar(), high = call.arguments[3].toScalar();
  if (values.scalar_type() != at::kFloat) return Verdict::kType;
  if (bins <= 0 || bins > kMaxCountedBins || !call.fits_out(bins) || low.isComplex() ||
      high.isComplex() || call.must_be_deterministic_on_gpu())
    return Verdict::kUnusual;
  if (!gains(call, {Stock::kHistc, values.numel(), 1, bins})) return Verdict::kNoGain;
  return [&, bins, low, high] {
    const auto [first, last] =
        low.toDouble() == high.toDouble() ? extremes_of(values) : std::pair(low, high);
    const double ends[] = {static_cast<float>(first.toDouble()),
                           static_cast<float>(last.toDouble())};
    Binning binning = {.axes = {{ends, bins, /*is_even=*/true, /*rounds_as_histc=*/true}}};
    if (!Binner(binning.axes[0]).can_guess()) return Tensor();

    CallContext context(call.kind, values.device());
    const Tensor range = values.new_full(2, ends[0], at::kDouble),
                 counts = context.empty(SymInt(bins), at::kLong);
    range[1].fill_(ends[1]);
    binning.axes[0].edges = range.const_data_ptr<double>();
    binning.layout = describe(count_shapes({values}, SymInt(bins)), values, {});
    binning.steps = {0, values.numel()};
    binning.counts = counts.mutable_data_ptr<int64_t>();
    context.backend().bin_values(binning, context);
    return call.result(bins).copy_(counts);
  };
}

}  // namespace torch_tileops::ops::overrides
