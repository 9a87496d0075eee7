// Float64 sums for the crowded rows of a float32 target.
#pragma once

#include <unordered_map>
#include <vector>

#include "cpu/scatter/in_place/dealer.h"

namespace torch_tileops::cpu {

class SideSums {
 public:
  explicit SideSums(int64_t width) : width_(width) {}

  double* of(float* row) {
    const auto address = static_cast<uint32_t>(reinterpret_cast<std::uintptr_t>(row));
    Recent& recent = recent_[hash_of(address) >> (32 - kRecentBits)];
    if (recent.row != row) recent = {row, find(row)};
    return recent.sums;
  }

  bool are_empty() const { return sums_.empty(); }

  void absorb(const SideSums& other) {
    for (const auto& [row, sums] : other.sums_) {
      double* totals = find(row);
      for (int64_t i = 0; i < width_; ++i) totals[i] += sums[i];
    }
  }

  void add_to_their_rows() const {
    for (const auto& [row, sums] : sums_) {
      for (int64_t i = 0; i < width_; ++i) row[i] = static_cast<float>(row[i] + sums[i]);
    }
  }

 private:
  static constexpr int kRecentBits = 8;

  struct Recent {
    float* row;
    double* sums;
  };

  TILEOPS_SHARED double* find(float* row) {
    return sums_.try_emplace(row, width_, -0.0).first->second.data();
  }

  int64_t width_;
  std::unordered_map<float*, std::vector<double>> sums_;
  Recent recent_[1 << kRecentBits] = {};  // spares most searches of the map
};

}  // namespace torch_tileops::cpu
