// The CPU back end's three kernels.
#pragma once

#include "core/backend.h"

namespace torch_tileops::cpu {

Outcome scatter(const Scatter& call, Context& context);
Outcome gather(const Gather& call, Context& context);
std::optional<BadIndex> check(const Layout& layout, Context& context);

}  // namespace torch_tileops::cpu
