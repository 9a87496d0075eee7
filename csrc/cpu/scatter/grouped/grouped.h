// The `grouped` strategy: each group's rows meet in the L1 cache, and the target is written once.
#pragma once

#include "core/backend.h"

namespace torch_tileops::cpu {

Outcome reduce_groups(Scatter call, Context& context);

}  // namespace torch_tileops::cpu
