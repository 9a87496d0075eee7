// The shape rules of the atomics. Each also checks the operands against the target.
#pragma once

#include "ops/declarations/ops.h"

namespace torch_tileops::ops {

// The shape of the entries.
Shape entries_of(const AtomicCall& call);
Shape entries_of(const CasCall& call);

Tiling tiling_of(const TileAtomicCall& call);
Tiling tiling_of(const GatherTilesCall& call);

}  // namespace torch_tileops::ops
