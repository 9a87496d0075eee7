// The `in_place` strategy: each entry goes straight to its bin of a target that already holds
// values. It never visits a bin that no entry reaches.
#pragma once

#include "core/backend.h"

namespace torch_tileops::cpu {

bool fits_in_place(const Scatter& call);
Outcome reduce_in_place(const Scatter& call, Context& context);

}  // namespace torch_tileops::cpu
