// Groups come from a sort by bin, and a search for where each bin begins.
#include "gpu/plans/plans.h"
#include "gpu/primitives/report.cuh"
#include "gpu/primitives/walk.cuh"
#include "gpu/runtime/launch.cuh"
#include "gpu/sort/sort.h"

namespace torch_tileops::gpu {
namespace {

template <class Step, int kCount>
__global__ void __launch_bounds__(Launcher::kLoopThreads)
    key_rows_kernel(const TILEOPS_GRID_CONSTANT Layout rows, Divisor gap, KeyedPositions pairs,
                    ErrorSink errors) {
  follow_kernel_before();
  for_each_item(rows.outer.size.value() * gap.value(), [&](int64_t item) {
    const auto [outer, first] = gap.divide(item);
    const Steps<Step, kCount> steps(first, gap.value(), rows.length());
    Tile<Step, kCount> bins;
    const auto has_bin = read_bins(rows, {outer, 0, 0}, steps.at, bins);
    TILEOPS_UNROLL
    for (int i = 0; i < kCount; ++i) {
      pairs.put(outer * rows.length() + steps.at[i],
                has_bin[i] ? outer * rows.bins.value() + static_cast<int64_t>(bins[i]) : kNoBin);
    }
    report_any(errors, rows, {outer, 0, 0}, steps.at, !has_bin);
  });
}

constexpr int kSearchesAtOnce = 4;

// Finds each group's offset by a binary search. Filling the gaps between sorted keys instead could
// leave all the work to one thread.
template <class Number>
__global__ void __launch_bounds__(Launcher::kLoopThreads)
    offsets_kernel(KeyedPositions sorted, Groups groups, int64_t ranges, int64_t gap) {
  const auto* keys = static_cast<const Number*>(sorted.keys.data);
  follow_kernel_before();
  for_each_item(gap, [&](int64_t first) {
    const Steps<Number, kSearchesAtOnce> numbers(first, gap, ranges + 1);
    const auto next_key = [&](Number ordinal) -> Number {
      return ordinal == 0 ? 0 : keys[ordinal - 1] + 1;
    };
    const auto below =
        count_below(keys, static_cast<Number>(sorted.count),
                    groups.are_sparse() ? tileops::map(next_key, numbers.at) : numbers.at);
    TILEOPS_UNROLL
    for (int i = 0; i < kSearchesAtOnce; ++i) {
      if (numbers.exists[i]) groups.offsets.set(numbers.at[i], below[i]);
    }
  });
}

__global__ void copy_numbers_kernel(Numbers from, Numbers to, int64_t count) {
  for_each_item(count, [&](int64_t ordinal) { to.set(ordinal, from[ordinal]); });
}

template <class Call>
__global__ void __launch_bounds__(Launcher::kLoopThreads)
    items_kernel(const TILEOPS_GRID_CONSTANT Call call, ErrorSink errors) {
  for_each_item(call.items(), [&](int64_t item) {
    BadIndex fault;
    if (!call.run(item, fault)) report(errors, [&] { return fault; });
  });
}

template <class Call>
void run_items(const Call& call, Context& context) {
  const Launcher launcher(context);
  launcher.run_over(call.items(), items_kernel<Call>, call, launcher.errors(true));
}

KeyedPositions sort_rows(const Layout& rows, bool reports, Context& context) {
  const Launcher launcher(context);
  KeyedPositions pairs(row_count(rows), group_count(rows), context);
  with_steps<4>(rows, [&](auto step, auto count) {
    const Divisor gap(tileops::div_ceil<int64_t>(rows.length(), count));
    launcher.early().run_over(rows.outer.size.value() * gap.value(),
                              key_rows_kernel<decltype(step), count>, rows, gap, pairs,
                              launcher.errors(reports));
  });
  sort_by_key(pairs, context);
  return pairs;
}

void find_offsets(const KeyedPositions& sorted, const Layout& rows, const Groups& groups,
                  Context& context) {
  const int64_t ranges = range_count(rows, groups), gap = ranges / kSearchesAtOnce + 1;
  const auto kernel = sorted.keys.is_wide ? offsets_kernel<uint64_t> : offsets_kernel<uint32_t>;
  Launcher(context).early().run_over(gap, kernel, sorted, groups, ranges, gap);
}

}  // namespace

Numbers order_rows(const Layout& rows, Context& context) {
  return sort_rows(rows, /*reports=*/false, context).positions;
}

Groups group_rows(const Layout& rows, bool is_sparse, bool reports, Context& context) {
  const KeyedPositions sorted = sort_rows(rows, reports, context);
  Groups groups = {sorted.positions, {}, is_sparse ? sorted.keys : Numbers{}};
  groups.offsets = context.allocate_numbers(range_count(rows, groups) + 1, sorted.count);
  find_offsets(sorted, rows, groups, context);
  return groups;
}

void group_into(const Groups& groups, const Layout& rows, bool reports, Context& context) {
  const KeyedPositions sorted = sort_rows(rows, reports, context);
  find_offsets(sorted, rows, groups, context);
  Launcher(context).run_over(sorted.count, copy_numbers_kernel, sorted.positions, groups.order,
                             sorted.count);
}

void check_plan(const PlanCheck& call, Context& context) { run_items(call, context); }
void expand_offsets(const OffsetExpansion& call, Context& context) { run_items(call, context); }

}  // namespace torch_tileops::gpu
