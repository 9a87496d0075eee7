// Making the groups of an index, and checking those of a plan.
#pragma once

#include "core/backend.h"

namespace torch_tileops::cpu {

Outcome group(const Layout& rows, const Groups& groups, Context& context);
Outcome group_sparsely(const Layout& rows, Groups& groups, Context& context);
std::optional<BadIndex> check_plan(const PlanCheck& call, Context& context);
std::optional<BadIndex> expand(const OffsetExpansion& call, Context& context);

}  // namespace torch_tileops::cpu
