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
  for (int first = 0; first <= buckets; first += block_dim_x()) {
    const int bucket = first + thread_idx_x();
    const uint64_t entries = bucket < buckets ? partition.loads[bucket].entries : 0;
    const auto tables = static_cast<std::int32_t>(div_ceil<uint64_t>(entries, quota));
    const auto scanned = block_scan(
        tables, [](int a, int b) { return a + b; }, 0, scratch);
    if (bucket <= buckets) partition.first_tables[bucket] = dealt + scanned.before;
    dealt += scanned.total;
    sync_block();
  }
}

template <class Reducer>
Partials run_passes(Reducer reducer, const Scatter& call, const PartitionShape& shape,
                    Context& context) {
  const Launcher launcher(context);
  const int64_t padded = shape.batches * shape.batch_length();
  const int64_t resident = launcher.limits().processors * kMaxBlockThreads / shape.threads;
  const Partition partition = {context.allocate<uint32_t>(padded),
                               context.allocate<std::uint16_t>(padded),
                               context.allocate<std::uint16_t>(shape.batches * (shape.buckets + 1)),
                               context.allocate<BucketLoad>(shape.buckets + 1),
                               context.allocate<HotSum>(resident * shape.cache.window_bins),
                               context.allocate<double>(resident * shape.cache.spill_sums()),
                               context.allocate<std::int32_t>(shape.buckets + 1)};
  auto* partials =
      context.allocate<typename Reducer::Cell>(shape.most_tables << shape.window_shift);
  launcher.clear(partition.loads, shape.buckets + 1);
  launcher.run(partition_kernel<Reducer>, std::min(shape.batches, resident), shape.threads,
               shape.shared_bytes(), call, shape, reducer, partition,
               launcher.errors(call.report_bad_index));
  launcher.run(deal_tables_kernel, 1, kMaxBlockThreads, kMaxWavesPerBlock * sizeof(std::int32_t),
               shape.buckets, shape.quota, partition);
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
