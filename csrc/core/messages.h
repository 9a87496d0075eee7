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
// derivatives of both are gated sums. Each buffer is laid out like the operand that it is named
// for.
struct Gate {
  Buffer values, target, weight;
  // Set where messages flow back to their sources: the extremes are then in `values`.
  bool is_transposed = false;

  TILEOPS_HOST_DEVICE bool exists() const { return values.data != nullptr; }

  // Whether an element attains its extreme. It is given by its offset in each operand.
  template <class Value>
  TILEOPS_HOST_DEVICE bool admits(int64_t in_values, int64_t in_target, int64_t in_weight) const {
    const Value at_values = values.as<const Value>()[in_values];
    const Value at_target = target.as<const Value>()[in_target];
    const Value factor = weight.data != nullptr ? weight.load<Value>(in_weight) : 1;
    const Value message = (is_transposed ? at_target : at_values) * factor;
    const Value extreme = is_transposed ? at_values : at_target;
    return message == extreme || (std::isnan(message) && std::isnan(extreme));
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
