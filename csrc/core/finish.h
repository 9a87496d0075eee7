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

// The little of a scatter that its last step needs, so that a loop can keep it in registers.
struct Ending {
  Reduce reduce;
  Initial initial;
  const int64_t* counts;

  TILEOPS_HOST_DEVICE explicit Ending(const Scatter& call)
      : reduce(call.reduce), initial(call.initial), counts(call.counts) {}

  // `target` is a Buffer or a TypedBuffer. The offsets lead to the bin in it and in the counts.
  template <class Wide, class Target>
  TILEOPS_HOST_DEVICE void apply(const Wide& wide, typename Wide::Cell total, Target target,
                                 int64_t offset, int64_t count_offset) const {
    using Value = typename Wide::Value;
    int64_t count = counts != nullptr ? counts[count_offset] : 0;
    // Without counts, a total that is the identity has the same effect as an empty bin.
    if (counts != nullptr ? count == 0 : total == wide.identity()) {
      if (initial == Initial::kNothing) target.store(offset, Value(reduce == Reduce::kProd));
      return;
    }
    if (initial == Initial::kOperand) {
      total = join(reduce, wide, wide.encode(target.template load<Value>(offset)), total);
      ++count;
    }
    const Value result = wide.decode(total);
    target.store(offset, reduce == Reduce::kMean ? mean_of(result, count) : result);
  }
};

}  // namespace torch_tileops
