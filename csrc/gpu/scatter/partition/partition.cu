// Launches a partition's passes.
#include "gpu/runtime/launch.cuh"
#include "gpu/scatter/finish/finish.h"
#include "gpu/scatter/partition/batches.cuh"
#include "gpu/scatter/partition/buckets.cuh"
#include "gpu/scatter/partition/partition.h"

namespace torch_tileops::gpu {
namespace {

using namespace partitioning;

// Deals the tables out by each bucket's load, and clears that for the next chunk.
__global__ void __launch_bounds__(kMaxBlockThreads)
    deal_tables_kernel(int buckets, int64_t quota, int most_tables, Partition partition) {
  using namespace tileops;
  auto* scratch = reinterpret_cast<std::int32_t*>(dynamic_shared_memory());
  std::int32_t dealt = 0;
  follow_kernel_before();
  for (int first = 0; first <= buckets; first += block_dim_x()) {
    const int bucket = first + thread_idx_x();
    const uint64_t entries = bucket < buckets ? partition.loads[bucket] : 0;
    if (bucket < buckets) partition.loads[bucket] = 0;
    const auto tables = static_cast<std::int32_t>(div_ceil<uint64_t>(entries, quota));
    const auto scanned = block_scan(
        tables, [](int a, int b) { return a + b; }, 0, scratch);
    if (bucket <= buckets) partition.first_tables[bucket] = dealt + scanned.before;
    for (int table = 0; table < tables; ++table)
      partition.buckets[dealt + scanned.before + table] = bucket;
    dealt += scanned.total;
    sync_block();
  }
  for_each_in_block(most_tables - dealt,
                    [&](int spare) { partition.buckets[dealt + spare] = buckets; });
}

int64_t resident_blocks(const PartitionShape& shape, Context& context) {
  return Launcher(context).limits().processors * kMaxBlockThreads / shape.threads;
}

Partition allocate_partition(const PartitionShape& shape, Context& context) {
  const int64_t resident = resident_blocks(shape, context);
  auto* loads = context.allocate<uint64_t>(shape.buckets + 1);
  Launcher(context).clear(loads, shape.buckets + 1);
  return {context.allocate<uint32_t>(shape.chunk_length()),
          context.allocate<std::uint16_t>(shape.chunk_length()),
          context.allocate<std::uint16_t>(shape.batches * (shape.buckets + 1)),
          loads,
          context.allocate<uint32_t>(resident * shape.cache.window_bins),
          context.allocate<HotSum>(resident * shape.cache.window_bins),
          context.allocate<double>(resident * shape.cache.spill_sums()),
          context.allocate<std::int32_t>(shape.buckets + 1),
          context.allocate<std::int32_t>(shape.most_tables)};
}

// The first pass, for the chunk from `first_step` on.
template <class Reducer>
void sort_chunk(Reducer reducer, const Scatter& call, const PartitionShape& shape,
                int64_t first_step, const Partition& partition, Context& context) {
  const Launcher launcher = Launcher(context).early();
  launcher.run(partition_kernel<Reducer>, std::min(shape.batches, resident_blocks(shape, context)),
               shape.threads, shape.shared_bytes(), call, shape, reducer, first_step, partition,
               launcher.errors(call.report_bad_index));
  launcher.run(deal_tables_kernel, 1, kMaxBlockThreads, kMaxWavesPerBlock * sizeof(std::int32_t),
               shape.buckets, shape.quota, static_cast<int>(shape.most_tables), partition);
}

void sum_by_chunks(const Scatter& call, PartitionShape shape, Context& context) {
  Partition partition = allocate_partition(shape, context);
  partition.sums = Sums::allocate(call, context);
  const int64_t length = call.layout.length(), chunk = shape.chunk_length();
  for (int64_t first = 0; first < length; first += chunk) {
    shape.batches =
        tileops::div_ceil<int64_t>(std::min(chunk, length - first), shape.batch_length());
    sort_chunk(Sum<float>{}, call, shape, first, partition, context);
    Launcher(context).early().run(integer_bucket_kernel, shape.most_tables, kMaxBlockThreads,
                                  shape.table.shared_bytes, shape, partition);
  }
  partition.sums.finish(call, context);
}

template <class Reducer>
Partials run_passes(Reducer reducer, const Scatter& call, const PartitionShape& shape,
                    Context& context) {
  const Launcher launcher(context);
  const Partition partition = allocate_partition(shape, context);
  auto* partials =
      context.allocate<typename Reducer::Cell>(shape.most_tables << shape.window_shift);
  sort_chunk(reducer, call, shape, 0, partition, context);
  launch_with_spills(shape.table, shape.most_tables, context,
                     [&](int64_t first, int64_t tables, double* spill_sums) {
                       launcher.run(bucket_kernel<Reducer>, tables, kMaxBlockThreads,
                                    shape.table.shared_bytes, first, shape, reducer, partition,
                                    partials, spill_sums);
                     });
  return {partials, shape.most_tables / shape.buckets, partition.first_tables, shape.window_shift};
}

}  // namespace

void reduce_by_partition(const Scatter& call, const PartitionShape& shape, Context& context) {
  if (shape.has_integer_tables) return sum_by_chunks(call, shape, context);
  const Partials partials = with_reducer(call, [&](auto reducer) {
    using Reducer = decltype(reducer);
    if constexpr (sizeof(typename Reducer::Cell) == 4 &&
                  !std::is_same_v<Reducer, Product<typename Reducer::Value>>) {
      return run_passes(reducer, call, shape, context);
    } else {
      return Partials{};  // never chosen
    }
  });
  finish(call, partials, context);
}

}  // namespace torch_tileops::gpu
