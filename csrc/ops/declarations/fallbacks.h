// Kernels that serve every op alike, where PyTorch's own fallback does not do.
#pragma once

#include <torch/library.h>

namespace torch_tileops::ops {

void add_fallbacks(torch::Library& m, const c10::FunctionSchema& schema);

}  // namespace torch_tileops::ops
