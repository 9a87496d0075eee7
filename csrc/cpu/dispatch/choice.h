// The choice of a scatter's strategy, and how threads divide its work.
#pragma once

#include "cpu/primitives/runs.h"

namespace torch_tileops::cpu {

// Rows up to this wide have unrolled loops, and can have copies.
inline constexpr int kMaxNarrowWidth = 4;

// A table of more cells leaves the L2 cache.
inline constexpr int64_t kCachedTableCells = int64_t{1} << 16;

// Strategy::kGlobal stands for cells in the target itself.
Strategy choose(const Scatter& call, const Context& context);

// Whether a grouping lists only the bins that entries reach. A new target needs them all.
inline bool groups_sparsely(const Scatter& call) {
  return call.initial != Initial::kNothing && call.reaches_few_bins();
}

inline constexpr int kPlanesAtOnce = 4;

// Teams of threads share out the planes, which are the outer slices, and a team's threads the bins.
struct DirectShape {
  int width;
  int64_t row_stride;  // of the values
  int teams;
  int windows;
  int64_t together;  // Planes that go through their one index at once.

  DirectShape(const Layout& layout, const Context& context);
};

// The cells that one table stands for.
struct Job {
  int64_t outer;
  Range columns;
  Range elements;  // Of each column's row.
  Range bins;
};

// A table is [column, row, copy, element]. Its last row takes the entries that have no bin in it.
struct TableShape {
  Columns all;
  int64_t columns = 1;
  int64_t rows = 1;
  int64_t copies = 1;
  int64_t width = 1;
  int64_t jobs = 1;
  int splits = 1;  // Tables per job, each for a share of the walk.
  int workers = 1;

  TableShape(const Layout& layout, const Context& context);

  int64_t column_cells() const { return (rows + 1) * copies * width; }
  int64_t cells() const { return columns * column_cells(); }
  Job job(const Layout& layout, int64_t number) const;
  Point point(const Job& job, int64_t step, int64_t column) const {
    return {job.outer, step, (job.columns.begin + column) * all.width + job.elements.begin};
  }
  const char* name(const Layout& layout) const;
};

}  // namespace torch_tileops::cpu
