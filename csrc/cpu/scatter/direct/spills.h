// Counts what the float32 cells of a few planes receive, and moves their sums to float64 before
// that is too much; see core/accuracy.h.
#pragma once

#include <algorithm>
#include <unordered_map>
#include <utility>
#include <vector>

#include "core/accuracy.h"
#include "core/range.h"
#include "cpu/primitives/simd.h"

namespace torch_tileops::cpu {

class Spills {
 public:
  // A plane has `bins` times `width` cells, and planes lie `pitch` cells apart.
  Spills(int64_t bins, int width, int64_t pitch) : bins_(bins), width_(width), pitch_(pitch) {
    // Neighbouring bins share a counter, if that keeps the counters in the cache.
    while (bins >> shift_ > kMaxCounts && int64_t{width} << shift_ < kMaxCellsPerCount) ++shift_;
  }

  TILEOPS_SHARED void begin(float* cells, int planes) {
    cells_ = cells;
    planes_ = planes;
    counts_.assign((bins_ >> shift_) + 1, 0);
  }

  // Calls add(range) for ranges that cover the `count` entries, and spills between them. Without
  // begin(), nothing is counted.
  template <class Add>
  void add_counted(const uint32_t* local_bins, int count, Add add) {
    std::uint8_t* counts = counts_.data();
    const int shift = shift_;
    const bool has_room =
        cells_ == nullptr || (!std::exchange(has_spilled_, false) && count_all(local_bins, count));
    for (int begin = 0, end = 0; begin < count; begin = end) {
      bool is_full = false;
      if (has_room) end = count;
      for (; end < count && !is_full; ++end)
        is_full = ++counts[local_bins[end] >> shift] == kMaxFloatAdditions;
      add(RangeOf<int>{begin, end});
      if (is_full) spill(local_bins[end - 1] >> shift);
    }
  }

  TILEOPS_SHARED void give_back() {
    for (auto& [counter, sums] : sums_) {
      for_each_cell(counter, sums,
                    [](float& cell, double sum) { cell = static_cast<float>(sum + cell); });
    }
    if (!sums_.empty()) sums_.clear();
  }

 private:
  static constexpr int64_t kMaxCounts = 1 << 16;
  static constexpr int64_t kMaxCellsPerCount = 16;

  // Counts all entries in a loop with no exit, or none if that would fill a counter.
  TILEOPS_SHARED bool count_all(const uint32_t* local_bins, int count) {
    static_assert((kMaxFloatAdditions & (kMaxFloatAdditions - 1)) == 0);
    std::uint8_t* counts = counts_.data();
    const int shift = shift_;
    unsigned bits = 0;
#pragma GCC unroll 8
    for (int i = 0; i < count; ++i) bits |= ++counts[local_bins[i] >> shift];
    if (bits < kMaxFloatAdditions) return true;
    for (int i = 0; i < count; ++i) --counts[local_bins[i] >> shift];
    return false;
  }

  TILEOPS_SHARED void spill(uint32_t counter) {
    has_spilled_ = true;
    counts_[counter] = 0;
    for_each_cell(counter, sums_[counter], [](float& cell, double& sum) {
      sum += cell;
      cell = 0;
    });
  }

  template <class Visit>
  void for_each_cell(uint32_t counter, std::vector<double>& sums, Visit visit) const {
    const Range cells = piece(bins_ * width_, int64_t{width_} << shift_, counter);
    sums.resize(planes_ * cells.size());
    for (int plane = 0; plane < planes_; ++plane) {
      for (int64_t i = 0; i < cells.size(); ++i)
        visit(cells_[plane * pitch_ + cells.begin + i], sums[plane * cells.size() + i]);
    }
  }

  int64_t bins_;
  int width_;
  int64_t pitch_;
  int shift_ = 0;
  float* cells_ = nullptr;
  int planes_ = 0;
  bool has_spilled_ = false;  // in the last run, so the next is likely to as well
  std::vector<std::uint8_t> counts_;
  std::unordered_map<uint32_t, std::vector<double>> sums_;
};

}  // namespace torch_tileops::cpu
