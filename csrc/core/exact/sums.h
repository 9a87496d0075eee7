// The two forms in which strategies keep exact sums, and how each ends up in the target.
#pragma once

#include <algorithm>

#include "core/exact/spill.h"
#include "core/reducers.h"

namespace torch_tileops {

// What exact sums may take beyond a plan's memory. It leaves 256 MB room for all that is small.
inline constexpr int64_t kExactWorkspace = 240'000'000;

// What the target held, as a term of its bin's sum.
TILEOPS_HOST_DEVICE double as_term(double own, Reduce reduce) {
  return reduce == Reduce::kSub ? -own : own;
}

// The last step for limbs per cell, which are numbered [outer, bin, inner].
template <class Value>
TILEOPS_HOST_DEVICE void finish_limbs(const Scatter& call, int64_t cell, Limbs<Value> limbs) {
  const Layout& layout = call.layout;
  const auto row = layout.inner.size.divide(cell);
  const auto [outer, bin] = layout.bins.divide(row.quotient);
  const Point column = {outer, 0, row.remainder};
  const int64_t offset = layout.column_offset(kTarget, column) + layout.target_offset(bin);
  const bool has_counts = call.counts != nullptr, has_own = call.initial == Initial::kOperand;
  const int64_t count =
      has_counts ? call.counts[layout.column_offset(kCounts, column) + bin * call.count_stride] : 0;
  if (call.initial != Initial::kNothing && (has_counts ? count == 0 : limbs.in_use().size() == 0))
    return;
  if (has_own) limbs.add(as_term(call.target.load<double>(offset), call.reduce));
  ExactResult(limbs.total(), call.reduce, count + has_own).store(call.target, offset);
}

// The result of a chunk of the ladder.
template <class Value>
struct StoredSum {
  ShortSum head;
  Spill<Value> spill;
};

// The sum of a group. Most never touch their spill, which is cleared on its first use.
template <class Value>
struct ExactSum {
  ShortSum head;
  bool has_spilled;
  Spill<Value>& spill;

  template <class More>
  TILEOPS_HOST_DEVICE void add_to_spill(const More& more) {
    if (!has_spilled) spill.clear();
    has_spilled = true;
    spill.add(more);
  }

  TILEOPS_HOST_DEVICE void add(const StoredSum<Value>& more) {
    const ShortSum other = more.head;
    const bool is_all = more.spill.is_empty();
    TILEOPS_NO_UNROLL
    for (int i = 0; i < 2; ++i) {
      const double value = i == 0 ? other.high : other.low;
      if (!head.try_add(value)) add_to_spill(value);
    }
    if (!is_all) add_to_spill(more.spill);
  }

  TILEOPS_HOST_DEVICE void store(StoredSum<Value>& stored) const {
    stored.head = head;
    has_spilled ? spill.copy_to(stored.spill) : stored.spill.clear();
  }

  // Leaves `head` as what the sum rounds like.
  TILEOPS_HOST_DEVICE void close() {
    if (!has_spilled) return;
    TILEOPS_NO_UNROLL
    for (int i = 0; i < 2; ++i) spill.add(i == 0 ? head.high : head.low);
    head = spill.total();
  }
};

// It stands for a collector. Each back end has totals of its own for it, since its State is too
// large to pass around.
template <class V>
struct Exact {
  using Value = V;
  using State = StoredSum<V>;
  using Second = void;
};

// The shift of the shortest chunks, from `row_shift` on, whose states fit the workspace. `rows`
// is from by_rows().
inline int fit_row_shift(const Scatter& call, const Layout& rows, int row_shift) {
  if (!call.is_exact) return row_shift;
  constexpr int kHighest = 28;  // A Loose counts two chunks in an int.
  const int64_t state =
      with_term_type(call, [](auto term) -> int64_t { return sizeof(StoredSum<decltype(term)>); });
  // The higher levels add up to a seventh of the first at most.
  const int64_t most = kExactWorkspace / 8 * 7 / (state * rows.inner.size.value() + 8);
  while (row_shift < kHighest && row_count(rows) >> row_shift > most) ++row_shift;
  return row_shift;
}

}  // namespace torch_tileops
