// From data to bins: histograms, and the numbering of keys.
#pragma once

#include "core/backend.h"

namespace torch_tileops::gpu {

void bin_values(const Binning& call, Context& context);
void find_range(const Layout& layout, double* range, Context& context);
void factorize(const Factorize& call, Context& context);

}  // namespace torch_tileops::gpu
