// The `grouped` strategy: each group's rows meet in the L1 cache, and the target is written once.
#pragma once

#include "core/backend.h"

namespace torch_tileops::cpu {

// Whether only the bins that entries reach get a group. A new target needs all bins written.
inline bool groups_sparsely(const Scatter& call) {
  return call.initial != Initial::kNothing && call.reaches_few_bins();
}

Outcome reduce_groups(Scatter call, Context& context);

}  // namespace torch_tileops::cpu
