// The first pass of a partition. It sorts each batch of the entries by bucket, and writes it out as
// cells and 16-bit bins. Each batch has a fixed stretch of the workspace, so nothing is counted
// beforehand.
#pragma once

#include "gpu/primitives/peers.cuh"
#include "gpu/primitives/report.cuh"
#include "gpu/scatter/partition/hot_bins.cuh"
#include "gpu/scatter/partition/partition.h"
#include "gpu/scatter/partition/workspace.h"
#include "gpu/scatter/table/readers.cuh"

namespace torch_tileops::gpu::partitioning {

inline constexpr int kEntries = kEntriesPerPartitionThread;
inline constexpr MemoryOrder kRelaxed = MemoryOrder::kRelaxed;

// A thread's entries of a batch. It stands in for a table, so that a table's reader can fill it.
template <class Reducer>
struct HeldEntries {
  uint32_t bins[kEntries];
  uint32_t cells[kEntries];

  // Shifts the new entries in, and keeps the latest kEntries.
  template <int kCount>
  TILEOPS_DEVICE void add(const uint32_t (&more_bins)[kCount],
                          const typename Reducer::Cell (&more_cells)[kCount]) {
    TILEOPS_UNROLL
    for (int i = 0; i < kEntries; ++i) {
      const int from = i + kCount;
      bins[i] = from < kEntries ? bins[from % kEntries] : more_bins[from % kCount];
      cells[i] =
          from < kEntries ? cells[from % kEntries] : bit_cast<uint32_t>(more_cells[from % kCount]);
    }
  }

  TILEOPS_DEVICE void read(const Scatter& call, const PartitionShape& shape, Reducer reducer,
                           int64_t first) {
    const Layout& layout = call.layout;
    const int thread = tileops::thread_idx_x();
    if (shape.is_packed && first + shape.batch_length() <= layout.length()) {
      const ValueReader<Reducer, kValuePack> reader(call, reducer, {0, first, 0});
      return reader.template read<kEntries / kValuePack>(thread * kValuePack,
                                                         shape.threads * kValuePack, *this);
    }
    TILEOPS_NO_UNROLL
    for (int done = 0; done < kEntries; ++done) {
      const int64_t step = first + thread + done * shape.threads;
      const Point point = {0, tileops::minimum(step, layout.length() - 1), 0};
      const typename Reducer::Cell cell[] = {cell_at(call, reducer, point)};
      const uint32_t bin[] = {
          static_cast<uint32_t>(step == point.step ? layout.bin_at(point) : kNoBin)};
      add(bin, cell);
    }
  }

