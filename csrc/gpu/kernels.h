// The steps that the GPU back end is made of, each in a file of its own so that they compile side
// by side.
#pragma once

#include "core/backend.h"
#include "gpu/atomics/atomics.h"
#include "gpu/dispatch/choice.h"

namespace torch_tileops::gpu {

// What a scatter's first step leaves for its last: `count` arrays of [outer, bin, inner] cells.
// With `first_tables`, window w of the bins has arrays of its own instead, numbered from
// first_tables[w] up to first_tables[w + 1], and `count` is about how many.
struct Partials {
  const void* cells = nullptr;  // Null if the target is finished already.
  int64_t count = 0;
  const std::int32_t* first_tables = nullptr;
  int window_shift = 0;
};

Partials reduce_in_strided_tables(const Scatter& call, const TableShape& shape, Context& context);
Partials reduce_in_packed_tables(const Scatter& call, const TableShape& shape, Context& context);
Partials count_in_tables(const Scatter& call, const TableShape& shape, Context& context);
Partials reduce_by_partition(const Scatter& call, const PartitionShape& shape, Context& context);
void finish(const Scatter& call, const Partials& partials, Context& context);
void reduce_by_vector_atomics(const Scatter& call, const VectorShape& shape, Context& context);
void reduce_in_global_memory(const Scatter& call, const GlobalShape& shape, Context& context);

// These take a layout by rows.
Numbers order_rows(const Layout& rows, Context& context);
Groups group_rows(const Layout& rows, bool is_sparse, bool reports, Context& context);
void group_into(const Groups& groups, const Layout& rows, bool reports, Context& context);
void check_plan(const PlanCheck& call, Context& context);
void expand_offsets(const OffsetExpansion& call, Context& context);

inline constexpr int kRowsInFlight = 8;
inline constexpr int kLongPack = 2 * kValuePack;

// The rows in group order, as the hot loop takes them. `numbers` is null if the call does not have
// that form, and then each row is located on its own.
struct RowList {
  const uint32_t* numbers = nullptr;  // Of a message, its source, or kLost.
  uint32_t limit = 0;
  uint32_t stride = 0;
  bool is_matrix = false;  // Dense rows and one part: a short group saves much on their addresses.
  const void* weights = nullptr;  // [place, head], as values, and kRowsInFlight places more
  uint32_t heads = 0;
};

void reduce_groups(Scatter call, Context& context);
void reduce_long_packed_rows(const Scatter& call, const RowList& list, Context& context);
void reduce_packed_rows(const Scatter& call, const RowList& list, Context& context);
void reduce_listed_rows(const Scatter& call, const RowList& list, Context& context);
void reduce_unlisted_rows(const Scatter& call, Context& context);

void dot_rows(const Dots& call, Context& context);
void normalize(const Normalize& call, Context& context);

void gather_entries(Gather call, GatherChoice choice, Context& context);
// The call counts in units.
void gather_by_windows(const Gather& call, int unit_bytes, int64_t window_bins, Context& context);
void check_entries(const Layout& layout, Context& context);

void update_in_batches(const Atomic& call, Combining combining, Context& context);
void update_in_tables(const Atomic& call, const WaveTables& shape, Context& context);
void update_sorted(const Atomic& call, Context& context);
void update_tiles(const TileAtomic& call, bool sorts, Context& context);
void gather_tiles(const TileGather& call, Context& context);

}  // namespace torch_tileops::gpu
