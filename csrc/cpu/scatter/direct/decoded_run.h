// The bins of a run's entries, as rows of a window. Planes that share a short index decode it once.
#pragma once

#include "cpu/primitives/decode.h"
#include "cpu/primitives/streaks.h"

namespace torch_tileops::cpu {

class DecodedRun {
 public:
  TILEOPS_SHARED void read(const Layout& layout, Run run, Range window) {
    const int64_t offset = layout.offset(kIndex, run.first);
    if (layout.part_count == 1 && layout.length() == run.count && offset == offset_) return;
    offset_ = offset;
    const auto spare = static_cast<uint32_t>(window.size());
    const bool is_bad = decode_rows(layout, run, window, spare, rows);
    met_bad_index |= is_bad;
    const bool may_stray = is_bad || window.size() < layout.bins.value();
    count = may_stray ? drop_strays(rows, run.count, spare, entries) : run.count;
    has_strays = count < run.count;
    is_streaky = has_streaks(rows, count);
  }

  // A guess: its rows ascend closely enough for the hardware to fetch them ahead.
  bool seems_sorted() const {
    const uint32_t reach = 8 * static_cast<uint32_t>(count);
    return count > 0 && rows[count / 2] - rows[0] < reach &&
           rows[count - 1] - rows[count / 2] < reach;
  }

  bool met_bad_index = false;
  bool has_strays = false;  // If so, `entries` lists those in the window.
  bool is_streaky = false;
  int count = 0;
  uint32_t rows[kMaxRun];
  std::uint16_t entries[kMaxRun];

 private:
  int64_t offset_ = -1;
};

}  // namespace torch_tileops::cpu
