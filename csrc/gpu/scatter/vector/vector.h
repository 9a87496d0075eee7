// The `vector` strategy: float sums of rows, by atomics on four float32 cells at once.
#pragma once

#include "gpu/scatter/global/global.h"

namespace torch_tileops::gpu {

struct VectorShape : CellsShape {};

std::optional<VectorShape> fit_vector(const Scatter& call);
void reduce_by_vector_atomics(const Scatter& call, const VectorShape& shape, Context& context);

}  // namespace torch_tileops::gpu
