// The CPU back end's kernels.
#pragma once

#include "core/backend.h"

namespace torch_tileops::cpu {

Outcome reduce_in_tables(const Scatter& call, Context& context);
Outcome reduce_directly(const Scatter& call, Context& context);
Outcome reduce_groups(Scatter call, Context& context);
Outcome gather(const Gather& call, Context& context);
std::optional<BadIndex> check(const Layout& layout, Context& context);
void normalize(const Normalize& call, Context& context);
void dots(const Dots& call, Context& context);

Outcome group(const Layout& rows, const Groups& groups, Context& context);
std::optional<BadIndex> check_plan(const PlanCheck& call, Context& context);
std::optional<BadIndex> expand(const OffsetExpansion& call, Context& context);

Outcome atomic(const Atomic& call, Context& context);
Outcome tile_atomic(const TileAtomic& call, Context& context);
Outcome tile_gather(const TileGather& call, Context& context);

}  // namespace torch_tileops::cpu
