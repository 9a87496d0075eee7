// The steps that the GPU back end is made of, each in a file of its own so that they compile side
// by side.
#pragma once

#include "core/backend.h"
#include "gpu/strategy.h"

namespace torch_tileops::gpu {

// What a scatter's first step leaves for its last: `count` arrays of [outer, bin, inner] cells.
struct Partials {
  const void* cells;
  int64_t count;
  bool are_wide;  // Whether the cells are those of the reducer's Wide twin.
};

Partials reduce_in_strided_tables(const Scatter& call, const TableShape& shape, Context& context);
Partials reduce_in_packed_tables(const Scatter& call, const TableShape& shape, Context& context);
Partials count_in_tables(const Scatter& call, const TableShape& shape, Context& context);
Partials reduce_in_global_memory(const Scatter& call, Context& context);
void finish(const Scatter& call, const Partials& partials, Context& context);

void gather_entries(const Gather& call, Context& context);
void check_entries(const Layout& layout, Context& context);

}  // namespace torch_tileops::gpu
