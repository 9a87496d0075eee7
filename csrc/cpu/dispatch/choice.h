// The choice of a scatter's strategy.
#pragma once

#include "core/backend.h"

namespace torch_tileops::cpu {

// Strategy::kGlobal is `direct` or `in_place` here, whose cells lie in the target itself.
Strategy choose(const Scatter& call, const Context& context);

}  // namespace torch_tileops::cpu
