// The atomics, on elements and on tiles.
#pragma once

#include "core/backend.h"

namespace torch_tileops::cpu {

Outcome atomic(const Atomic& call, Context& context);
Outcome tile_atomic(const TileAtomic& call, Context& context);
Outcome tile_gather(const TileGather& call, Context& context);

}  // namespace torch_tileops::cpu
