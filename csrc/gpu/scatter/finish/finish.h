// The last step of the strategies that leave partial results.
#pragma once

#include "core/backend.h"

namespace torch_tileops::gpu {

// What a strategy leaves to be merged: `count` arrays of [outer, bin, inner] cells. With
// `first_tables`, window w of the bins has arrays of its own instead, numbered from first_tables[w]
// up to first_tables[w + 1], and `count` is their average number.
struct Partials {
  const void* cells = nullptr;  // Null if the target is finished already.
  int64_t count = 0;
  const std::int32_t* first_tables = nullptr;
  int window_shift = 0;
};

void finish(const Scatter& call, const Partials& partials, Context& context);

}  // namespace torch_tileops::gpu
