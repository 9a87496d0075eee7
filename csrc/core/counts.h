// Counts the entries of each bin, for the strategies that do not learn that as they reduce.
#pragma once

#include <utility>

#include "core/backend.h"

namespace torch_tileops {

// Sets call.counts if the call needs them, by a scatter of ones on the same back end. Columns that
// share their index share their counts.
inline void bring_counts(Scatter& call, Backend& backend, Context& context) {
  if (!call.needs_counts()) return;
  Layout& layout = call.layout;
  int64_t cells = 1;
  const auto make_room = [&cells](const Divisor& size) {
    return std::exchange(cells, cells * size.value());
  };
  const auto make_room_for = [&](const AxisRange& range) {
    for (int number = range.end - 1; number >= range.begin; --number) {
      Axis& axis = layout.axes[number];
      axis.stride[kCounts] = axis.moves_index() ? make_room(axis.size) : 0;
    }
  };

  Scatter ones;
  Layout& counted = ones.layout;
  make_room_for(layout.inner);
  call.count_stride = cells;
  for (int part = layout.part_count - 1; part >= 0; --part) {
    counted.parts[part] = layout.parts[part];
    counted.parts[part].target_stride = make_room(layout.parts[part].size);
  }
  make_room_for(layout.outer);
  counted.bins = layout.bins;
  counted.part_count = layout.part_count;

  const auto take = [&](const AxisRange& range, int begin, bool walks) {
    return counted.take_axes(begin, layout, [&](int axis) {
      return range.holds(axis) && (walks || layout.axes[axis].moves_index());
    });
  };
  counted.outer = take(layout.outer, 0, false);
  counted.walk = take(layout.walk, counted.outer.end, true);
  counted.inner = take(layout.inner, counted.walk.end, false);
  for (int axis = 0; axis < counted.inner.end; ++axis) {
    int64_t* stride = counted.axes[axis].stride;
    stride[kTarget] = std::exchange(stride[kCounts], 0);
    stride[kValues] = 0;
  }

  auto* counts = context.allocate<int64_t>(cells);
  ones.target = {counts, DType::kInt64};
  backend.scatter(ones, context);
  context.release_after(counts);
  call.counts = counts;
}

}  // namespace torch_tileops
