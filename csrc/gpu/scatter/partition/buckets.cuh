// The second pass of a partition. A segment is one bucket's entries in one batch, and this pass
// reduces each bucket's segments in tables.
#pragma once

#include "gpu/scatter/integer/integer_table.cuh"
#include "gpu/scatter/partition/hot_bins.cuh"
#include "gpu/scatter/partition/partition.h"
#include "gpu/scatter/partition/workspace.h"
#include "gpu/scatter/table/readers.cuh"

namespace torch_tileops::gpu::partitioning {

inline constexpr int kSegmentsInFlight = 2;
inline constexpr uint32_t kLargestTeam = 256;  // Several teams find the next segments sooner.

// One table's segments of its bucket. The bucket's tables take turns at the batches, in an order
// that changes each round, so that no pattern in the index leaves one of them all the work.
class Segments {
 public:
  TILEOPS_DEVICE Segments(const PartitionShape& shape, const Partition& partition, int bucket,
                          int table)
      : shape_(shape),
        starts_(partition.starts + bucket),
        turn_(table - partition.first_tables[bucket]),
        turns_(partition.first_tables[bucket + 1] - partition.first_tables[bucket]) {}

  TILEOPS_DEVICE uint32_t rounds() const {
    return tileops::div_ceil(static_cast<uint32_t>(shape_.batches), turns_);
  }

  struct Segment {
    int64_t origin;
    int begin, end;
  };

  TILEOPS_DEVICE Segment operator[](uint32_t round) const {
    const uint32_t turn = turn_ + tileops::mul_hi(round * 0x9e3779b9U, turns_);
    const int64_t batch = int64_t{round} * turns_ + (turn < turns_ ? turn : turn - turns_);
    if (batch >= shape_.batches) return {};
    const std::uint16_t* starts = starts_ + batch * (shape_.buckets + 1);
    return {batch * shape_.batch_length(), starts[0], starts[1]};
  }

  // One of the entries, spread over the block's threads, or `otherwise`.
  template <class Element>
  TILEOPS_DEVICE uint32_t sample(const Element* entries, uint32_t otherwise) const {
    const uint32_t thread = tileops::thread_idx_x();
    const Segment segment = (*this)[uint64_t{thread} * rounds() / kMaxBlockThreads];
    if (segment.begin == segment.end) return otherwise;
    return entries[segment.origin + segment.begin +
                   tileops::mul_hi<uint32_t>(thread * 0x9e3779b9U, segment.end - segment.begin)];
  }

  // The first of every `step` rounds from this one on that has entries, or one after the last.
  // A whole wave must ask, and each lane looks at one.
  TILEOPS_DEVICE uint32_t skip_empty(uint32_t round, uint32_t step) const {
    using namespace tileops;
    for (; round < rounds(); round += wave_size() * step) {
      const Segment segment = (*this)[round + lane_id() * step];
      const uint64_t filled = wave_ballot(segment.begin != segment.end);
      if (filled != 0) return round + __builtin_popcountll(~filled & (filled - 1)) * step;
    }
    return round;
  }

