// The step that scatter and scatter_reduce share.
#pragma once

#include "ops/runtime/runner.h"

namespace torch_tileops::ops {

// runner.scatter, for complex products too.
void reduce_into(Runner& runner, const Tensor& values, const Tensor& target, Reduction reduction);

}  // namespace torch_tileops::ops
