// The kernels that only read through an index: gather, and the bounds check.
#pragma once

#include "core/backend.h"

namespace torch_tileops::gpu {

// Two ways to read a table that outgrows the cache only once.
struct GatherChoice {
  bool by_bin = false;      // Visit the entries in the order of their bins.
  int64_t window_bins = 0;  // Or go through the index again for each so many bins.
};

void gather_entries(Gather call, GatherChoice choice, Context& context);
// The call counts in units.
void gather_by_windows(const Gather& call, int unit_bytes, int64_t window_bins, Context& context);
void check_entries(const Layout& layout, Context& context);

}  // namespace torch_tileops::gpu
