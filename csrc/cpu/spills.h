// A float32 sum that has grown large rounds most of each value away. So after each run, a few of
// its entries move such a sum aside. The more crowded a bin, the sooner that happens to it.
#pragma once

#include <cmath>
#include <unordered_map>

#include "cpu/decoded_run.h"

namespace torch_tileops::cpu {

class Spills {
 public:
  void take(const DecodedRun& run, int width, const float* values, float* cells) {
    for (; next_ < run.count; next_ += gap()) {
      const int entry = run.has_strays ? run.entries[next_] : next_;
      for (int i = 0; i < width; ++i) {
        float& cell = cells[int64_t{run.rows[next_]} * width + i];
        if (!(std::abs(cell) > kOutgrown * std::abs(values[entry * width + i]))) continue;
        sums_[&cell] += cell;
        cell = 0;
      }
    }
    next_ -= run.count;
  }

  void give_back() {
    for (const auto& [cell, sum] : sums_) *cell = static_cast<float>(sum + *cell);
    if (!sums_.empty()) sums_.clear();
  }

 private:
  static constexpr float kOutgrown = 256;

  // 1 to 512, irregularly, so that no pattern in the index escapes.
  int gap() { return static_cast<int>((state_ = state_ * 1664525U + 1013904223U) >> 23) + 1; }

  std::unordered_map<float*, double> sums_;
  uint32_t state_ = 0;
  int next_ = 0;
};

}  // namespace torch_tileops::cpu
