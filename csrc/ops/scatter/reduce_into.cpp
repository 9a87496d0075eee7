#include "ops/scatter/reduce_into.h"

#include <ATen/ops/full.h>
#include <ATen/ops/polar.h>
#include <ATen/ops/where.h>

namespace torch_tileops::ops {
namespace {

// Kernels see a complex number as two reals, which serves only sums. So this multiplies magnitudes
// and adds angles, in float64.
void scatter_complex_product(Runner& runner, const Tensor& values, const Tensor& target,
                             Reduction reduction) {
  const auto reduced = [&](const Tensor& parts, Reduce reduce, int start) {
    Tensor bins = at::full(target.sizes(), start, parts.options());
    runner.scatter(parts, bins, {reduce, Initial::kOperand, reduction.is_deterministic});
    return bins;
  };
  const Tensor factors = values.to(at::kComplexDouble);
  const Tensor products = at::polar(reduced(factors.abs(), Reduce::kProd, 1),
                                    reduced(factors.angle(), Reduce::kSum, 0));
  if (reduction.initial == Initial::kNothing) {
    target.copy_(products);
    return;
  }
  const Tensor is_reached =
      reduced(values.new_ones({}, at::kBool).expand(values.sizes()), Reduce::kMax, 0);
  const Tensor earlier = target.to(at::kComplexDouble);
  target.copy_(at::where(is_reached,
                         reduction.initial == Initial::kOperand ? earlier.mul(products) : products,
                         earlier));
}

}  // namespace

void reduce_into(Runner& runner, const Tensor& values, const Tensor& target, Reduction reduction) {
  if (reduction.reduce == Reduce::kProd && target.is_complex()) {
    scatter_complex_product(runner, values, target, reduction);
  } else {
    runner.scatter(values, target, reduction);
  }
}

}  // namespace torch_tileops::ops
