#include "core/counts.h"
#include "gpu/binning/binning.h"
#include "gpu/dispatch/choice.h"
#include "gpu/loops/loops.h"
#include "gpu/messages/dots.h"
#include "gpu/plans/plans.h"
#include "gpu/runtime/launch.cuh"
#include "gpu/statistics/normalize.h"

namespace torch_tileops {
namespace gpu {
namespace {

DeviceLimits limits_of(Context& context) { return Launcher(context).limits(); }

class GpuBackend final : public Backend {
 public:
  Outcome scatter(Scatter call, Context& context) override {
    const Choice choice =
        choose(call, limits_of(context), context.forced_strategy(), context.is_capturing());
    if (!counts_itself(choice.strategy)) bring_counts(call, *this, context);
    switch (choice.strategy) {
      case Strategy::kGrouped:
        return {has_sparse_groups(call) ? "grouped/sparse" : "grouped", /*met_bad_index=*/false,
                /*met_damaged_plan=*/false, reduce_groups(call, context)};
      case Strategy::kOwner: reduce_by_owners(call, choice.owner, context); return {"owner"};
      case Strategy::kTable:
        reduce_in_tables(call, choice.table, context);
        return {name_of(choice.table)};
      case Strategy::kPartition:
        reduce_by_partition(call, choice.partition, context);
        return {"partition"};
      case Strategy::kInteger:
        if (choice.partition.has_integer_tables) {
          reduce_by_partition(call, choice.partition, context);
          return {"integer/partition"};
        }
        reduce_in_integers(call, choice.integer, context);
        return {choice.integer.reads_features ? "integer/features"
                : choice.integer.has_tables() ? "integer/table"
                                              : "integer/global"};
      case Strategy::kVector:
        reduce_by_vector_atomics(call, choice.vector, context);
        return {choice.vector.is_direct ? "vector/direct" : "vector"};
      default:
        reduce_in_global_memory(call, choice.global, context);
        return {choice.global.is_direct ? "global/direct" : "global"};
    }
  }

  Outcome gather(const Gather& call, Context& context) override {
    const GatherChoice choice = choose(call, limits_of(context), context.forced_strategy());
    gather_entries(call, choice, context);
    return {choice.by_bin            ? "gather/grouped"
            : choice.window_bins > 0 ? "gather/windows"
                                     : "gather"};
  }

  void normalize(const Normalize& call, Context& context) override {
    gpu::normalize(call, context);
  }
  void dots(const Dots& call, Context& context) override { dot_rows(call, context); }

  Outcome group(const Layout& rows, const Groups& groups, bool report_bad_index,
                Context& context) override {
    group_into(groups, rows, report_bad_index, context);
    return {"grouped"};
  }

  std::optional<BadIndex> check_plan(const PlanCheck& call, Context& context) override {
    gpu::check_plan(call, context);
    return std::nullopt;
  }

  std::optional<BadIndex> expand(const OffsetExpansion& call, Context& context) override {
    expand_offsets(call, context);
    return std::nullopt;
  }

  std::optional<BadIndex> check(const Layout& layout, Context& context) override {
    check_entries(layout, context);
    return std::nullopt;
  }

  std::optional<BadIndex> bin_values(const Binning& call, Context& context) override {
    gpu::bin_values(call, context);
    return std::nullopt;
  }
  void find_range(const Layout& layout, double* range, Context& context) override {
    gpu::find_range(layout, range, context);
  }
  void factorize(const Factorize& call, Context& context) override {
    gpu::factorize(call, context);
  }

  void count_edges(const EdgeCopy& call, Context& context) override {
    gpu::count_edges(call, context);
  }
  void copy_edges(const EdgeCopy& call, Context& context) override {
    gpu::copy_edges(call, context);
  }

  Outcome atomic(const Atomic& call, Context& context) override {
    const AtomicChoice choice = choose(call, limits_of(context), context.forced_strategy());
    switch (choice.strategy) {
      case Strategy::kTable: update_in_tables(call, choice.tables, context); return {"table"};
      case Strategy::kGrouped: update_sorted(call, context); return {"grouped"};
      default: update_in_batches(call, choice.combining, context); return {"global"};
    }
  }

  Outcome tile_atomic(const TileAtomic& call, Context& context) override {
    const bool sorts = choose(call, context.forced_strategy()) == Strategy::kGrouped;
    update_tiles(call, sorts, context);
    return {sorts ? "grouped" : "global"};
  }

  Outcome tile_gather(const TileGather& call, Context& context) override {
    gather_tiles(call, context);
    return {"gather"};
  }

  DeferredErrors* deferred_errors() override { return &device_errors(); }

  void require_device() override {
    int count = 0;
    const std::string action = std::string("find an ") + runtime::kVendor + " GPU";
    check_status(GPU_API(GetDeviceCount)(&count), action.c_str());
  }
};

}  // namespace
}  // namespace gpu

Backend& gpu_backend() {
  static auto* backend = new gpu::GpuBackend;  // still needed while the process exits
  return *backend;
}

}  // namespace torch_tileops
