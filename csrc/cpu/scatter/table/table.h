// The `table` strategy, in which each thread reduces into a table of its own.
#pragma once

#include "cpu/primitives/runs.h"

namespace torch_tileops::cpu {

// Rows up to this wide have unrolled loops, and can have copies.
inline constexpr int kMaxNarrowWidth = 4;

// Consecutive entries go to different copies of a small table. Otherwise entries of one bin would
// each wait for the store of the one before.
inline constexpr int kCopies = 8;

// The cells that one table stands for.
struct Job {
  int64_t outer;
  Range columns;
  Range elements;  // Of each column's row.
  Range bins;
};

// A table is [column, local bin, copy, element]. One more bin than the window has takes the strays.
struct TableShape {
  Columns all;
  int64_t columns = 1;
  int64_t window_bins = 1;
  int64_t copies = 1;
  int64_t width = 1;
  int64_t jobs = 1;
  int splits = 1;  // Tables per job, each for a share of the walk.
  int workers = 1;

  TableShape(const Layout& layout, const Context& context);

  int64_t column_cells() const { return (window_bins + 1) * copies * width; }
  int64_t cells() const { return columns * column_cells(); }
  Job job(const Layout& layout, int64_t number) const;
  Point point(const Job& job, int64_t step, int64_t column) const {
    return {job.outer, step, (job.columns.begin + column) * all.width + job.elements.begin};
  }
  const char* name(const Layout& layout) const;
};

Outcome reduce_in_tables(const Scatter& call, Context& context);

}  // namespace torch_tileops::cpu
