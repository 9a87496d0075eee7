// Memory that the next run will read. Decoding reads it in bursts, and would only wait for it, so a
// slow loop of this run prefetches it.
#pragma once

#include "cpu/primitives/runs.h"

namespace torch_tileops::cpu {

// Two streams: the index's first part, and the values or else the index's last part.
struct Lookahead {
  const char* start[2] = {};
  std::ptrdiff_t entry_bytes[2] = {};

  Lookahead() = default;
  Lookahead(const Scatter& call, Point next) {
    const Layout& layout = call.layout;
    const auto follow = [&](int stream, int operand, const Buffer& buffer) {
      const int width = width_of(buffer.type);
      start[stream] = buffer.as<const char>() + layout.offset(operand, next) * width;
      entry_bytes[stream] = layout.step_axis().stride[operand] * width;
    };
    const int last = layout.part_count - 1;
    follow(0, kIndex, layout.parts[0].values);
    call.values.data != nullptr ? follow(1, kValues, call.values)
                                : follow(1, kIndex + last, layout.parts[last].values);
  }

  void fetch(std::ptrdiff_t entry) const {
    __builtin_prefetch(start[0] + entry * entry_bytes[0]);
    __builtin_prefetch(start[1] + entry * entry_bytes[1]);
  }
};

}  // namespace torch_tileops::cpu
