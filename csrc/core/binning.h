// From values to the bins of a histogram, exactly as NumPy puts their float64 forms.
#pragma once

#include <cmath>

#include "core/layout.h"
#include "core/range.h"

namespace torch_tileops {

struct BinAxis {
  const double* edges;  // All of them, or for equal bins only the lowest and the highest.
  int64_t bins;
  bool is_even;
  // Puts a float32 that is near an edge where torch.histc does. It needs Binner::can_guess().
  bool rounds_as_histc = false;

  TILEOPS_HOST_DEVICE int64_t gaps() const { return is_even ? 1 : bins; }

  // Checks the edge after `gap` against the one before.
  TILEOPS_HOST_DEVICE bool check(int64_t gap, int part, BadIndex& fault) const {
    fault = {0, gap + 1, 0, part, is_even ? Culprit::kRange : Culprit::kEdges};
    return edges[gap] < edges[gap + 1] &&
           (!is_even || (std::isfinite(edges[0]) && std::isfinite(edges[1])));
  }
};

// With bad edges, it still names only bins that exist.
class Binner {
 public:
  TILEOPS_HOST_DEVICE explicit Binner(const BinAxis& axis)
      : axis_(axis), low_(axis.edges[0]), high_(axis.edges[axis.gaps()]) {
    const auto bins = static_cast<double>(axis.bins);
    scale_ = std::isfinite(high_ - low_) ? 1 : 2;
    step_ = (high_ / scale_ - low_ / scale_) / bins;
    // How far, in bins, float32 arithmetic may misplace a value.
    const double reach = std::fmax(std::abs(low_), std::abs(high_));
    const double error = (axis.rounds_as_histc ? 0x1p-20 : 0x1p-21) * (reach / step_ + bins);
    const bool fits_floats = step_ > 0x1p-100 && reach < 0x1p100;
    certainty_ = axis.is_even && fits_floats && error < 0.25 ? static_cast<float>(0.5 - error) : 0;
    low32_ = static_cast<float>(certainty_ > 0 ? low_ : 0);
    bins_per_unit_ = static_cast<float>(certainty_ > 0 ? 1 / step_ : 0);
    beyond_ = static_cast<float>(bins + 0.5);
  }

  // If so, guess() and settle() find a bin. If not, search() does.
  TILEOPS_HOST_DEVICE bool can_guess() const { return certainty_ > 0; }

  struct Guess {
    int bin;  // From -1 to the number of bins.
    int nearest_edge;
    bool is_certain;
  };

  TILEOPS_HOST_DEVICE Guess guess(float value) const {
    float place = (value - low32_) * bins_per_unit_;
    place = place > -0.5F ? place : -0.5F;  // NaN too
    place = (place < beyond_ ? place : beyond_) - 0.5F;
    // Adding 1.5 * 2^23 rounds it, and leaves it in the low bits.
    constexpr float kRounder = 0x1.8p23F;
    const float shifted = place + kRounder, from_middle = place - (shifted - kRounder);
    const int bin = bit_cast<int>(shifted) - bit_cast<int>(kRounder);
    return {bin, bin + (from_middle > 0), std::abs(from_middle) < certainty_};
  }

  // The bin of a value whose guess is not certain. It may lie outside.
  TILEOPS_HOST_DEVICE int settle(double value, int edge) const {
    if (axis_.rounds_as_histc) {
      if (!(value >= low_ && value <= high_)) return -1;
      const auto bins = static_cast<float>(axis_.bins);
      const float place =
          (static_cast<float>(value) - low32_) * bins / (static_cast<float>(high_) - low32_);
      return static_cast<int>(place < bins ? place : bins - 1);
    }
    const bool is_below = edge == static_cast<int>(axis_.bins)
                              ? value <= high_
                              : value < even_edge(static_cast<double>(edge));
    return edge - is_below;
  }

  // The bins of a tile of values, or of one. Those outside get kNoBin.
  template <class Values>
  TILEOPS_HOST_DEVICE auto search(const Values& values) const {
    const auto inner_edges = count_below(InnerEdges{*this}, axis_.bins - 1, values);
    const auto checked = [&](double value, int64_t bin) {
      return value >= low_ && value <= high_ ? bin : kNoBin;
    };
    return tileops::map(checked, values, inner_edges);
  }

 private:
  // Each counts as below the values that it does not exceed.
  struct InnerEdges {
    const Binner& binner;

    struct Edge {
      double at;
      TILEOPS_HOST_DEVICE bool operator<(double value) const { return at <= value; }
    };
    TILEOPS_HOST_DEVICE Edge operator[](int64_t number) const {
      return {binner.axis_.is_even ? binner.even_edge(static_cast<double>(number + 1))
                                   : binner.axis_.edges[number + 1]};
    }
  };

  // NumPy rounds the product before it adds, which a GPU's compiler would not.
  TILEOPS_HOST_DEVICE double even_edge(double number) const {
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
    const double distance = std::fma(number, step_, 0.0);
#else
    const double distance = number * step_;
#endif
    return scale_ == 1 ? distance + low_ : (distance + low_ / 2) * 2;
  }

  BinAxis axis_;
  double low_, high_;
  double scale_, step_;  // A range that is wider than the largest float64 is halved.
  float low32_, bins_per_unit_, beyond_;
  float certainty_;  // A guess holds if it is nearer than this to the middle of its bin.
};

// With more bins, a histogram is a scatter by the bins of one chunk of its values at a time.
inline constexpr int64_t kMaxCountedBins = 8192;

// The layout has only walk axes, and its parts are the values of each axis.
struct Binning {
  BinAxis axes[kMaxParts];
  Range steps;
  // It has one of these: the counts of all bins, or each step's bin or -1, from the first step on.
  int64_t* counts = nullptr;
  Buffer bins;
  Layout layout;
};

// Turns the lowest and highest finite value into a range that is not empty, as NumPy does.
TILEOPS_HOST_DEVICE void write_range(double low, double high, double* range) {
  const double room = low == high ? std::fmax(0.5, std::abs(low) * 0x1p-52) : 0;
  range[0] = low <= high ? low - room : 0;
  range[1] = low <= high ? high + room : 1;
}

}  // namespace torch_tileops
