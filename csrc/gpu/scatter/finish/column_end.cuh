// The last step of a scatter, for kernels that number their cells [outer, bin, inner].
#pragma once

#include "core/finish.h"

namespace torch_tileops::gpu {

// Where one column's bin 0 lies in the target and in the counts.
class ColumnEnd {
 public:
  TILEOPS_DEVICE ColumnEnd(const Scatter& call, Point column)
      : call_(call),
        target_(call.layout.column_offset(kTarget, column)),
        counts_(call.counts != nullptr ? call.layout.column_offset(kCounts, column) : 0) {}

  template <class Wide>
  TILEOPS_DEVICE void finish(const Wide& wide, typename Wide::Cell total, int64_t bin) const {
    Ending(call_).apply(wide, total, call_.target, target_ + call_.layout.target_offset(bin),
                        counts_ + bin * call_.count_stride);
  }

 private:
  const Scatter& call_;
  int64_t target_, counts_;
};

// `is_flat` stands for Layout::has_flat_target(), which saves the divisions.
template <class Wide>
TILEOPS_DEVICE void finish_cell(const Scatter& call, const Wide& wide, typename Wide::Cell total,
                                int64_t cell, bool is_flat) {
  if (is_flat && call.counts == nullptr)
    return Ending(call).apply(wide, total, call.target, cell, 0);
  const auto row = call.layout.inner.size.divide(cell);
  const auto [outer, bin] = call.layout.bins.divide(row.quotient);
  ColumnEnd(call, {outer, 0, row.remainder}).finish(wide, total, bin);
}

}  // namespace torch_tileops::gpu
