// Launches a partition's passes.
#include "gpu/runtime/launch.cuh"
#include "gpu/scatter/finish/finish.h"
#include "gpu/scatter/partition/batches.cuh"
#include "gpu/scatter/partition/buckets.cuh"
#include "gpu/scatter/partition/partition.h"

namespace torch_tileops::gpu {
namespace {

using namespace partitioning;

// Deals the tables out by each bucket's load.
__global__ void __launch_bounds__(kMaxBlockThreads)
    deal_tables_kernel(int buckets, int64_t quota, Partition partition) {
  using namespace tileops;
  auto* scratch = reinterpret_cast<std::int32_t*>(dynamic_shared_memory());
  std::int32_t dealt = 0;
  follow_kernel_before();
  for (int first = 0; first <= buckets; first += block_dim_x()) {
    const int bucket = first + thread_idx_x();
    const uint64_t entries = bucket < buckets ? partition.loads[bucket] : 0;
    const auto tables = static_cast<std::int32_t>(div_ceil<uint64_t>(entries, quota));
    const auto scanned = block_scan(
        tables, [](int a, int b) { return a + b; }, 0, scratch);
    if (bucket <= buckets) partition.first_tables[bucket] = dealt + scanned.before;
    dealt += scanned.total;
    sync_block();
  }
}

int64_t resident_blocks(const PartitionShape& shape, Context& context) {
  return Launcher(context).limits().processors * kMaxBlockThreads / shape.threads;
}

// Each of the `chunks` has loads of its own.
Partition allocate_partition(const PartitionShape& shape, int64_t chunks, Context& context) {
  const int64_t resident = resident_blocks(shape, context);
  auto* loads = context.allocate<uint64_t>(chunks * (shape.buckets + 1));
  Launcher(context).clear(loads, chunks * (shape.buckets + 1));
  return {context.allocate<uint32_t>(shape.chunk_length()),
          context.allocate<std::uint16_t>(shape.chunk_length()),
          context.allocate<std::uint16_t>(shape.batches * (shape.buckets + 1)),
          loads,
          context.allocate<uint32_t>(resident * shape.cache.window_bins),
          context.allocate<HotSum>(resident * shape.cache.window_bins),
          context.allocate<double>(resident * shape.cache.spill_sums()),
          context.allocate<std::int32_t>(shape.buckets + 1)};
}

// The first pass, for the chunk from `first_step` on.
template <class Reducer>
void sort_chunk(Reducer reducer, const Scatter& call, const PartitionShape& shape,
                int64_t first_step, const Partition& partition, Context& context) {
  const Launcher launcher = Launcher(context).early();
  launcher.run(partition_kernel<Reducer>, std::min(shape.batches, resident_blocks(shape, context)),
               shape.threads, shape.shared_bytes(), call, shape, reducer, first_step, partition,
               launcher.errors(call.report_bad_index));
}

void sum_by_chunks(const Scatter& call, PartitionShape shape, Context& context) {
  const Launcher launcher = Launcher(context).early();
  const int64_t length = call.layout.length(), each = shape.chunk_length();
  const int64_t chunks = tileops::div_ceil(length, each);
  Partition partition = allocate_partition(shape, chunks, context);
  partition.sums = Sums::allocate(call, context);
  for (int64_t chunk = 0; chunk < chunks; ++chunk, partition.loads += shape.buckets + 1) {
    const Range steps = piece(length, each, chunk);
    shape.batches = tileops::div_ceil<int64_t>(steps.size(), shape.batch_length());
    sort_chunk(Sum<float>{}, call, shape, steps.begin, partition, context);
    launcher.run(integer_bucket_kernel, launcher.limits().processors, kMaxBlockThreads,
                 shape.table.shared_bytes + int{sizeof(Dealing)}, call, shape, steps, partition);
  }
  partition.sums.finish(call, context);
}

template <class Reducer>
Partials run_passes(Reducer reducer, const Scatter& call, const PartitionShape& shape,
                    Context& context) {
  const Launcher launcher(context);
  const Partition partition = allocate_partition(shape, 1, context);
  auto* partials =
      context.allocate<typename Reducer::Cell>(shape.most_tables << shape.window_shift);
  sort_chunk(reducer, call, shape, 0, partition, context);
  launcher.early().run(deal_tables_kernel, 1, kMaxBlockThreads,
                       kMaxWavesPerBlock * sizeof(std::int32_t), shape.buckets, shape.quota,
                       partition);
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
