// The `grouped` strategy: sort the entries by bin, then reduce each group with no atomic. It also
// serves `arg`, the softmax family and messages.
#pragma once

#include "core/backend.h"
#include "gpu/runtime/limits.h"

namespace torch_tileops::gpu {

bool has_sparse_groups(const Scatter& call);
Ladder ladder_for(const Scatter& call, const Layout& rows);
// Into how many slabs of columns to cut a row of `packs`. Each goes through all groups in turn.
int slabs_for(const Scatter& call, int64_t packs, const DeviceLimits& limits,
              std::optional<Strategy> forced);

// Tells whether it wrote the call's WeightGradient.
bool reduce_groups(Scatter call, Context& context);
// These are parts of it.
void reduce_exactly(const Scatter& call, int pack, Context& context);
bool reduce_messages(const Scatter& call, int pack, Context& context);

}  // namespace torch_tileops::gpu
