// Checking a plan, and making one from offsets. Each is a number of independent items, which a back
// end runs in any order. run() returns false, and fills in `fault`, for a bad one.
#pragma once

#include "core/groups.h"

namespace torch_tileops {

// Checks that `groups` are exactly the groups of the index. The layout is from by_rows().
struct PlanCheck {
  Groups groups;
  Layout layout;

  TILEOPS_HOST_DEVICE int64_t items() const { return row_count(layout) + group_count(layout) + 1; }

  TILEOPS_HOST_DEVICE bool run(int64_t item, BadIndex& fault) const {
    fault = damaged_plan();
    const int64_t length = row_count(layout);
    const int64_t bins = group_count(layout);
    if (item >= length) {
      const int64_t offset = groups.offsets[item - length];
      return offset >= (item == length ? 0 : groups.offsets[item - length - 1]) && offset <= length;
    }
    const int64_t step = groups.order[item];
    if (!in_bounds(step, length)) return false;
    const int64_t bin = group_of(layout, step);
    const bool is_left_out = leaves_out(layout, groups, item);
    if (is_left_out != (bin == kNoBin)) return false;
    const int64_t begin = !is_left_out               ? groups.offsets[bin]
                          : item < groups.offsets[0] ? 0
                                                     : groups.offsets[bins];
    if (item < begin || (!is_left_out && item >= groups.offsets[bin + 1])) return false;
    return item == begin || item == 0 || groups.order[item - 1] < step;
  }
};

// Fills in a plan whose entries are in order already.
struct OffsetExpansion {
  Buffer given;
  int64_t given_stride;
  int64_t bins;
  int64_t length;
  Numbers index;
  Groups groups;

  TILEOPS_HOST_DEVICE int64_t items() const { return length + bins + 1; }
  TILEOPS_HOST_DEVICE int64_t operator[](int64_t position) const {
    return given.load<int64_t>(position * given_stride);
  }

  TILEOPS_HOST_DEVICE bool run(int64_t item, BadIndex& fault) const {
    if (item < length) {
      const int64_t bin = count_below(*this, bins + 1, item + 1) - 1;
      index.set(item, bin < bins ? bin : kNoBin);
      groups.order.set(item, item);
      return true;
    }
    const int64_t position = item - length;
    const int64_t offset = (*this)[position];
    const bool is_sound =
        in_bounds(offset, length + 1) && (position == 0 || offset >= (*this)[position - 1]);
    // A bad offset becomes -1, since cutting it to 32 bits could make it look sound.
    groups.offsets.set(position, is_sound ? offset : -1);
    fault = {offset, position, length, -1, Culprit::kOffsets};
    return is_sound;
  }
};

}  // namespace torch_tileops
