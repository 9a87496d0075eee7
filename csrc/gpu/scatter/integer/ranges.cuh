// Which values a table has cells for. A cell takes the terms of one range of 32 positions.
#pragma once

#include <tileops/tileops.h>

#include "core/exact/limbs.h"

namespace torch_tileops::gpu {

// Of the terms in a block's sample.
struct SampledTerms {
  uint32_t count, sum_of_positions, highest, complement_of_lowest;

  // The whole block calls this, each thread with one of its values or 0. `all` is shared memory.
  template <class Value>
  TILEOPS_DEVICE static SampledTerms of_block(Value sample, SampledTerms* all) {
    using namespace tileops;
    const auto of_value = [](Value value) {
      const auto terms = terms_of(value);
      const uint32_t lowest = terms[0].position, highest = terms[terms.kSize - 1].position;
      return SampledTerms{1, (lowest + highest) / 2, highest, ~lowest};
    };
    const SampledTerms of_wave = wave_reduce(
        sample != 0 && std::isfinite(sample) ? of_value(sample) : SampledTerms{},
        [](SampledTerms a, SampledTerms b) {
          return SampledTerms{a.count + b.count, a.sum_of_positions + b.sum_of_positions,
                              maximum(a.highest, b.highest),
                              maximum(a.complement_of_lowest, b.complement_of_lowest)};
        });
    if (thread_idx_x() == 0) *all = {};
    sync_block();
    if (lane_id() == 0) {
      constexpr MemoryOrder kRelaxed = MemoryOrder::kRelaxed;
      constexpr MemoryScope kBlock = MemoryScope::kBlock;
      atomic_add(&all->count, of_wave.count, kRelaxed, kBlock);
      atomic_add(&all->sum_of_positions, of_wave.sum_of_positions, kRelaxed, kBlock);
      atomic_max(&all->highest, of_wave.highest, kRelaxed, kBlock);
      atomic_max(&all->complement_of_lowest, of_wave.complement_of_lowest, kRelaxed, kBlock);
    }
    sync_block();
    const SampledTerms found = *all;
    return wave_read_first_lane(found.count > 0 ? found : of_value(1));
  }
};

// A term, as a cell takes it.
struct RangedTerm {
  bool is_zero, has_range;
  uint32_t range;
  int64_t amount;
};

template <class Value>
class Ranges {
 public:
  Ranges() = default;

  // As many consecutive ones as the sample needs, up to `most`.
  TILEOPS_DEVICE Ranges(SampledTerms sampled, int most) {
    using namespace tileops;
    constexpr int kMargin = 8;  // for the values that the sample has missed
    constexpr int kEnd = FixedPoint<Value>::kFinitePositions;
    const int above = static_cast<int>(sampled.highest) + 1;
    const int span = above - static_cast<int>(~sampled.complement_of_lowest);
    const int positions = minimum(div_ceil(span + kMargin, kLimbStep), most) * kLimbStep;
    // Small values are commoner than large ones. If not all fit, the mean tells the bulk from a
    // few outliers.
    const int mean = static_cast<int>(sampled.sum_of_positions / sampled.count);
    const int top =
        span <= positions ? above + (positions - span) / 3 : minimum(above, mean + positions / 2);
    lowest_ = maximum(minimum(top, kEnd) - positions, 0);
    positions_ = minimum<uint32_t>(positions, kEnd - lowest_);
  }

  TILEOPS_DEVICE uint32_t count() const { return (positions_ + kLimbStep - 1) >> kLimbShift; }
  TILEOPS_DEVICE int position_of(uint32_t range) const {
    return static_cast<int>(lowest_ + range * kLimbStep);
  }

  // This has half the instructions that terms_of() would take, but no range for subnormal numbers.
  // It sets the exponent so that the float is the amount, and converts that.
  TILEOPS_DEVICE RangedTerm find(float value, int /*term*/) const {
    const uint32_t bits = bit_cast<uint32_t>(value) - ((lowest_ + 1) << 23),
                   unsigned_bits = 2 * bits;
    const float scaled = bit_cast<float>((bits & 0x8fffffff) | 128 << 23) * 0x1p22F;
    return {value == 0, unsigned_bits < positions_ << 24, unsigned_bits >> (24 + kLimbShift),
            static_cast<int64_t>(scaled)};
  }

  TILEOPS_DEVICE RangedTerm find(double value, int term) const {
    const auto terms = terms_of(value);
    const Term own = term == 0 ? terms[0] : terms[1];
    const uint32_t position = own.position - lowest_;
    return {own.significand == 0, position < positions_, position >> kLimbShift,
            shifted_left(own.significand, static_cast<int>(position % kLimbStep))};
  }

 private:
  uint32_t lowest_ = 0, positions_ = 0;
};

}  // namespace torch_tileops::gpu
