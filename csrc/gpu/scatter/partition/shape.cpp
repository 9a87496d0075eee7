#include <algorithm>

#include "gpu/scatter/partition/partition.h"

namespace torch_tileops::gpu {
namespace {

using tileops::div_ceil;

constexpr int kMinBuckets = 32;  // With fewer, a wave's lanes queue for the same counters.
constexpr int kMaxBuckets = 2048;
constexpr int kTablesPerProcessor = 3;        // so that the last ones to start end soon
constexpr int kCacheSharedBytes = 56 * 1024;  // of which a table takes enough for a slot per lane

}  // namespace

std::optional<PartitionShape> fit_partition(const Scatter& call, const DeviceLimits& limits) {
  const Layout& layout = call.layout;
  const int64_t bins = layout.bins.value();
  if (layout.columns() != 1 || needs_64_bits(call) || multiplies(call.reduce)) return std::nullopt;
  // A window's cells leave room for its annexes, and its bins are numbered in 16 bits.
  const int64_t largest = std::min<int64_t>(ceil_power_of_two(limits.shared_bytes / 12), 1 << 15);
  const int64_t window = std::clamp<int64_t>(ceil_power_of_two(bins) / kMinBuckets, 1, largest);
  if (div_ceil(bins, window) > kMaxBuckets) return std::nullopt;

  PartitionShape shape = {};
  shape.is_packed = starts_with_a_pack(call);
  shape.window_shift = __builtin_ctzll(window);
  shape.buckets = static_cast<int>(div_ceil(bins, window));
  // Many buckets need long batches, or their segments would be shorter than a sector.
  shape.threads = shape.buckets > 256 ? kMaxBlockThreads : kMaxBlockThreads / 2;
  while (shape.shared_bytes() > limits.shared_bytes) shape.threads /= 2;
  shape.batches = div_ceil<int64_t>(layout.length(), shape.batch_length());
  const int64_t fair = layout.length() / (int64_t{kTablesPerProcessor} * limits.processors);
  shape.quota = std::min(std::max({fair, 4 * window, int64_t{shape.batch_length()}}),
                         kMaxEntriesPerNarrowCell / 2);
  shape.most_tables = shape.buckets + layout.length() / shape.quota;
  shape.table = table_for_window(call, static_cast<int>(window), kMaxBlockThreads, shape.quota,
                                 limits.shared_bytes);
  // A cache must have a few batches to pay for its sample, and leave room for the processor's other
  // block.
  if (sums_floats(call) && shape.batches >= 8 * int64_t{limits.processors}) {
    shape.cache = table_for_window(call, kHotBins, shape.threads, shape.quota, kCacheSharedBytes);
    if (shape.shared_bytes() * kMaxBlockThreads / shape.threads > limits.shared_bytes)
      shape.cache = {};
  }
  return shape;
}

}  // namespace torch_tileops::gpu
