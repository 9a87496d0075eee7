// Division by a size that the host knows before the launch.
#pragma once

#include <tileops/arithmetic.h>

#include <cstdint>

namespace tileops {

// A GPU needs about a hundred instructions for a 64-bit division; this needs one mul_hi.
// The method is Granlund and Montgomery's.
class Divisor {
 public:
  struct Result {
    std::int64_t quotient;
    std::int64_t remainder;
  };

  Divisor() = default;

  // Zero may be held, though not divided by.
  explicit Divisor(std::int64_t value) : value_(value) {
    if (value <= 1) return;
    const auto divisor = static_cast<std::uint64_t>(value);
    shift_ = 64 - __builtin_clzll(divisor - 1);
    const __uint128_t excess = (std::uint64_t{1} << shift_) - divisor;
    magic_ = static_cast<std::uint64_t>((excess << 64) / divisor) + 1;
  }

  TILEOPS_HOST_DEVICE std::int64_t value() const { return value_; }

  // `dividend` must not be negative.
  TILEOPS_HOST_DEVICE Result divide(std::int64_t dividend) const {
    const auto n = static_cast<std::uint64_t>(dividend);
    const auto quotient = static_cast<std::int64_t>((mul_hi(n, magic_) + n) >> shift_);
    return {quotient, dividend - quotient * value_};
  }

 private:
  std::int64_t value_ = 1;
  std::uint64_t magic_ = 0;
  int shift_ = 0;
};

}  // namespace tileops