 private:
  const PartitionShape& shape_;
  const std::uint16_t* starts_;
  uint32_t turn_, turns_;
};

// Reads the aligned packs that cover each segment, from `offset` entries after its first.
template <class Cell, class Sink>
TILEOPS_DEVICE void add_packs(const Partition& partition,
                              const Tile<Segments::Segment, kSegmentsInFlight>& segments,
                              int offset, Sink& table) {
  using Bins = Pack<std::uint16_t, kValuePack>;
  uint32_t bin_words[kSegmentsInFlight][Bins::kWords] = {};
  uint32_t cell_words[kSegmentsInFlight][kValuePack] = {};
  const auto position_in = [&](int i) { return (segments[i].begin & -kValuePack) + offset; };
  TILEOPS_UNROLL
  for (int i = 0; i < kSegmentsInFlight; ++i) {
    if (position_in(i) >= segments[i].end) continue;
    Bins::load(partition.bins + segments[i].origin + position_in(i), bin_words[i]);
    Pack<uint32_t, kValuePack>::load(partition.cells + segments[i].origin + position_in(i),
                                     cell_words[i]);
  }
  uint32_t bins[kSegmentsInFlight * kValuePack];
  Cell cells[kSegmentsInFlight * kValuePack];
  TILEOPS_UNROLL
  for (int n = 0; n < kSegmentsInFlight * kValuePack; ++n) {
    const int i = n / kValuePack;
    const int position = position_in(i) + n % kValuePack;
    const bool is_inside = position >= segments[i].begin && position < segments[i].end;
    bins[n] = is_inside ? Bins::element(bin_words[i], n % kValuePack) : kNoTableBin;
    cells[n] = bit_cast<Cell>(cell_words[i][n % kValuePack]);
  }
  table.add(bins, cells);
}

template <class Cell, class Sink>
TILEOPS_DEVICE void add_segments(const PartitionShape& shape, const Partition& partition,
                                 const Segments& segments, int bucket, Sink& table) {
  using namespace tileops;
  const uint32_t rounds = segments.rounds();
  const uint32_t thread = thread_idx_x();
  // A team of threads takes a segment of the usual length in about three steps.
  const BucketLoad load = partition.loads[bucket];
  const auto wanted = static_cast<uint32_t>(load.entries / (load.segments + 1) / (2 * kValuePack));
  const int team_shift = 31 - __builtin_clz(minimum<uint32_t>(maximum(wanted, 1U), kLargestTeam));
  const uint32_t teams = kMaxBlockThreads >> team_shift;
  // A sorted index leaves a bucket a few long segments among thousands of empty ones.
  const bool is_sparse = 2 * static_cast<int64_t>(load.segments) < shape.batches;
  const bool skips = is_sparse && (1 << team_shift) >= wave_size();
  for (uint32_t round = thread >> team_shift; round < rounds; round += kSegmentsInFlight * teams) {
    if (skips) round = segments.skip_empty(round, teams);
    const auto taken = Tile<Segments::Segment, kSegmentsInFlight>::generate(
        [&](int i) { return segments[round + i * teams]; });
    int longest = 0;
    for (const auto& segment : taken.elements) {
      if (segment.end > segment.begin)
        longest = maximum(longest, segment.end - (segment.begin & -kValuePack));
    }
    TILEOPS_NO_UNROLL
    for (int offset = (thread & ((1 << team_shift) - 1)) * kValuePack; offset < longest;
         offset += kValuePack << team_shift) {
      add_packs<Cell>(partition, taken, offset, table);
    }
  }
}

// The bucket that a table serves, or the number of buckets if it is not needed.
TILEOPS_DEVICE int bucket_of(const PartitionShape& shape, const Partition& partition, int table) {
  return count_below(partition.first_tables, shape.buckets + 1, table + 1) - 1;
}

template <class Reducer>
__global__ void __launch_bounds__(kMaxBlockThreads, 1)
    bucket_kernel(int64_t first_table, const TILEOPS_GRID_CONSTANT PartitionShape shape,
                  Reducer reducer, Partition partition, typename Reducer::Cell* partials,
                  double* spill_sums) {
  using namespace tileops;
  const auto table_number = static_cast<int>(first_table + block_idx_x());
  const int bucket = bucket_of(shape, partition, table_number);
  if (bucket == shape.buckets) return;
  const Segments segments(shape, partition, bucket, table_number);
  Table<Reducer> table(shape.table, reducer, 0, spill_sums);
  table.prepare([&] { return segments.sample(partition.bins, kNoTableBin); });
  add_segments<typename Reducer::Cell>(shape, partition, segments, bucket, table);
  sync_block();
  if constexpr (std::is_same_v<Reducer, HotBins::Reducer>) {
    // The hot sums go in last, or their size would round the small entries after them away.
    const bool is_first = table_number == partition.first_tables[bucket];
    for_each_in_block(
        is_first ? static_cast<int>(partition.loads[shape.buckets].entries) : 0, [&](int i) {
          uint32_t bin[] = {partition.hot_sums[i].bin - (bucket << shape.window_shift)};
          float sum[] = {partition.hot_sums[i].sum};
          if (bin[0] >> shape.window_shift == 0) table.add(bin, sum);
        });
    table.close(kNoTableBin);
  }
  partials += int64_t{table_number} << shape.window_shift;
  table.fold([&](uint32_t bin, auto cell) { partials[bin] = cell; });
}

template <class Value>
__global__ void __launch_bounds__(kMaxBlockThreads, 1)
    integer_bucket_kernel(const TILEOPS_GRID_CONSTANT PartitionShape shape, Partition partition,
                          const TILEOPS_GRID_CONSTANT Sums sums) {
  const auto table_number = static_cast<int>(tileops::block_idx_x());
  follow_kernel_before();
  const int bucket = bucket_of(shape, partition, table_number);
  if (bucket == shape.buckets) return;
  const Segments segments(shape, partition, bucket, table_number);
  const uint32_t first_cell = bucket << shape.window_shift;
  const auto bins = tileops::minimum<uint32_t>(shape.table.window_bins, sums.cells - first_cell);
  IntegerTable<Value, true> table(shape.table, sums, {0, bins, first_cell, 1});
  table.prepare(bit_cast<Value>(segments.sample(partition.cells, 0)));
  add_segments<Value>(shape, partition, segments, bucket, table);
  tileops::sync_block();
  table.drain(true);
}

}  // namespace torch_tileops::gpu::partitioning
