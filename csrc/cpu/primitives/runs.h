// How the CPU goes through a layout: in runs of entries that one stride connects, short enough for
// their decoded form to stay in the L1 cache.
#pragma once

#include <tileops/arithmetic.h>

#include <algorithm>

#include "core/backend.h"
#include "core/groups.h"

namespace torch_tileops::cpu {

inline constexpr int kMaxRun = 1024;
// Between two threads' cells, so that they share no cache line, nor a pair of lines, which the CPU
// fetches together.
inline constexpr int64_t kGapCells = 32;

// More cells than this leave the L2 cache.
inline constexpr int64_t kCachedTableCells = int64_t{1} << 16;

// With more cells than that, those of this many entries are prefetched.
inline constexpr int kCellsAhead = 64;

struct Run {
  Point first;
  int count;
};

// Share `number` of 0..total, dealt out to `takers`.
inline Range share(int64_t total, int64_t takers, int64_t number) {
  return piece(total, tileops::div_ceil(total, takers), number);
}

// As many threads as `elements` of work are worth waking.
inline int workers_for(int64_t elements, const Context& context) {
  constexpr int64_t kGrain = 16384;
  return static_cast<int>(std::clamp<int64_t>(elements / kGrain, 1, context.threads()));
}

// The start of a row is enough to set the hardware's prefetcher going.
inline constexpr int64_t kPrefetchedRowBytes = 1024;

inline constexpr int64_t kLineBytes = 64;

inline void prefetch(const void* start, int64_t bytes) {
  for (int64_t byte = 0; byte < bytes; byte += kLineBytes)
    __builtin_prefetch(static_cast<const char*>(start) + byte);
  asm volatile("");  // GCC drops calls of a function that only prefetches.
}

// The inner axes as `count` columns with an index of their own, each a row of `width` elements that
// share it.
struct Columns {
  int64_t count;
  int64_t width = 1;
  const Axis* row_axis = nullptr;

  explicit Columns(const Layout& layout) : count(layout.inner.size.value()) {
    if (layout.inner.rank() == 0) return;
    const Axis& last = layout.axes[layout.inner.end - 1];
    if (last.moves_index()) return;
    row_axis = &last;
    width = last.size.value();
    count /= width;
  }

  int64_t row_stride(Operand operand) const {
    return row_axis != nullptr ? row_axis->stride[operand] : 1;
  }
};

// The layout whose inner axis, if any, is a row that shares an index and is contiguous in the
// values and the target. All other axes make planes.
inline Layout by_dense_rows(const Layout& layout) {
  return by_rows(layout, [](const Axis& axis) {
    return axis.moves_index() || axis.stride[kValues] != 1 || axis.stride[kTarget] != 1;
  });
}

// Calls visit(outer, steps) for each plane's share of `rows`, which are numbered [outer, step].
template <class Visit>
void for_each_plane(const Layout& layout, Range rows, Visit visit) {
  for (int64_t row = rows.begin; row < rows.end;) {
    const Divisor::Result start = layout.walk.size.divide(row);
    const Range steps = {start.remainder,
                         std::min(layout.length(), start.remainder + rows.end - row)};
    visit(start.quotient, steps);
    row += steps.size();
  }
}

// Calls visit(first step, count) for runs of at most `longest` that cover `steps`.
template <class Visit>
void for_each_run(const Layout& layout, Range steps, int64_t longest, Visit visit) {
  const Divisor& axis_size = layout.step_axis().size;
  for (int64_t step = steps.begin; step < steps.end;) {
    const int64_t left_on_axis = axis_size.value() - axis_size.divide(step).remainder;
    const int64_t count = std::min({longest, steps.end - step, left_on_axis});
    visit(step, static_cast<int>(count));
    step += count;
  }
}

}  // namespace torch_tileops::cpu
