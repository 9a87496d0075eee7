// The kernels that only read through an index: gather, and the bounds check.
#pragma once

#include "core/backend.h"

namespace torch_tileops::cpu {

Outcome gather(const Gather& call, Context& context);
std::optional<BadIndex> check(const Layout& layout, Context& context);

}  // namespace torch_tileops::cpu
