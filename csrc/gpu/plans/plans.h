// Making the groups of an index, and checking those of a plan.
#pragma once

#include "core/backend.h"

namespace torch_tileops::gpu {

// These take a layout from by_rows().
Numbers order_rows(const Layout& rows, Context& context);
Groups group_rows(const Layout& rows, bool is_sparse, bool reports, Context& context);
void group_into(const Groups& groups, const Layout& rows, bool reports, Context& context);

void check_plan(const PlanCheck& call, Context& context);
void expand_offsets(const OffsetExpansion& call, Context& context);

}  // namespace torch_tileops::gpu
