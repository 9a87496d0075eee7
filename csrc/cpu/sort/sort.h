// Stable sorts of positions, by counting.
#pragma once

#include <algorithm>
#include <utility>

#include "core/keyed_positions.h"
#include "cpu/primitives/runs.h"

namespace torch_tileops::cpu {

// Each worker counts its share of the positions, and then places them.
//
// for_each(positions, visit) calls visit(position, digit) for each. Its results go to
// begin(digit, its first ordinal) and place(ordinal, position).
template <class ForEach, class Begin, class Place>
void sort_by_digit(int64_t count, int64_t digits, Context& context, ForEach for_each, Begin begin,
                   Place place) {
  const int64_t stride = digits + kGapCells;
  const auto workers =
      static_cast<int>(std::clamp<int64_t>(count / digits, 1, workers_for(count, context)));
  auto* cursors = context.allocate<int64_t>(stride * workers);
  context.parallel(workers, [&](int number) {
    int64_t* own = cursors + number * stride;
    std::fill_n(own, digits, 0);
    for_each(share(count, workers, number), [own](int64_t, int64_t digit) { ++own[digit]; });
  });
  int64_t assigned = 0;
  for (int64_t digit = 0; digit < digits; ++digit) {
    begin(digit, assigned);
    for (int number = 0; number < workers; ++number) {
      assigned += std::exchange(cursors[number * stride + digit], assigned);
    }
  }
  context.parallel(workers, [&](int number) {
    for_each(share(count, workers, number),
             [own = cursors + number * stride, place](int64_t position, int64_t digit) {
               place(own[digit]++, position);
             });
  });
}

// A radix sort, whose time does not depend on how many keys there could be.
void sort_by_key(KeyedPositions& pairs, Context& context);

}  // namespace torch_tileops::cpu
