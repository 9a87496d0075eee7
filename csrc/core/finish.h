// The last step of every scatter: from a bin's combined cell to its element of the target.
#pragma once

#include <tileops/arithmetic.h>

#include "core/reducers.h"

namespace torch_tileops {

template <class Value>
TILEOPS_HOST_DEVICE Value mean_of(Value sum, int64_t count) {
  if constexpr (std::is_integral_v<Value>) {
    return static_cast<Value>(tileops::div_floor<int64_t>(sum, count));
  } else {
    return sum / static_cast<Value>(count);
  }
}

// Joins what the target held with its bin's total.
template <class Wide>
TILEOPS_HOST_DEVICE auto join(Reduce reduce, const Wide& wide, typename Wide::Cell own,
                              typename Wide::Cell total) {
  if (reduce == Reduce::kSub) return own - total;
  if constexpr (std::is_floating_point_v<typename Wide::Cell>) {
    if (reduce == Reduce::kDiv) return own / total;
  }
  return wide.combine(own, total);
}

// The offsets lead to the bin's element in the target and in the counts.
template <class Wide>
TILEOPS_HOST_DEVICE void finish_cell(const Scatter& call, const Wide& wide,
                                     typename Wide::Cell total, int64_t target_offset,
                                     int64_t count_offset) {
  using Value = typename Wide::Value;
  int64_t count = call.counts != nullptr ? call.counts[count_offset] : 0;
  // Without counts, a total that is the identity has the same effect as an empty bin.
  if (call.counts != nullptr ? count == 0 : total == wide.identity()) {
    if (call.initial == Initial::kNothing) {
      call.target.store<Value>(target_offset, call.reduce == Reduce::kProd ? 1 : 0);
    }
    return;
  }
  if (call.initial == Initial::kOperand) {
    total = join(call.reduce, wide, wide.encode(call.target.load<Value>(target_offset)), total);
    ++count;
  }
  const Value result = wide.decode(total);
  call.target.store(target_offset, call.reduce == Reduce::kMean ? mean_of(result, count) : result);
}

}  // namespace torch_tileops
