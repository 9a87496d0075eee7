// Entries grouped by their bin, and how a group of any size is reduced in bounded pieces.
#pragma once

#include "core/layout.h"
#include "core/numbers.h"
#include "core/range.h"

namespace torch_tileops {

// Group g is the rows order[offsets[g]] to order[offsets[g + 1] - 1], in rising order. A row's
// position in `order` is its ordinal. A plan's groups come from the user, so kernels check every
// number before they follow it.
struct Groups {
  Numbers order;
  Numbers offsets;
  // Sparse groups have each ordinal's group here, and a bad index has the highest. `offsets` then
  // has an element per ordinal and not per group: the first ordinal from there on at which a group
  // begins. So empty groups cost nothing.
  Numbers keys = {};

  TILEOPS_HOST_DEVICE bool exist() const { return offsets.data != nullptr; }
  TILEOPS_HOST_DEVICE bool are_sparse() const { return keys.data != nullptr; }
};

// The same entries, arranged as rows. `outer` takes the axes for which has_own_groups(axis) holds,
// and `inner` all others. A row is then numbered [outer, step], a group [outer, bin], and `inner`
// goes along the row.
template <class HasOwnGroups>
Layout by_rows(const Layout& layout, HasOwnGroups has_own_groups) {
  Layout rows = layout;
  const auto walks = [&](int axis) { return layout.walk.holds(axis); };
  const auto is_outer = [&](int axis) { return !walks(axis) && has_own_groups(layout.axes[axis]); };
  rows.outer = rows.take_axes(0, layout, is_outer);
  rows.walk = rows.take_axes(rows.outer.end, layout, walks);
  rows.inner = rows.take_axes(rows.walk.end, layout,
                              [&](int axis) { return !walks(axis) && !is_outer(axis); });
  return rows;
}

inline Layout by_rows(const Layout& layout) {
  return by_rows(layout, [](const Axis& axis) { return axis.moves_index(); });
}

// These take a layout from by_rows().
TILEOPS_HOST_DEVICE int64_t row_count(const Layout& rows) {
  return rows.outer.size.value() * rows.length();
}

TILEOPS_HOST_DEVICE int64_t group_count(const Layout& rows) {
  return rows.outer.size.value() * rows.bins.value();
}

// How many ranges `offsets` marks out.
inline int64_t range_count(const Layout& rows, const Groups& groups) {
  return groups.are_sparse() ? row_count(rows) : group_count(rows);
}

TILEOPS_HOST_DEVICE Point point_of_row(const Layout& rows, int64_t row) {
  const auto split = rows.walk.size.divide(row);
  return {split.quotient, split.remainder, 0};
}

TILEOPS_HOST_DEVICE int64_t group_of(const Layout& rows, int64_t row) {
  const Point point = point_of_row(rows, row);
  const int64_t bin = rows.bin_at(point);
  return bin == kNoBin ? kNoBin : point.outer * rows.bins.value() + bin;
}

// Whether the row at `ordinal` is in no group.
TILEOPS_HOST_DEVICE bool leaves_out(const Layout& rows, const Groups& groups, int64_t ordinal) {
  if (groups.are_sparse()) return groups.keys[ordinal] == group_count(rows);
  return ordinal < groups.offsets[0] || ordinal >= groups.offsets[group_count(rows)];
}

// The rows or chunks that a group has left on one level of the ladder: `count` numbers from `begin`
// on, which after the first `head` skip the `hole` that the levels above cover.
template <class Number>
struct Loose {
  Number begin;
  int head, count;
  Number hole;

  TILEOPS_HOST_DEVICE Number operator[](int i) const { return begin + i + (i < head ? 0 : hole); }
};

// Level 0 is the rows in group order, and each level above cuts the one below into chunks. A chunk
// that lies within one group is reduced ahead of time. What a group has left on each level is then
// a few chunks at most. That balances any skew, fixes the order of the additions, and leaves a
// float32 sum at most two chunks of rows.
class Ladder {
 public:
  Ladder(int64_t rows, int row_shift, int chunk_shift)
      : rows_(rows), row_shift_(row_shift), chunk_shift_(chunk_shift) {
    while (size(levels_) > int64_t{levels_ == 0 ? 2 : 4} << shift_above(levels_)) ++levels_;
  }

  TILEOPS_HOST_DEVICE int levels() const { return levels_; }
  TILEOPS_HOST_DEVICE int64_t size(int level) const { return rows_ >> shift_of(level); }
  TILEOPS_HOST_DEVICE Range rows_of(int level, int64_t chunk) const {
    return {chunk << shift_of(level), (chunk + 1) << shift_of(level)};
  }

  // The chunks of all levels share one array. This is where those of `level` begin.
  TILEOPS_HOST_DEVICE int64_t start(int level) const {
    int64_t start = 0;
    for (int below = 1; below < level; ++below) start += size(below);
    return start;
  }
  int64_t chunks() const { return start(levels_ + 1); }

  // Splits `range`, which is on `level`. It becomes the chunks of the next level that it covers
  // wholly, and the rest is returned. On level `top`, all of it is returned.
  template <class Number>
  TILEOPS_HOST_DEVICE Loose<Number> climb(RangeOf<Number>& range, int level, int top) const {
    const int shift = shift_above(level);
    const RangeOf<Number> whole = range;
    range = {(whole.begin + (Number{1} << shift) - 1) >> shift, whole.end >> shift};
    if (level == top || range.end <= range.begin) range = {};
    const Number hole = range.size() << shift;
    const Number head = hole > 0 ? (range.begin << shift) - whole.begin : 0;
    return {whole.begin, static_cast<int>(head), static_cast<int>(whole.size() - hole), hole};
  }

 private:
  TILEOPS_HOST_DEVICE int shift_above(int level) const {
    return level == 0 ? row_shift_ : chunk_shift_;
  }
  TILEOPS_HOST_DEVICE int shift_of(int level) const {
    return level == 0 ? 0 : row_shift_ + (level - 1) * chunk_shift_;
  }

  int64_t rows_;
  int row_shift_;
  int chunk_shift_;
  int levels_ = 0;
};

// The results of the ladder's chunks: states as [chunk, column], and each chunk's number of rows.
template <class State>
struct Chunks {
  State* states;
  int64_t* counts;
};

// The rows that one piece of a grouped reduction takes, and their group.
struct Task {
  int64_t group = kNoBin;
  Range rows = {};
  bool is_damaged = false;

  TILEOPS_HOST_DEVICE static Task of_range(const Layout& layout, const Groups& groups,
                                           int64_t number) {
    const Range rows = {groups.offsets[number], groups.offsets[number + 1]};
    if (groups.are_sparse()) {
      const int64_t group = groups.keys[number];
      return {rows.size() > 0 && group < group_count(layout) ? group : kNoBin, rows};
    }
    const bool is_sound =
        rows.begin >= 0 && rows.begin <= rows.end && rows.end <= row_count(layout);
    return {number, is_sound ? rows : Range{}, !is_sound};
  }

  // The task of a chunk. Its group is kNoBin if `rows` belong to several.
  TILEOPS_HOST_DEVICE static Task of_chunk(const Layout& layout, const Groups& groups, Range rows) {
    const int64_t first = groups.order[rows.begin];
    const int64_t group = in_bounds(first, row_count(layout)) ? group_of(layout, first) : kNoBin;
    if (group == kNoBin) return {};
    const int64_t end = groups.offsets[(groups.are_sparse() ? rows.begin : group) + 1];
    return end < rows.end ? Task{} : Task{group, rows};
  }
};

}  // namespace torch_tileops
