// The `direct` strategy: sums and products in a new target itself, for calls that would not repay a
// table of wide cells.
#pragma once

#include "cpu/primitives/runs.h"

namespace torch_tileops::cpu {

inline constexpr int64_t kMaxDirectWidth = 128;
inline constexpr int kPlanesAtOnce = 4;

// Teams of threads share out the planes, and the threads of a team take a window of bins each.
struct DirectShape {
  int width;
  int64_t row_stride;  // of the values
  int teams;
  int windows;
  int64_t together;  // How many planes that share their index are reduced at once.

  DirectShape(const Layout& layout, const Context& context);
};

bool fits_direct(const Scatter& call);
bool planes_share_index(const Layout& layout);
Outcome reduce_directly(const Scatter& call, Context& context);

}  // namespace torch_tileops::cpu
