// The `in_place` strategy: each entry goes straight to its bin of a target that already holds
// values. It never visits a bin that no entry reaches.
#pragma once

#include "core/backend.h"

namespace torch_tileops::cpu {

bool fits_in_place(const Scatter& call);
Outcome reduce_in_place(Scatter call, Context& context);

// The same for the planes of primitives/short_planes.h, whose target may be new too.
bool fits_short_planes(const Scatter& call);
Outcome reduce_short_planes(const Scatter& call, Context& context);

}  // namespace torch_tileops::cpu
