// The choice of a strategy for scatter and gather: a pure function of shapes, types and the
// device's limits. It never sees the data, so every strategy has to bear any skew.
#pragma once

#include "core/backend.h"
#include "gpu/scatter/table/table.h"

namespace torch_tileops::gpu {

inline constexpr int kEntriesPerPartitionThread = 16;
// More would take shared memory from the L1 cache, which the loads in flight need.
inline constexpr int kHotBins = 240;

// Blocks sort tiles of the entries by bucket, a window of bins that fits a table.
struct PartitionShape {
  bool is_packed;
  int threads;
  int window_shift;
  int buckets;
  int64_t tiles;
  int64_t quota;  // A bucket gets a table for each so many of its entries.
  int64_t most_tables;
  TableShape table;  // of a bucket
  TableShape cache;  // of a block's hot bins, if it has rows

  TILEOPS_HOST_DEVICE int tile_length() const { return threads * kEntriesPerPartitionThread; }
  // With the tags, and rounded up to 16 bytes.
  TILEOPS_HOST_DEVICE int cache_bytes() const {
    return cache.rows == 0 ? 0 : (cache.shared_bytes + 4 * kHotBins + 15) & -16;
  }
  int shared_bytes() const {
    return cache_bytes() + 6 * tile_length() + 12 * (buckets + 1) + 8 * kBanks;
  }
};

// What the strategies with atomics in global memory share.
struct CellsShape {
  bool is_direct;  // Whether a new target holds the cells itself.
  bool is_flat;
  bool finishes_packs;  // Whether a bin's result is just its total, in a flat target of floats.
  bool combines;        // Whether a block merges its entries of one place before they go to memory.
};

struct GlobalShape : CellsShape {
  bool fits_32_bits;
  bool is_wide;               // Whether the cells are those of the reducer's Wide twin.
  bool takes_planes_in_turn;  // By short blocks, since L2 would not hold all outer slices' cells.
  bool finishes;
  int cell_bytes;
};

struct VectorShape : CellsShape {};

struct Choice {
  Strategy strategy = Strategy::kGrouped;
  TableShape table = {};
  PartitionShape partition = {};
  GlobalShape global = {};
  VectorShape vector = {};
};

Choice choose(const Scatter& call, const DeviceLimits& limits, std::optional<Strategy> forced);
// Whether a grouping lists only the bins that entries reach. A new target is then cleared first.
inline bool groups_sparsely(const Scatter& call) {
  return call.reaches_few_bins() && (call.initial != Initial::kNothing || !multiplies(call.reduce));
}
// Whether a row is one run of memory, in the values and in the target.
inline bool has_dense_rows(const Layout& layout) {
  if (layout.inner.rank() != 1) return layout.inner.rank() == 0;
  const Axis& axis = layout.axes[layout.inner.begin];
  return axis.stride[kValues] == 1 && axis.stride[kTarget] == 1;
}

Ladder ladder_for(const Layout& rows);
// Into how many slabs of columns to cut a row of `packs`. Each goes through all groups in turn.
int slabs_for(const Scatter& call, int64_t packs, std::optional<Strategy> forced);

// Two ways to read a table that outgrows the cache only once.
struct GatherChoice {
  bool by_bin = false;      // Visit the entries in the order of their bins.
  int64_t window_bins = 0;  // Or go through the index again for each so many bins.
};

GatherChoice choose(const Gather& call, std::optional<Strategy> forced);

}  // namespace torch_tileops::gpu
