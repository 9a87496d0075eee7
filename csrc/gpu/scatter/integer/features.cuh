// Reads values that each go to a bin of many features, as in gradient boosting. Those are the first
// inner axis, along which the index is contiguous. A thread takes kFeaturesOfAThread of them, and
// converts each value only once.
#pragma once

#include "gpu/scatter/integer/integer.h"
#include "gpu/scatter/table/readers.cuh"

namespace torch_tileops::gpu {

// It numbers bins [bin, feature], and gives a negative one to the features of another thread.
class FeatureReader {
 public:
  static constexpr int kPack = 1, kFullDepth = 4;
  static constexpr bool kPrefetches = true;

  TILEOPS_DEVICE FeatureReader(const Scatter& call, Sum<float> /*reducer*/, Point start)
      : type_(call.values.type),
        values_(call.layout, kValues, call.values, start),
        index_(call.layout, kIndex, call.layout.parts[0].values, start) {
    const Layout& layout = call.layout;
    const auto left = static_cast<int>(layout.inner.size.value() - start.inner);
    const int features = tileops::div_ceil(left, columns_of_a_feature(layout));
    // The last thread of a row begins early, so that it reads nothing beyond.
    const int early = tileops::maximum(kFeatures - features, 0);
    index_.origin = settled(index_.origin - early * index_.width);
    values_.origin = settled(values_.origin);
    TILEOPS_UNROLL
    for (int i = 0; i < kFeatures; ++i) {
      const int feature = (i ^ swaps_) - early;
      numbers_[i] = feature >= 0 ? feature : 1U << 31;
    }
  }

  TILEOPS_DEVICE void prefetch(int step) const {
    values_.prefetch(step);
    index_.prefetch(step);
  }

  template <int kDepth, class Sink>
  TILEOPS_DEVICE void read(int step, int gap, Sink& table) const {
    uint32_t words[kDepth][1], indices[kDepth * kFeatures], bins[kDepth * kFeatures];
    const auto load_bins = [&](auto bits) {
      TILEOPS_UNROLL
      for (int row = 0; row < kDepth; ++row) {
        const auto* first = reinterpret_cast<const decltype(bits)*>(
            settled(index_.origin + int64_t{step + row * gap} * index_.step_bytes));
        TILEOPS_UNROLL
        for (int i = 0; i < kFeatures; ++i) indices[row * kFeatures + i] = first[i];
      }
    };
    values_.width == 2 ? values_.load<std::uint16_t>(step, gap, words)
                       : values_.load<uint32_t>(step, gap, words);
    index_.width == 1 ? load_bins(std::uint8_t{}) : load_bins(std::uint16_t{});
    float values[kDepth * kFeatures];
    with_float32_or_narrower(type_, [&](auto type) {
      using Bits = tileops::BitsOf<decltype(type)>;
      TILEOPS_UNROLL
      for (int row = 0; row < kDepth; ++row) {
        words[row][0] = bit_cast<uint32_t>(
            convert<float>(bit_cast<decltype(type)>(static_cast<Bits>(words[row][0]))));
      }
    });
    TILEOPS_UNROLL
    for (int i = 0; i < kDepth * kFeatures; ++i) {
      values[i] = bit_cast<float>(words[i / kFeatures][0]);
      bins[i] = (swaps_ ? indices[i ^ 1] : indices[i]) * kFeatures + numbers_[i % kFeatures];
    }
    table.add(bins, values);
  }

 private:
  static constexpr int kFeatures = kFeaturesOfAThread;

  DType type_;
  Strand<1> values_, index_;
  // Neighbouring rows take their features in another order, and so use different banks.
  bool swaps_ = tileops::lane_id() / 16 % 2 != 0;
  uint32_t numbers_[kFeatures];
};

}  // namespace torch_tileops::gpu
