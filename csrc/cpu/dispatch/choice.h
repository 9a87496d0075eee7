// The choice of a scatter's strategy.
#pragma once

#include "core/backend.h"

namespace torch_tileops::cpu {

// The first three are of the family Strategy::kGlobal: their cells lie in the target itself.
enum class Method : std::uint8_t { kDirect, kInPlace, kShortPlanes, kTable, kLimbs, kGrouped };

Method choose(const Scatter& call, const Context& context);

}  // namespace torch_tileops::cpu
