// An exact sum in two float64, and how it is rounded once to any float type.
#pragma once

#include <tileops/vendor/scalar.h>

#include <cmath>
#include <limits>

#include "core/calls.h"

namespace torch_tileops {

// Its value is high + low, without rounding. That holds most sums of real data.
struct ShortSum {
  double high, low;

  // a + b rounded, and what that left out.
  TILEOPS_HOST_DEVICE static ShortSum of(double a, double b) {
    using tileops::vendor::add_unfused;
    const double sum = add_unfused(a, b), of_b = sum - a;
    return {sum, (a - (sum - of_b)) + add_unfused(b, -of_b)};
  }

  // Changes nothing and returns false if the new sum would not fit, or not be finite.
  // `kIsRarelyLow` spares most of the work where `high` alone is enough, at the cost of a branch.
  template <bool kIsRarelyLow = false>
  TILEOPS_HOST_DEVICE bool try_add(double value) {
    const ShortSum upper = of(high, value);
    if (kIsRarelyLow && upper.low == 0) {
      high = upper.high;
      return true;
    }
    const double lower = low + upper.low;
    const bool keeps_low = lower - upper.low == low, keeps_rest = lower - low == upper.low;
    const bool fits = keeps_low & keeps_rest;
    high = fits ? upper.high : high;
    low = fits ? lower : low;
    return fits;
  }
};

// The result of a bin, from the true sum of its terms. For Reduce::kSub, `input` must have been
// subtracted from that sum. Every NaN has the same bits, whatever the device would make of it.
class ExactResult {
 public:
  TILEOPS_HOST_DEVICE ExactResult(ShortSum sum, Reduce reduce, int64_t terms)
      : sum_(ShortSum::of(sum.high, sum.low)) {
    if (reduce == Reduce::kMean && terms > 0) sum_ = {sum_.high / static_cast<double>(terms), 0};
    if (reduce == Reduce::kSub) sum_ = {0 - sum_.high, -sum_.low};
  }

  // For a narrow `type`, a float32 that rounds to the result.
  TILEOPS_HOST_DEVICE float as_float(DType type) const {
    const double wide = to_odd(sum_.high, sum_.low);
    const auto nearest = static_cast<float>(wide);
    return canonical(type == DType::kFloat32 ? nearest : to_odd(nearest, wide - nearest));
  }

  TILEOPS_HOST_DEVICE void store(const Buffer& target, int64_t offset) const {
    if (target.type == DType::kFloat64) {
      target.as<double>()[offset] = canonical(sum_.high);
      return;
    }
    with_float32_or_narrower(target.type, [&](auto element) {
      TypedBuffer<decltype(element)>{target.as<decltype(element)>()}.store(offset,
                                                                           as_float(target.type));
    });
  }

 private:
  template <class Float>
  TILEOPS_HOST_DEVICE static Float canonical(Float value) {
    return std::isnan(value) ? std::numeric_limits<Float>::quiet_NaN() : value;
  }

  // Of the two numbers around nearest + rest, the one whose last bit is set. Rounding that to a
  // narrower type gives what rounding the true value would.
  template <class Float>
  TILEOPS_HOST_DEVICE static Float to_odd(Float nearest, double rest) {
    using Bits = tileops::BitsOf<Float>;
    const auto bits = bit_cast<Bits>(nearest);
    // NOLINTNEXTLINE(misc-redundant-expression): it is NaN for an infinity.
    const bool is_rounded = rest != 0, is_finite = nearest - nearest == 0;
    const Bits was_rounded_outwards =
        (bits >> (8 * sizeof(Bits) - 1)) ^ static_cast<Bits>(bit_cast<uint64_t>(rest) >> 63);
    return bit_cast<Float>((is_rounded & is_finite) ? (bits - was_rounded_outwards) | 1 : bits);
  }

  ShortSum sum_;
};

}  // namespace torch_tileops
