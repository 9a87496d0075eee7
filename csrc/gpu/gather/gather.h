// The kernels that only read through an index: gather, and the bounds check.
#pragma once

#include "core/backend.h"

namespace torch_tileops::gpu {

// Two ways to fetch each row only once from a target that outgrows the cache.
struct GatherChoice {
  bool by_bin = false;      // Visit the entries in the order of their bins.
  int64_t window_bins = 0;  // Or go through the index again for each so many bins.
};

void gather_entries(Gather call, GatherChoice choice, Context& context);
// The call's layout counts in units of `unit_bytes`; see units.cuh.
void gather_by_windows(const Gather& call, int unit_bytes, int64_t window_bins, Context& context);
void check_entries(const Layout& layout, Context& context);

}  // namespace torch_tileops::gpu