  // A sorted index would have whole waves queue for one cell. If this one looks sorted, each streak
  // becomes one entry, first within a pack and then across the lanes.
  TILEOPS_DEVICE void merge_streaks() {
    using namespace tileops;
    // The next entry is in this lane if they came in packs, and otherwise in the next.
    const bool repeats = bins[0] == wave_shuffle(bins[0], lane_id() + 1) || bins[0] == bins[1];
    if (2 * __builtin_popcountll(wave_ballot(repeats)) <= wave_size()) return;
    const auto combine = [](uint32_t a, uint32_t b) {
      using Cell = typename Reducer::Cell;
      return bit_cast<uint32_t>(Reducer::combine(bit_cast<Cell>(a), bit_cast<Cell>(b)));
    };
    TILEOPS_UNROLL
    for (int last = kValuePack - 1; last < kEntries; last += kValuePack) {
      TILEOPS_UNROLL
      for (int i = last - kValuePack + 1; i < last; ++i) {
        if (bins[i] != bins[i + 1]) continue;
        cells[i + 1] = combine(cells[i], cells[i + 1]);
        bins[i] = kNoTableBin;
      }
      const Peers run = Peers::in_streak(bins[last]);
      cells[last] = run.inclusive_scan(cells[last], combine);
      if (!run.is_last()) bins[last] = kNoTableBin;
    }
  }
};

template <class Reducer>
__global__ void __launch_bounds__(kMaxBlockThreads, 1)
    partition_kernel(const TILEOPS_GRID_CONSTANT Scatter call,
                     const TILEOPS_GRID_CONSTANT PartitionShape shape, Reducer reducer,
                     int64_t first_step, Partition out, ErrorSink errors) {
  using namespace tileops;
  const Layout& layout = call.layout;
  const int length = shape.batch_length();
  auto* cells = reinterpret_cast<uint32_t*>(dynamic_shared_memory() + shape.cache_bytes());
  auto* bins = reinterpret_cast<std::uint16_t*>(cells + length);
  auto* cursors = reinterpret_cast<uint32_t*>(bins + length);
  uint32_t* entries = cursors + shape.buckets + 1 + kBanks;
  uint32_t* scratch = entries + shape.buckets + 1;
  uint32_t& met_bad_index = scratch[kMaxWavesPerBlock];
  const auto size = static_cast<uint32_t>(layout.bins.value());
  const auto for_own_buckets = [&](auto visit) {
    const int begin = thread_idx_x() * shape.buckets_of_a_thread;
    const int end = minimum(begin + shape.buckets_of_a_thread, shape.buckets + 1);
    TILEOPS_NO_UNROLL
    for (int bucket = begin; bucket < end; ++bucket) visit(bucket);
  };
  for_own_buckets([&](int bucket) { cursors[bucket] = entries[bucket] = 0; });
  // Entries with no bucket draw from spare cursors, which begin beyond the batch. That needs no
  // branch. A bad index in the last bucket is dropped by its table.
  const uint32_t spare = shape.buckets + 1 + thread_idx_x() % kBanks;
  const auto cursor_of = [&](uint32_t bin) {
    return cursors + minimum(bin >> shape.window_shift, spare);
  };
  if (thread_idx_x() == 0) met_bad_index = 0;
  constexpr bool kSumsFloats = std::is_same_v<Reducer, HotBins::Reducer>;
  const HotBins hot_bins(shape.cache, out.hot_spill_sums);
  bool has_hot_bins = false;

  follow_kernel_before();
  for (uint32_t batch = block_idx_x(); batch < shape.batches; batch += grid_dim_x()) {
    const int64_t in_chunk = int64_t{batch} * length, first = first_step + in_chunk;
    HeldEntries<Reducer> held = {};
    held.read(call, shape, reducer, first);
    if (thread_idx_x() < kBanks) cursors[spare] = length;
    sync_block();
    uint32_t highest = 0;
    for (const uint32_t bin : held.bins) highest = maximum(highest, bin);
    if (highest >= size) atomic_max(&met_bad_index, 1U, kRelaxed, MemoryScope::kBlock);
    if constexpr (kSumsFloats) {
      if (shape.may_add_floats) held.merge_streaks();
      if (shape.cache.window_bins > 0 && batch == block_idx_x()) {
        uint32_t* kept = out.hot_tags + batch * kHotBins;
        has_hot_bins =
            first_step == 0 ? hot_bins.choose(held.bins, size, cells, kept) : hot_bins.recall(kept);
      }
      if (has_hot_bins) hot_bins.absorb(held.bins, held.cells);
    }
    uint32_t ranks[kEntries / 2];  // within the bucket, two to a register
    TILEOPS_UNROLL
    for (int i = 0; i < kEntries; i += 2) {
      const auto draw = [&](uint32_t bin) {
        return atomic_add(cursor_of(bin), 1U, kRelaxed, MemoryScope::kBlock);
      };
      ranks[i / 2] = (draw(held.bins[i]) & 0xffff) | draw(held.bins[i + 1]) << 16;
    }
    sync_block();

    uint32_t own = 0;
    for_own_buckets([&](int bucket) { own += cursors[bucket]; });
    const auto scanned = block_scan(
        own, [](uint32_t a, uint32_t b) { return a + b; }, 0U, scratch);
    uint32_t start = scanned.before;
    for_own_buckets([&](int bucket) {
      const uint32_t count = cursors[bucket];
      entries[bucket] += count;
      out.starts[int64_t{batch} * (shape.buckets + 1) + bucket] = cursors[bucket] = start;
      start += count;
    });
    sync_block();

    constexpr int kAtOnce = 4;
    TILEOPS_UNROLL
    for (int done = 0; done < kEntries; done += kAtOnce) {
      const auto positions = Tile<uint32_t, kAtOnce>::generate([&](int i) {
        return *cursor_of(held.bins[done + i]) + (ranks[(done + i) / 2] >> 16 * (i % 2) & 0xffff);
      });
      TILEOPS_UNROLL
      for (int i = 0; i < kAtOnce; ++i) {
        if (positions[i] >= static_cast<uint32_t>(length)) continue;
        cells[positions[i]] = held.cells[done + i];
        bins[positions[i]] = held.bins[done + i] & ((1U << shape.window_shift) - 1);
      }
    }
    sync_block();

    const auto copy_out = [&](auto* to, const auto* from) {
      using Vector = Aligned<uint32_t, 4>;
      const int vectors = div_ceil<int>(scanned.total * sizeof(*from), sizeof(Vector));
      for_each_in_block(vectors, [&](int i) {
        reinterpret_cast<Vector*>(to + in_chunk)[i] = reinterpret_cast<const Vector*>(from)[i];
      });
    };
    copy_out(out.cells, cells);
    copy_out(out.bins, bins);
    for_own_buckets([&](int bucket) { cursors[bucket] = 0; });
    if (met_bad_index != 0) {
      const int64_t end = minimum(first + length, layout.length());
      report_among(errors, layout, {0, first + thread_idx_x(), 0}, end, shape.threads);
    }
  }

  for_own_buckets([&](int bucket) {
    if (bucket < shape.buckets) atomic_add(out.loads + bucket, entries[bucket], kRelaxed);
  });
  if (!kSumsFloats || !has_hot_bins) return;
  hot_bins.drain([&](uint32_t bin, float sum) {
    if (shape.has_integer_tables) return out.sums.add_plain(bin, sum);
    out.hot_sums[atomic_add(out.loads + shape.buckets, 1, kRelaxed)] = {bin, sum};
    // So that its bucket gets a table.
    atomic_add(out.loads + (bin >> shape.window_shift), 1, kRelaxed);
  });
}

}  // namespace torch_tileops::gpu::partitioning
