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

// The few fields of a Scatter that its last step needs, so that a loop can keep them in registers.
struct Ending {
  Reduce reduce;
  Initial initial;
  const int64_t* counts;

  TILEOPS_HOST_DEVICE explicit Ending(const Scatter& call)
      : reduce(call.reduce), initial(call.initial), counts(call.counts) {}

  template <class Value>
  TILEOPS_HOST_DEVICE Value empty() const {
    return Value(reduce == Reduce::kProd);
  }
  // Whether a bin's result is just its total.
  TILEOPS_HOST_DEVICE bool is_plain() const {
    return initial != Initial::kOperand && reduce != Reduce::kMean;
  }

  // The result of a bin with `count` entries, where the target held `own`.
  template <class Wide>
  TILEOPS_HOST_DEVICE auto result(const Wide& wide, typename Wide::Cell total,
                                  typename Wide::Value own, int64_t count) const {
    if (initial == Initial::kOperand) {
      total = join(reduce, wide, wide.encode(own), total);
      ++count;
    }
    return reduce == Reduce::kMean ? mean_of(wide.decode(total), count) : wide.decode(total);
  }

  // Writes a bin's result. The offsets lead to the bin in the target and in the counts.
  template <class Wide>
  TILEOPS_HOST_DEVICE void apply(const Wide& wide, typename Wide::Cell total, Buffer target,
                                 int64_t offset, int64_t count_offset) const {
    using Value = typename Wide::Value;
    const int64_t count = counts != nullptr ? counts[count_offset] : 0;
    // Without counts, a total that is the identity has the same effect as an empty bin.
    const bool is_empty = counts != nullptr ? count == 0 : total == wide.identity();
    if (is_empty && initial != Initial::kNothing) return;
    const Value own = initial == Initial::kOperand ? target.load<Value>(offset) : 0;
    target.store(offset, is_empty ? empty<Value>() : result(wide, total, own, count));
  }

  template <class Value>
  TILEOPS_HOST_DEVICE void apply(const LocatedExtreme<Value>& wide, uint64_t total, Buffer target,
                                 int64_t offset, int64_t /*count_offset*/) const {
    wide.write(total, initial, target, offset);
  }
};

}  // namespace torch_tileops
