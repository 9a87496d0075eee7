// Exact sums of scalars and narrow rows. Each thread adds a share of the entries to limbs of its
// own.
#pragma once

#include "core/backend.h"

namespace torch_tileops::cpu {

bool fits_limbs(const Scatter& call);
Outcome reduce_in_limbs(const Scatter& call, Context& context);

}  // namespace torch_tileops::cpu
