#include <vector>

#include "cpu/plans/plans.h"
#include "cpu/primitives/decode.h"
#include "cpu/sort/sort.h"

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

}  // namespace

Outcome group(const Layout& rows, const Groups& groups, Context& context) {
  const int64_t count = row_count(rows), no_group = group_count(rows);
  sort_by_digit(
      count, no_group + 1, context,
      [&](Range range, auto visit) { for_each_group(rows, range, visit); },
      [&](int64_t group, int64_t ordinal) { groups.offsets.set(group, ordinal); },
      [order = groups.order](int64_t ordinal, int64_t row) { order.set(ordinal, row); });
  return {"grouped", groups.offsets[no_group] < count};
}

Outcome group_sparsely(const Layout& rows, Groups& groups, Context& context) {
  const int64_t count = row_count(rows);
  KeyedPositions pairs(count, group_count(rows), context);
  const int workers = workers_for(count, context);
  context.parallel(workers, [&](int number) {
    for_each_group(rows, share(count, workers, number),
                   [pairs](int64_t row, int64_t group) { pairs.put(row, group); });
  });
  sort_by_key(pairs, context);
  const Numbers keys = pairs.keys, offsets = context.allocate_numbers(count + 1, count);
  offsets.set(count, count);
  for (int64_t ordinal = count - 1, next = count; ordinal >= 0; --ordinal) {
    next = ordinal == 0 || keys[ordinal - 1] != keys[ordinal] ? ordinal : next;
    offsets.set(ordinal, next);
  }
  groups = {pairs.positions, offsets, keys};
  return {"grouped/sparse", keys[count - 1] == group_count(rows)};
}

std::optional<BadIndex> check_plan(const PlanCheck& call, Context& context) {
  return first_fault(call, context);
}

std::optional<BadIndex> expand(const OffsetExpansion& call, Context& context) {
  return first_fault(call, context);
}

}  // namespace torch_tileops::cpu
