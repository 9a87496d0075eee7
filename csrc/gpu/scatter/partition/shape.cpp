#include <algorithm>

#include "core/exact/sums.h"
#include "gpu/scatter/integer/integer.h"
#include "gpu/scatter/partition/partition.h"

namespace torch_tileops::gpu {
namespace {

using tileops::div_ceil;

constexpr int kMinBuckets = 32;  // With fewer, a wave's lanes queue for the same counters.
constexpr int kMaxBuckets = 2048;
constexpr int kTablesPerProcessor = 3;        // so that the last ones to start end soon
constexpr int kCacheSharedBytes = 56 * 1024;  // of which a table takes enough for a slot per lane

// The workspace of a sum in any order.
constexpr int64_t kUsualWorkspace = 126'000'000;
// Longer chunks would gain little.
constexpr int64_t kChunkBytesOfAProcessor = 1'000'000;

// The first pass for all entries, into windows of up to `largest` bins.
std::optional<PartitionShape> fit_batches(const Scatter& call, const DeviceLimits& limits,
                                          int64_t largest) {
  const Layout& layout = call.layout;
  const int64_t bins = layout.bins.value();
  const int64_t window = std::clamp<int64_t>(ceil_power_of_two(bins) / kMinBuckets, 1, largest);
  if (layout.columns() != 1 || div_ceil(bins, window) > kMaxBuckets) return std::nullopt;

  PartitionShape shape = {};
  shape.may_add_floats = sums_floats(call) && !call.is_deterministic && !needs_64_bits(call);
  shape.is_packed = starts_with_a_pack(call);
  shape.window_shift = __builtin_ctzll(window);
  shape.buckets = static_cast<int>(div_ceil(bins, window));
  // Many buckets need long batches, or their segments would be shorter than a sector.
  shape.threads = shape.buckets > 256 ? kMaxBlockThreads : kMaxBlockThreads / 2;
  while (shape.shared_bytes() > limits.shared_bytes) shape.threads /= 2;
  shape.batches = div_ceil<int64_t>(layout.length(), shape.batch_length());
  shape.buckets_of_a_thread = div_ceil(shape.buckets + 1, shape.threads);
  // A cache must have a few batches to pay for its sample, and leave room for the processor's other
  // block.
  if (shape.may_add_floats && shape.batches >= 8 * int64_t{limits.processors}) {
    shape.cache =
        table_for_window(call, kHotBins, shape.threads, layout.length(), kCacheSharedBytes);
    if (shape.shared_bytes() * kMaxBlockThreads / shape.threads > limits.shared_bytes)
      shape.cache = {};
  }
  return shape;
}

}  // namespace

std::optional<PartitionShape> fit_integer_partition(const Scatter& call,
                                                    const DeviceLimits& limits) {
  const std::optional<int64_t> sums = bytes_of_sums(call);
  if (!sums || has_float64_terms(call)) return std::nullopt;
  auto shape = fit_batches(call, limits, ceil_power_of_two(limits.shared_bytes / 32));
  if (!shape || shape->buckets > kMaxBlockThreads) return std::nullopt;
  const int64_t counts = call.needs_counts() ? call.layout.cells() * int64_t{sizeof(int64_t)} : 0;
  const int64_t workspace = keeps_limbs(call) ? kExactWorkspace : kUsualWorkspace;
  const int64_t room =
      std::min(kChunkBytesOfAProcessor * limits.processors, workspace - *sums - counts);
  const int64_t most_batches = room / (6 * shape->batch_length() + 2 * (shape->buckets + 1));
  if (most_batches <= 0) return std::nullopt;
  shape->has_integer_tables = true;
  shape->batches = div_ceil(shape->batches, div_ceil(shape->batches, most_batches));
  // Each table costs a pass over its bins. So even buckets get just enough to occupy the
  // processors.
  const int64_t each = std::max(limits.processors / shape->buckets, 1);
  const int64_t load = div_ceil<int64_t>(shape->chunk_length() << shape->window_shift,
                                         call.layout.bins.value() * each);
  shape->quota = std::max<int64_t>(load + load / 16, shape->batch_length());
  shape->table = integer_table_for_window(1 << shape->window_shift, shape->quota, limits);
  return shape;
}

std::optional<PartitionShape> fit_partition(const Scatter& call, const DeviceLimits& limits) {
  const Layout& layout = call.layout;
  if (needs_64_bits(call) || multiplies(call.reduce)) return std::nullopt;
  // A window's cells leave room for its annexes, and its bins are numbered in 16 bits.
  auto batches = fit_batches(
      call, limits, std::min<int64_t>(ceil_power_of_two(limits.shared_bytes / 12), 1 << 15));
  if (!batches) return std::nullopt;
  PartitionShape& shape = *batches;
  const int64_t window = int64_t{1} << shape.window_shift;
  const int64_t fair = layout.length() / (int64_t{kTablesPerProcessor} * limits.processors);
  shape.quota = std::min(std::max({fair, 4 * window, int64_t{shape.batch_length()}}),
                         kMaxEntriesPerNarrowCell / 2);
  shape.most_tables = shape.buckets + layout.length() / shape.quota;
  shape.table = table_for_window(call, static_cast<int>(window), kMaxBlockThreads, shape.quota,
                                 limits.shared_bytes);
  return shape;
}

}  // namespace torch_tileops::gpu
