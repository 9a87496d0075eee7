// Goes through a job's entries, and reads their index. It knows no reducer, so all share its code.
#pragma once

#include <functional>

#include "cpu/primitives/lookahead.h"
#include "cpu/primitives/row_io.h"
#include "cpu/scatter/table/table.h"

namespace torch_tileops::cpu {

// A run of one column, as the inner loops take it.
struct ReadRun {
  int64_t first_cell;  // of its column in the table
  int64_t first_step;
  ValueRows values;
  // If rows are scalars and all indices are in range, this is the index itself. Otherwise it is
  // decoded, to 4 bytes.
  const void* local_bins;
  int index_width;
  bool is_streaky;     // Only for rows up to kMaxNarrowWidth.
  Lookahead next;      // Only for those, unless streaky.
  bool fetches_cells;  // Whether the table is too large for the cache.
};

class RunReader {
 public:
  RunReader(const Scatter& call, const TableShape& shape)
      : call_(call), layout_(call.layout), shape_(shape) {}

  bool met_bad_index() const { return met_bad_index_; }
  void for_each_run(const Job& job, Range steps, const std::function<void(const ReadRun&)>& visit);

 private:
  void read_index(const Job& job, Run run, ReadRun& read);

  const Scatter& call_;
  const Layout& layout_;
  const TableShape& shape_;
  bool met_bad_index_ = false;
  uint32_t local_bins_[kMaxRun];
};

}  // namespace torch_tileops::cpu
