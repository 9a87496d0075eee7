#include <algorithm>
#include <utility>
#include <vector>

#include "cpu/plans/plans.h"
#include "cpu/primitives/decode.h"

namespace torch_tileops::cpu {
namespace {

// Calls visit(row, group) for each of `rows`. One with a bad index is in the group after the last.
template <class Visit>
void for_each_group(const Layout& layout, Range rows, Visit visit) {
  const int64_t bins = layout.bins.value();
  const int64_t no_group = group_count(layout);
  if (Numbers::need_64_bits(bins)) {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const int64_t group = group_of(layout, row);
      visit(row, group == kNoBin ? no_group : group);
    }
    return;
  }
  uint32_t found[kMaxRun];
  for_each_plane(layout, rows, [&](int64_t outer, Range steps) {
    for_each_run(layout, steps, kMaxRun, [&](int64_t step, int count) {
      decode_local_bins(layout, {{outer, step, 0}, count}, {0, bins}, static_cast<uint32_t>(bins),
                        found);
      for (int i = 0; i < count; ++i) {
        visit(outer * layout.length() + step + i,
              found[i] == bins ? no_group : outer * bins + found[i]);
      }
    });
  });
}

template <class Call>
std::optional<BadIndex> first_fault(const Call& call, Context& context) {
  const int workers = workers_for(call.items(), context);
  std::vector<std::optional<BadIndex>> faults(workers);
  context.parallel(workers, [&](int number) {
    const Range items = share(call.items(), workers, number);
    BadIndex fault = {};
    for (int64_t item = items.begin; item < items.end && !faults[number]; ++item) {
      if (!call.run(item, fault)) faults[number] = fault;
    }
  });
  for (const auto& fault : faults) {
    if (fault) return fault;
  }
  return std::nullopt;
}

// Sorts by comparison, since a counting sort would visit every group.
Outcome group_sparsely(const Layout& rows, const Groups& groups, Context& context) {
  const int64_t count = row_count(rows);
  auto* sorted = context.allocate<std::pair<int64_t, int64_t>>(count);
  for_each_group(rows, {0, count}, [=](int64_t row, int64_t group) { sorted[row] = {group, row}; });
  std::sort(sorted, sorted + count);
  groups.offsets.set(count, count);
  for (int64_t ordinal = count - 1; ordinal >= 0; --ordinal) {
    const bool begins = ordinal == 0 || sorted[ordinal - 1].first != sorted[ordinal].first;
    groups.offsets.set(ordinal, begins ? ordinal : groups.offsets[ordinal + 1]);
    groups.order.set(ordinal, sorted[ordinal].second);
  }
  return {"grouped/sparse", sorted[count - 1].first == group_count(rows)};
}

}  // namespace

// A counting sort: each worker counts its share of the rows, and then lists them.
Outcome group(const Layout& rows, const Groups& groups, Context& context) {
  if (groups.is_sparse) return group_sparsely(rows, groups, context);
  const int64_t count = row_count(rows);
  const int64_t edges = group_count(rows) + 1, stride = edges + kGapCells;
  const auto workers =
      static_cast<int>(std::clamp<int64_t>(count / edges, 1, workers_for(count, context)));
  auto* cursors = context.allocate<int64_t>(stride * workers);
  context.parallel(workers, [&](int number) {
    int64_t* own = cursors + number * stride;
    std::fill_n(own, edges, 0);
    for_each_group(rows, share(count, workers, number),
                   [own](int64_t, int64_t group) { ++own[group]; });
  });
  int64_t assigned = 0;
  for (int64_t group = 0; group < edges; ++group) {
    groups.offsets.set(group, assigned);
    for (int number = 0; number < workers; ++number) {
      assigned += std::exchange(cursors[number * stride + group], assigned);
    }
  }
  context.parallel(workers, [&](int number) {
    for_each_group(rows, share(count, workers, number),
                   [own = cursors + number * stride, order = groups.order](
                       int64_t row, int64_t group) { order.set(own[group]++, row); });
  });
  return {"grouped", groups.offsets[edges - 1] < count};
}

std::optional<BadIndex> check_plan(const PlanCheck& call, Context& context) {
  return first_fault(call, context);
}

std::optional<BadIndex> expand(const OffsetExpansion& call, Context& context) {
  return first_fault(call, context);
}

}  // namespace torch_tileops::cpu
