// The choice of a scatter's strategy.
#pragma once

#include "core/backend.h"

namespace torch_tileops::cpu {

// Strategy::kGlobal stands for those whose cells lie in the target itself: `direct` and `in_place`.
Strategy choose(const Scatter& call, const Context& context);

}  // namespace torch_tileops::cpu
