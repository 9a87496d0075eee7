// scatter_var and scatter_std, made of other ops.
#include <ATen/OpMathType.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/where.h>

#include "ops/autograd/derivative.h"
#include "ops/autograd/index_maps.h"
#include "ops/declarations/public_calls.h"
#include "ops/runtime/index_errors.h"

namespace torch_tileops::ops {
namespace {

// A power of two within 2^16 of each magnitude, and 1 for ordinary ones, zeros and infinities. Both
// it and its reciprocal are normal numbers, so they scale without rounding.
Tensor unit_near(const Tensor& magnitudes) {
  constexpr int kStep = 16;
  const int highest = (magnitudes.scalar_type() == at::kDouble ? 1024 : 128) - kStep;
  const Tensor exponents = (magnitudes.log2().nan_to_num(0, 0, 0) / kStep).trunc() * kStep;
  return exponents.clamp(-highest, highest).exp2();
}

// How each bin's entries spread, in a unit of the bin's own, in which no square leaves the range.
//
// Deviations are taken from the rounded mean, as a constant. Their own sum then corrects for that
// rounding, which matters where the mean dwarfs the spread.
struct Spread {
  Tensor unit, deviations, drift, counts, has_freedom, freedom;

  // `highest` is each bin's maximum, in the type to compute in.
  Spread(const IndexMaps& maps, const Tensor& src, const Tensor& highest, double correction) {
    const at::ScalarType wide = highest.scalar_type();
    const Tensor entries = maps.to_entries(src);
    unit =
        unit_near(highest.abs().maximum(maps.reduce(entries.detach(), Reduce::kMin, wide).abs()));
    const Tensor scaled = entries * maps.gather(unit.reciprocal());
    deviations = at::where(maps.is_kept(),
                           scaled - maps.gather(maps.reduce(scaled.detach(), Reduce::kMean)), 0);
    counts = maps.counts().to(wide);
    drift = maps.sum(deviations) / counts.clamp_min(1);
    has_freedom = counts > std::max(correction, 0.0);
    freedom = at::where(has_freedom, counts - correction, 1);
  }

  Tensor variance(const IndexMaps& maps) const {
    const Tensor squares = maps.sum(deviations.square()) - drift.square() * counts;
    return at::where(has_freedom, squares.clamp_min(0) / freedom, 0);
  }
};

template <bool kTakesRoot>
Tensor scatter_var(const VarianceCall& call) {
  const Tensor& src = call.src;
  TORCH_CHECK_VALUE(std::isfinite(call.correction), "correction must be finite, but is ",
                    call.correction);
  const Tensor highest =
      kScatter(arg::Src{src.detach()}, arg::Index{call.index}, arg::Dim{call.dim},
               arg::DimSize{call.dim_size}, arg::Reduce{Reduce::kMax},
               arg::Dtype{at::toOpMathType(src.scalar_type())}, arg::OutOfRange{call.out_of_range},
               arg::Deterministic{call.deterministic});
  const WithinOp later_steps;
  const IndexMaps maps(call, highest.sym_sizes());
  const Spread spread(maps, src, highest, call.correction);
  const Tensor variance = spread.variance(maps);
  return ((kTakesRoot ? variance.sqrt() : variance * spread.unit) * spread.unit)
      .to(src.scalar_type());
}

// The chain rule through the steps above would multiply a gradient by the unit before it divides.
template <bool kTakesRoot>
struct VarianceDerivative {
  IndexMaps maps;
  Tensor src;
  double correction;

  void fields(auto& archive) {
    maps.fields(archive);
    archive.operand("src", src);
    archive.values(correction);
  }

  Tensors pull(const Tensor& gradient, Wanted /*wanted*/) const {
    const auto [has_slope, slopes, unit] = differentiate();
    const Tensor entries = slopes * maps.gather(at::where(has_slope, gradient, 0));
    return {maps.from_entries(kTakesRoot ? entries : entries * maps.gather(unit), src.sym_sizes())};
  }

  Tensor push(TensorList tangents) const {
    const auto [has_slope, slopes, unit] = differentiate();
    const Tensor sums = maps.sum(slopes * maps.to_entries(tangents[0]));
    return at::where(has_slope, kTakesRoot ? sums : sums * unit, 0).to(src.scalar_type());
  }

  // The bins whose result moves at all, and its slope in each entry. A variance's slopes may
  // overflow where their products with a gradient do not, so a large unit is left for last.
  std::tuple<Tensor, Tensor, Tensor> differentiate() const {
    const Tensor highest = maps.reduce(maps.to_entries(src.detach()), Reduce::kMax,
                                       at::toOpMathType(src.scalar_type()));
    const Spread spread(maps, src, highest, correction);
    const Tensor centred = spread.deviations - maps.gather(spread.drift);
    if (!kTakesRoot) {
      const Tensor slopes = centred * maps.gather((2 / spread.freedom).expand_as(highest));
      return {spread.has_freedom, slopes * maps.gather(spread.unit.clamp_max(1)),
              spread.unit.clamp_min(1)};
    }
    const Tensor variance = spread.variance(maps);
    const Tensor has_slope = variance != 0;  // The root has none at 0.
    const Tensor divisors = at::where(has_slope, variance, 1).sqrt() * spread.freedom;
    return {has_slope, centred * maps.gather(divisors.reciprocal()), {}};
  }
};

template <bool kTakesRoot>
void add_variance(torch::Library& m, const Op<VarianceCall>& op) {
  op.add_steps(m, scatter_var<kTakesRoot>);
  const auto derive = [](const VarianceCall& call, const Tensor& result) {
    return Derivative(
        "TileOpsVarianceBackward", {call.src},
        VarianceDerivative<kTakesRoot>{{call, result.sym_sizes()}, call.src, call.correction});
  };
  // A composite takes precedence over the Autograd alias, so each device's key is named.
  using Key = c10::DispatchKey;
  for (const Key key : {Key::AutogradCPU, Key::AutogradCUDA, Key::AutogradHIP, Key::AutogradMeta}) {
    op.add(m, key, with_derivative(op, derive));
  }
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(torch_tileops, m) {
  add_variance<false>(m, kScatterVar);
  add_variance<true>(m, kScatterStd);
}

}  // namespace torch_tileops::ops

namespace torch_tileops {

at::Tensor scatter_var(const at::Tensor& src, const Index& index, int64_t dim, DimSize dim_size,
                       double correction, const IndexOptions& options) {
  return ops::call_on_entries(ops::kScatterVar, src, index, dim, dim_size, options,
                              ops::arg::Correction{correction});
}

at::Tensor scatter_std(const at::Tensor& src, const Index& index, int64_t dim, DimSize dim_size,
                       double correction, const IndexOptions& options) {
  return ops::call_on_entries(ops::kScatterStd, src, index, dim, dim_size, options,
                              ops::arg::Correction{correction});
}

}  // namespace torch_tileops
