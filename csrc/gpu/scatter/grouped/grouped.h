// The `grouped` strategy: sort the entries by bin, then reduce each group with no atomic. It also
// serves `arg`, the softmax family and messages.
#pragma once

#include "core/backend.h"
#include "gpu/runtime/limits.h"

namespace torch_tileops::gpu {

Ladder ladder_for(const Layout& rows);
// Into how many slabs of columns to cut a row of `packs`. Each goes through all groups in turn.
int slabs_for(const Scatter& call, int64_t packs, const DeviceLimits& limits,
              std::optional<Strategy> forced);

// These tell whether they wrote the call's WeightGradient. The second is a part of the first.
bool reduce_groups(Scatter call, Context& context);
bool reduce_messages(const Scatter& call, int pack, Context& context);

}  // namespace torch_tileops::gpu
