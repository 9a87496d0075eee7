// Variance and standard deviation, made of other ops.
#include <ATen/OpMathType.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/where.h>
#include <torch/library.h>

#include <cmath>
#include <tuple>

#include "ops/checks/types.h"
#include "ops/autograd/derivative.h"
#include "ops/autograd/index_maps.h"
#include "ops/runtime/index_errors.h"
#include "ops/declarations/ops.h"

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
  Spread(const Grouping& g, const Tensor& src, const Tensor& highest, double correction) {
    const at::ScalarType wide = highest.scalar_type();
    const Tensor entries = g.to_entries(src);
    unit = unit_near(highest.abs().maximum(g.reduce(entries.detach(), "amin", wide).abs()));
    const Tensor scaled = entries * g.gather(unit.reciprocal());
    deviations = at::where(g.is_kept(), scaled - g.gather(g.reduce(scaled.detach(), "mean")), 0);
    counts = g.counts().to(wide);
    drift = g.sum(deviations) / counts.clamp_min(1);
    has_freedom = counts > std::max(correction, 0.0);
    freedom = at::where(has_freedom, counts - correction, 1);
  }

  Tensor variance(const Grouping& g) const {
    const Tensor squares = g.sum(deviations.square()) - drift.square() * counts;
    return at::where(has_freedom, squares.clamp_min(0) / freedom, 0);
  }
};

template <bool kTakesRoot>
Tensor scatter_var(const Tensor& src, TensorList index, int64_t dim, c10::SymIntArrayRef dim_size,
                   bool is_tuple, double correction, std::string_view out_of_range,
                   std::optional<bool> deterministic, OptionalTensors plan) {
  check_float_type("src", src);
  TORCH_CHECK_VALUE(std::isfinite(correction), "correction must be finite, but is ", correction);
  const Tensor highest = scatter_op().call(
      src.detach(), index, dim, dim_size, "amax", is_tuple, std::nullopt,
      code_of(at::toOpMathType(src.scalar_type())), out_of_range, deterministic, plan);
  const WithinOp later_steps;  // They must not raise what the first has deferred.
  const Grouping grouping(scatter_shapes(src, index, dim, dim_size, is_tuple), index, plan,
                          highest.sym_sizes(), deterministic);
  const Spread spread(grouping, src, highest, correction);
  const Tensor variance = spread.variance(grouping);
  return ((kTakesRoot ? variance.sqrt() : variance * spread.unit) * spread.unit)
      .to(src.scalar_type());
}

// The chain rule through the steps above would multiply a gradient by the unit before it divides.
template <bool kTakesRoot>
struct VarianceDerivative {
  Grouping grouping;
  Tensor src;
  double correction;

  void fields(auto& archive) {
    grouping.fields(archive);
    archive.operand("src", src);
    archive.values(correction);
  }

  Tensors pull(const Tensor& gradient, Wanted /*wanted*/) const {
    const auto [has_slope, slopes, unit] = differentiate();
    const Tensor entries = slopes * grouping.gather(at::where(has_slope, gradient, 0));
    return {grouping.from_entries(kTakesRoot ? entries : entries * grouping.gather(unit),
                                  src.sym_sizes())};
  }

  Tensor push(TensorList tangents) const {
    const auto [has_slope, slopes, unit] = differentiate();
    const Tensor sums = grouping.sum(slopes * grouping.to_entries(tangents[0]));
    return at::where(has_slope, kTakesRoot ? sums : sums * unit, 0).to(src.scalar_type());
  }

  // The bins whose result moves at all, and its slope in each entry. A variance's slopes may
  // overflow where their products with a gradient do not, so a large unit is left for last.
  std::tuple<Tensor, Tensor, Tensor> differentiate() const {
    const Grouping& g = grouping;
    const Tensor highest =
        g.reduce(g.to_entries(src.detach()), "amax", at::toOpMathType(src.scalar_type()));
    const Spread spread(g, src, highest, correction);
    const Tensor centred = spread.deviations - g.gather(spread.drift);
    if (!kTakesRoot) {
      const Tensor slopes = centred * g.gather((2 / spread.freedom).expand_as(highest));
      return {spread.has_freedom, slopes * g.gather(spread.unit.clamp_max(1)),
              spread.unit.clamp_min(1)};
    }
    const Tensor variance = spread.variance(g);
    const Tensor has_slope = variance != 0;  // The root has none at 0.
    const Tensor divisors = at::where(has_slope, variance, 1).sqrt() * spread.freedom;
    return {has_slope, centred * g.gather(divisors.reciprocal()), {}};
  }
};

template <bool kTakesRoot>
Tensor differentiable_var(DispatchKeySet keys, const Tensor& src, TensorList index, int64_t dim,
                          c10::SymIntArrayRef dim_size, bool is_tuple, double correction,
                          std::string_view out_of_range, std::optional<bool> deterministic,
                          OptionalTensors plan) {
  Tensor result = below_autograd(variance_op<kTakesRoot>(), keys, src, index, dim, dim_size,
                                 is_tuple, correction, out_of_range, deterministic, plan);
  if (!is_differentiated(src)) return result;
  const Grouping grouping(scatter_shapes(src, index, dim, dim_size, is_tuple), index, plan,
                          result.sym_sizes(), deterministic);
  Derivative("TileOpsVarianceBackward", {src},
             VarianceDerivative<kTakesRoot>{grouping, src, correction})
      .attach_to(result);
  return result;
}

}  // namespace

// As composites, they are open to compilers and to DTensor. The Autograd alias would yield to a
// composite, so each device's key is named.
TORCH_LIBRARY_FRAGMENT(torch_tileops, m) {
  using Key = c10::DispatchKey;
  m.impl("scatter_var", Key::CompositeImplicitAutograd, TORCH_FN(scatter_var<false>));
  m.impl("scatter_std", Key::CompositeImplicitAutograd, TORCH_FN(scatter_var<true>));
  for (const Key key : {Key::AutogradCPU, Key::AutogradCUDA, Key::AutogradHIP, Key::AutogradMeta}) {
    m.impl("scatter_var", key, TORCH_FN(differentiable_var<false>));
    m.impl("scatter_std", key, TORCH_FN(differentiable_var<true>));
  }
}

}  // namespace torch_tileops::ops
