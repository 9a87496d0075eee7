// The bins of a run's entries, as rows of a window. Planes that share a short index decode it once.
#pragma once

#include "cpu/decode.h"
#include "cpu/update.h"

namespace torch_tileops::cpu {

class DecodedRun {
 public:
  void read(const Layout& layout, Run run, Range window) {
    const int64_t offset = layout.offset(kIndex, run.first);
    if (layout.part_count == 1 && layout.length() == run.count && offset == offset_) return;
    offset_ = offset;
    const auto spare = static_cast<uint32_t>(window.size());
    const bool is_bad = decode_rows(layout, run, window, spare, rows);
    met_bad_index |= is_bad;
    has_strays = is_bad || window.size() < layout.bins.value();
    count = has_strays ? drop_strays(run.count, spare) : run.count;
    is_streaky = has_streaks(rows, count);
  }

  bool met_bad_index = false;
  bool has_strays = false;  // If so, `entries` lists those in the window.
  bool is_streaky = false;
  int count = 0;
  uint32_t rows[kMaxRun];
  std::uint16_t entries[kMaxRun];

 private:
  int drop_strays(int all, uint32_t spare) {
    int kept = 0;
    for (int entry = 0; entry < all; ++entry) {
      const uint32_t row = rows[kept] = rows[entry];
      entries[kept] = static_cast<std::uint16_t>(entry);
      kept += row != spare;
    }
    return kept;
  }

  int64_t offset_ = -1;
};

}  // namespace torch_tileops::cpu
