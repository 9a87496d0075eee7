// Products of complex numbers. Kernels see such a number as two reals, which serves only sums.
#pragma once

#include "ops/runtime/runner.h"

namespace torch_tileops::ops {

// As runner.scatter does for real numbers. It multiplies magnitudes and adds angles, in float64.
void scatter_complex_product(Runner& runner, const Tensor& values, const Tensor& target,
                             Reduction reduction);

}  // namespace torch_tileops::ops
