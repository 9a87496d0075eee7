// The local bins of a run's entries. Planes that share a short index decode it only once.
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
    const bool is_bad = decode_local_bins(layout, run, window, spare, local_bins);
    met_bad_index |= is_bad;
    const bool may_stray = is_bad || window.size() < layout.bins.value();
    count = may_stray ? drop_strays(local_bins, run.count, spare, entries) : run.count;
    has_strays = count < run.count;
    is_streaky = has_streaks(local_bins, count);
  }

  // Guesses whether the bins ascend closely enough for the hardware to prefetch their cells.
  bool seems_sorted() const {
    const uint32_t reach = 8 * static_cast<uint32_t>(count);
    return count > 0 && local_bins[count / 2] - local_bins[0] < reach &&
           local_bins[count - 1] - local_bins[count / 2] < reach;
  }

  bool met_bad_index = false;
  bool has_strays = false;  // If so, `entries` lists those in the window.
  bool is_streaky = false;
  int count = 0;
  uint32_t local_bins[kMaxRun];
  std::uint16_t entries[kMaxRun];

 private:
  int64_t offset_ = -1;
};

}  // namespace torch_tileops::cpu
