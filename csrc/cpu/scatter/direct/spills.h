// Counts what the float32 cells of a few planes receive, and moves their sums to float64 before
// that is too much; see core/accuracy.h.
#pragma once

#include <algorithm>
#include <unordered_map>
#include <vector>

#include "core/accuracy.h"
#include "core/range.h"
#include "cpu/primitives/simd.h"

namespace torch_tileops::cpu {

class Spills {
 public:
  // A plane has `rows` of `width` cells, and planes lie `pitch` cells apart.
  Spills(int64_t rows, int width, int64_t pitch) : rows_(rows), width_(width), pitch_(pitch) {
    // Neighbouring rows share a count, if that keeps the counts in the cache.
    while (rows >> shift_ > kMaxCounts && int64_t{width} << shift_ < kMaxCellsPerCount) ++shift_;
  }

  TILEOPS_SHARED void begin(float* cells, int planes) {
    cells_ = cells;
    planes_ = planes;
    counts_.assign((rows_ >> shift_) + 1, 0);
  }

  // Calls add(places) for ranges that cover those of `rows`, and spills between them. Without
  // begin(), nothing is counted.
  template <class Add>
  void add_counted(const uint32_t* rows, int count, Add add) {
    std::uint8_t* counts = counts_.data();
    const int shift = shift_;
    for (int begin = 0, end = 0; begin < count; begin = end) {
      bool is_full = false;
      if (cells_ == nullptr) end = count;
      for (; end < count && !is_full; ++end)
        is_full = ++counts[rows[end] >> shift] == kMaxFloatAdditions;
      add(RangeOf<int>{begin, end});
      if (is_full) spill(rows[end - 1] >> shift);
    }
  }

  TILEOPS_SHARED void give_back() {
    for (auto& [group, sums] : sums_) {
      for_each_cell(group, sums,
                    [](float& cell, double sum) { cell = static_cast<float>(sum + cell); });
    }
    if (!sums_.empty()) sums_.clear();
  }

 private:
  static constexpr int64_t kMaxCounts = 1 << 16;
  static constexpr int64_t kMaxCellsPerCount = 16;

  TILEOPS_SHARED void spill(uint32_t group) {
    counts_[group] = 0;
    for_each_cell(group, sums_[group], [](float& cell, double& sum) {
      sum += cell;
      cell = 0;
    });
  }

  template <class Visit>
  void for_each_cell(uint32_t group, std::vector<double>& sums, Visit visit) const {
    const Range cells = piece(rows_ * width_, int64_t{width_} << shift_, group);
    sums.resize(planes_ * cells.size());
    for (int plane = 0; plane < planes_; ++plane) {
      for (int64_t i = 0; i < cells.size(); ++i)
        visit(cells_[plane * pitch_ + cells.begin + i], sums[plane * cells.size() + i]);
    }
  }

  int64_t rows_;
  int width_;
  int64_t pitch_;
  int shift_ = 0;
  float* cells_ = nullptr;
  int planes_ = 0;
  std::vector<std::uint8_t> counts_;
  std::unordered_map<uint32_t, std::vector<double>> sums_;
};

}  // namespace torch_tileops::cpu
