// Removing and adding a graph's self-loops.
#pragma once

#include "core/backend.h"

namespace torch_tileops::gpu {

void count_edges(const EdgeCopy& call, Context& context);
void copy_edges(const EdgeCopy& call, Context& context);

}  // namespace torch_tileops::gpu
