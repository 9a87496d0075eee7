// The second pass of a partition, which reduces each bucket in tables. A bucket gets tables in
// proportion to its load.
#pragma once

#include "gpu/scatter/integer/integer_table.cuh"
#include "gpu/scatter/partition/hot_bins.cuh"
#include "gpu/scatter/partition/segments.cuh"

namespace torch_tileops::gpu::partitioning {

template <class Reducer>
__global__ void __launch_bounds__(kMaxBlockThreads, 1)
    bucket_kernel(int64_t first_table, const TILEOPS_GRID_CONSTANT PartitionShape shape,
                  Reducer reducer, Partition partition, typename Reducer::Cell* partials,
                  double* spill_sums) {
  using namespace tileops;
  const auto table_number = static_cast<int>(first_table + block_idx_x());
  const int bucket = count_below(partition.first_tables, shape.buckets + 1, table_number + 1) - 1;
  if (bucket == shape.buckets) return;
  const std::int32_t* tables = partition.first_tables + bucket;
  const Segments segments(shape, partition, bucket, table_number - tables[0],
                          tables[1] - tables[0]);
  Table<Reducer> table(shape.table, reducer, 0, spill_sums);
  table.prepare([&]() -> uint32_t {
    const uint32_t thread = thread_idx_x();
    const auto segment = segments[uint64_t{thread} * segments.rounds() / kMaxBlockThreads];
    if (segment.begin == segment.end) return kNoTableBin;
    const uint32_t position = mul_hi<uint32_t>(thread * 0x9e3779b9U, segment.end - segment.begin);
    return partition.bins[int64_t{segment.batch} * shape.batch_length() + segment.begin + position];
  });
  add_segments<typename Reducer::Cell, 2>(shape, partition, segments, table);
  sync_block();
  if constexpr (std::is_same_v<Reducer, HotBins::Reducer>) {
    // The hot sums go in last, or their size would round the small entries after them away.
    const bool is_first = table_number == tables[0];
    for_each_in_block(is_first ? static_cast<int>(partition.loads[shape.buckets]) : 0, [&](int i) {
      uint32_t bin[] = {partition.hot_sums[i].bin - (bucket << shape.window_shift)};
      float sum[] = {partition.hot_sums[i].sum};
      if (bin[0] >> shape.window_shift == 0) table.add(bin, sum);
    });
    table.close(kNoTableBin);
  }
  partials += int64_t{table_number} << shape.window_shift;
  table.fold([&](uint32_t bin, auto cell) { partials[bin] = cell; });
}

// What a block of integer_bucket_kernel has in shared memory, after its table.
struct Dealing {
  uint32_t scratch[kMaxWavesPerBlock];
  uint32_t bucket, turn, turns;
};

// A chunk is short, so each block deals the tables out itself, with a thread per bucket. It
// prepares its table while the first pass ends.
static __global__ void __launch_bounds__(kMaxBlockThreads, 1)
    integer_bucket_kernel(const TILEOPS_GRID_CONSTANT Scatter call,
                          const TILEOPS_GRID_CONSTANT PartitionShape shape, Range steps,
                          const TILEOPS_GRID_CONSTANT Partition partition) {
  using namespace tileops;
  const uint32_t random = scrambled(~static_cast<uint32_t>(own_item(0)));
  const Point sampled = {0, steps.begin + mul_hi(random, static_cast<uint32_t>(steps.size())), 0};
  IntegerTable<float, true> table(shape.table, partition.sums,
                                  cell_at(call, Sum<float>{}, sampled));
  follow_kernel_before();

  auto& dealing = *reinterpret_cast<Dealing*>(dynamic_shared_memory() + shape.table.shared_bytes);
  const auto scan = [&](uint32_t number) {
    const auto scanned = block_scan(
        number, [](uint32_t a, uint32_t b) { return a + b; }, 0U, dealing.scratch);
    sync_block();
    return scanned;
  };
  const int own_bucket = thread_idx_x();
  const auto load =
      own_bucket < shape.buckets ? static_cast<uint32_t>(partition.loads[own_bucket]) : 0;
  // If the first pass has left few entries, a crowded bucket should still occupy many blocks.
  const uint32_t shared = maximum<uint32_t>(2 * scan(load).total / grid_dim_x(), kMaxBlockThreads);
  const uint32_t tables = div_ceil(load, minimum(static_cast<uint32_t>(shape.quota), shared));
  const Scanned<uint32_t> dealt = scan(tables);

  TILEOPS_NO_UNROLL
  for (uint32_t number = block_idx_x(); number < dealt.total; number += grid_dim_x()) {
    if (number != block_idx_x()) table.clear();
    if (number - dealt.before < tables)
      dealing.bucket = own_bucket, dealing.turn = number - dealt.before, dealing.turns = tables;
    sync_block();
    const uint32_t bucket = wave_read_first_lane(dealing.bucket),
                   first = bucket << shape.window_shift;
    table.serve(
        {0, minimum<uint32_t>(shape.table.window_bins, partition.sums.cells - first), first, 1});
    add_segments<float, 4>(
        shape, partition, {shape, partition, static_cast<int>(bucket), dealing.turn, dealing.turns},
        table);
    sync_block();
    table.drain();
    sync_block();
  }
}

}  // namespace torch_tileops::gpu::partitioning
