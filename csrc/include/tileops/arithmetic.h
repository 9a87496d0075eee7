// Integer arithmetic that C++ lacks. No result overflows at the ends of a type.
#pragma once

#include <tileops/vendor/scalar.h>

#include <cstdint>
#include <type_traits>

namespace tileops {

// std::min and std::max are host functions under nvcc.
template <class T>
TILEOPS_HOST_DEVICE constexpr T minimum(T a, T b) {
  return b < a ? b : a;
}

template <class T>
TILEOPS_HOST_DEVICE constexpr T maximum(T a, T b) {
  return a < b ? b : a;
}

template <class T>
TILEOPS_HOST_DEVICE constexpr T div_floor(T a, T b) {
  const bool rounded_up = a % b != 0 && (a > 0) != (b > 0);
  return static_cast<T>(a / b - rounded_up);
}

template <class T>
TILEOPS_HOST_DEVICE constexpr T div_ceil(T a, T b) {
  const bool rounded_down = a % b != 0 && (a > 0) == (b > 0);
  return static_cast<T>(a / b + rounded_down);
}

// The upper half of the full product.
TILEOPS_HOST_DEVICE std::uint64_t mul_hi(std::uint64_t a, std::uint64_t b) {
  return vendor::mul_hi(a, b);
}

}  // namespace tileops
