// The two 16-bit floats, as storage only, for host and device. Both round to nearest, ties to even.
#pragma once

#include <tileops/vendor/scalar.h>

#include <cstdint>

namespace tileops {

struct BFloat16 {
  std::uint16_t bits;

  BFloat16() = default;

  TILEOPS_HOST_DEVICE explicit BFloat16(float value) {
    const auto word = bit_cast<std::uint32_t>(value);
    const std::uint32_t rounded = word + 0x7fff + (word >> 16 & 1);
    bits = value != value ? 0x7fc0 : static_cast<std::uint16_t>(rounded >> 16);
  }

  TILEOPS_HOST_DEVICE explicit operator float() const {
    return bit_cast<float>(std::uint32_t{bits} << 16);
  }
};

struct Float16 {
  std::uint16_t bits;

  Float16() = default;

  TILEOPS_HOST_DEVICE explicit Float16(float value) {
    const auto word = bit_cast<std::uint32_t>(value);
    const auto magnitude = bit_cast<float>(word & 0x7fffffff);
    std::uint32_t result = 0;
    if (magnitude < kSmallestNormal) {
      // Next to 0.5 a float's last place is 2^-24, the step between subnormals.
      result = bit_cast<std::uint32_t>(magnitude + 0.5F) - bit_cast<std::uint32_t>(0.5F);
    } else if (magnitude < 65536.0F) {
      result = (bit_cast<std::uint32_t>(magnitude) - kBiasGap + 0xfff + (word >> 13 & 1)) >> 13;
    } else {
      result = value != value ? kInfinity | 0x200 : kInfinity;
    }
    bits = static_cast<std::uint16_t>(result | (word >> 16 & 0x8000));
  }

  TILEOPS_HOST_DEVICE explicit operator float() const { return vendor::float16_to_float(bits); }

 private:
  static constexpr std::uint32_t kBiasGap = (127 - 15) << 23;
  static constexpr std::uint32_t kInfinity = 0x7c00;
  static constexpr float kSmallestNormal = 0x1p-14F;
};

}  // namespace tileops
