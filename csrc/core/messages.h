// Entries that are made as they are read: weight[e] * values[source_index[e]].
#pragma once

#include <cmath>

#include "core/layout.h"

namespace torch_tileops {

struct SourcePart {
  Buffer values;  // 1-D
  int64_t stride = 0;
  int64_t size = 0;
  int64_t source_stride = 0;
};

// Lets only those elements of a message through that attain their bin's maximum or minimum. The
// derivatives of both are gated sums. So are relu(source + target) and its derivatives, with a gate
// that `rectifies`. Each buffer is laid out like the operand that it is named for.
struct Gate {
  Buffer values, target, weight;
  // Set where messages flow back to their sources: the extremes are then in `values`.
  bool is_transposed = false;
  bool rectifies = false;
  // If it has data, that one element stands for all of the call's values, as in a count of ties.
  Buffer constant = {};

  TILEOPS_HOST_DEVICE bool exists() const { return values.data != nullptr; }

  // Calls visit(passes), where passes(at_values, at_target, factor) judges one element. So a loop
  // over elements has no branch.
  template <class Visit>
  TILEOPS_HOST_DEVICE auto with_test(Visit visit) const {
    if (rectifies)
      return visit([](auto at_values, auto at_target, auto) { return at_values + at_target > 0; });
    return visit([is_back = is_transposed](auto at_values, auto at_target, auto factor) -> bool {
      const auto message = (is_back ? at_target : at_values) * factor;
      const auto extreme = is_back ? at_values : at_target;
      const bool is_equal = message == extreme;
      const bool is_nan = std::isnan(message), extreme_is_nan = std::isnan(extreme);
      return is_equal | (is_nan & extreme_is_nan);
    });
  }

  // For an element that is given by its offset in each operand.
  template <class Value>
  TILEOPS_HOST_DEVICE bool admits(int64_t in_values, int64_t in_target, int64_t in_weight) const {
    const Value x = values.as<const Value>()[in_values], y = target.as<const Value>()[in_target];
    const Value factor = weight.data != nullptr ? weight.load<Value>(in_weight) : 1;
    return with_test([&](auto passes) { return passes(x, y, factor); });
  }
};

// Whether neighbouring columns of a message have different weights.
inline bool weighs_columns(const Layout& layout) {
  return layout.inner.rank() > 0 && layout.axes[layout.inner.end - 1].stride[kWeight] != 0;
}

// What a sum of messages can bring about on its way: for each weight, the dot product of its
// message before weighing with that message's bin in `rows`.
struct WeightGradient {
  Buffer rows;    // laid out like the target
  Buffer result;  // contiguous, as the weight is
  // So many consecutive columns of a layout from by_rows() share one weight. It is 0 if the
  // weight has another form.
  int64_t columns = 0;

  TILEOPS_HOST_DEVICE bool is_wanted() const { return columns > 0; }

  static int64_t columns_in(const Layout& rows) {
    int64_t shared = 1, weights = 1;
    for (int number = rows.inner.end - 1; number >= rows.inner.begin; --number) {
      const Axis& axis = rows.axes[number];
      const bool is_shared = axis.stride[kWeight] == 0 && weights == 1;
      if (!is_shared && axis.stride[kWeight] != weights) return 0;
      (is_shared ? shared : weights) *= axis.size.value();
    }
    return shared;
  }
};

// The parts are those of `src_index`. They choose each entry's row of the values, so the layout's
// walk has stride 0 there.
struct Messages {
  int part_count = 0;
  SourcePart parts[kMaxParts];
  Buffer weight;
  Gate gate;

  TILEOPS_HOST_DEVICE bool exist() const { return part_count > 0; }

  // Where a step's row begins in the values, or kNoBin.
  TILEOPS_HOST_DEVICE int64_t source_offset(int64_t step) const {
    int64_t offset = 0;
    TILEOPS_NO_UNROLL
    for (int number = 0; number < part_count; ++number) {
      const SourcePart& part = parts[number];
      const auto index = part.values.load<int64_t>(step * part.stride);
      if (!in_bounds(index, part.size)) return kNoBin;
      offset += index * part.source_stride;
    }
    return offset;
  }
};

}  // namespace torch_tileops
