// Ranges of positions: cutting them into pieces, and searching them.
#pragma once

#include <tileops/tile_arithmetic.h>

#include "core/dtype.h"

namespace torch_tileops {

template <class Number>
struct RangeOf {
  Number begin, end;

  TILEOPS_HOST_DEVICE Number size() const { return end - begin; }
};

using Range = RangeOf<int64_t>;

// Piece `number` of 0..total, cut into lengths of `length`.
template <class Number>
TILEOPS_HOST_DEVICE RangeOf<Number> piece(Number total, Number length, int64_t number) {
  const Number begin = static_cast<Number>(number) * length;
  return {tileops::minimum(begin, total), tileops::minimum(begin + length, total)};
}

// How many of sorted[0] to sorted[count - 1] are below each of `values`, a tile or a scalar. All
// searches take the same steps, so their loads are in flight together.
template <class Sorted, class Number, class Values>
TILEOPS_HOST_DEVICE auto count_below(const Sorted& sorted, Number count, const Values& values) {
  auto below = tileops::map([](auto /*value*/) { return Number{0}; }, values);
  for (Number left = count; left > 0; left /= 2) {
    const Number step = left - left / 2;
    const auto advance = [&](Number from, auto value) {
      return sorted[from + step - 1] < value ? from + step : from;
    };
    below = tileops::map(advance, below, values);
  }
  return below;
}

}  // namespace torch_tileops
