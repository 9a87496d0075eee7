// The `partition` strategy, for millions of scalars into more bins than a table holds. One pass
// sorts the entries by bucket, and a second reduces each bucket in tables.
#pragma once

#include "core/backend.h"
#include "gpu/scatter/table/table.h"

namespace torch_tileops::gpu {

inline constexpr int kEntriesPerPartitionThread = 16;
// More would take shared memory from the L1 cache, which the loads in flight need.
inline constexpr int kHotBins = 240;

// Blocks sort batches of the entries by bucket, a window of bins that fits a table.
struct PartitionShape {
  bool is_packed;
  bool may_add_floats;  // Whether the first pass may, in float32 and in any order.
  int threads;
  int window_shift;
  int buckets;
  int buckets_of_a_thread;  // whose cursors it looks after
  int64_t batches;          // of a chunk
  // Integer tables add to sums that last, so the entries can pass in several chunks.
  bool has_integer_tables;
  int64_t quota;  // A bucket gets a table for each so many of its entries.
  int64_t most_tables;
  TableShape table;  // of a bucket
  TableShape cache;  // of a block's hot bins; unused if it has no bins

  TILEOPS_HOST_DEVICE int batch_length() const { return threads * kEntriesPerPartitionThread; }
  int64_t chunk_length() const { return batches * batch_length(); }
  // With the tag that names each hot bin, and rounded up to 16 bytes.
  TILEOPS_HOST_DEVICE int cache_bytes() const {
    return cache.window_bins == 0 ? 0 : (cache.shared_bytes + 4 * kHotBins + 15) & -16;
  }
  int shared_bytes() const {
    return cache_bytes() + 6 * batch_length() + 8 * (buckets + 1) + 12 * kBanks;
  }
};

std::optional<PartitionShape> fit_partition(const Scatter& call, const DeviceLimits& limits);
std::optional<PartitionShape> fit_integer_partition(const Scatter& call,
                                                    const DeviceLimits& limits);
void reduce_by_partition(const Scatter& call, const PartitionShape& shape, Context& context);

}  // namespace torch_tileops::gpu
