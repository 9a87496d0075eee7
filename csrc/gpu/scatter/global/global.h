// The `global` strategy, which is right for every layout: atomics on cells in global memory.
#pragma once

#include "core/backend.h"
#include "gpu/runtime/limits.h"

namespace torch_tileops::gpu {

inline constexpr int64_t kColumnsOfASector = 4;  // of float64 cells

// What the strategies with atomics in global memory share.
struct CellsShape {
  bool is_direct;  // Whether a new target holds the cells itself.
  bool is_flat;
  bool finishes_packs;  // Whether a bin's result is just its total, in a flat target of floats.
  bool combines;  // Whether a block merges its entries of one destination before they go to memory.
};

struct GlobalShape : CellsShape {
  bool fits_32_bits;
  bool is_wide;               // Whether the cells are those of the reducer's Wide twin.
  bool takes_planes_in_turn;  // Many short blocks, since L2 cannot hold all planes' cells.
  bool finishes;
  int cell_bytes;
  // The entries are read once for each window of bins, whose cells then stay in the L2 cache.
  int windows;
  int64_t window_bins;
};

CellsShape fit_cells(const Scatter& call, int cell_bytes, int64_t atomics_per_row);
std::optional<GlobalShape> fit_global(const Scatter& call, const DeviceLimits& limits);
void reduce_in_global_memory(const Scatter& call, const GlobalShape& shape, Context& context);

}  // namespace torch_tileops::gpu
