// Scalar arithmetic that C++ lacks or leaves undefined. Nothing here overflows at the ends of a
// type: the one quotient that does not fit, lowest / -1, wraps. A divisor must not be 0.
#pragma once

#include <tileops/vendor/scalar.h>

#include <cmath>
#include <cstdint>
#include <type_traits>

namespace tileops {

// std::min and std::max are host functions under nvcc.
template <class T>
TILEOPS_HOST_DEVICE constexpr std::enable_if_t<std::is_arithmetic_v<T>, T> minimum(T a, T b) {
  return b < a ? b : a;
}

template <class T>
TILEOPS_HOST_DEVICE constexpr std::enable_if_t<std::is_arithmetic_v<T>, T> maximum(T a, T b) {
  return a < b ? b : a;
}

namespace detail {

template <class T>
using IfInteger = std::enable_if_t<std::is_integral_v<T>, T>;

// Where T's arithmetic is defined for all operands. Narrow unsigned types are not: they turn to
// int.
template <class T>
using Wrapping =
    std::conditional_t<std::is_integral_v<T>, std::common_type_t<BitsOf<T>, unsigned>, T>;

template <class T>
TILEOPS_HOST_DEVICE constexpr bool is_negative(T value) {
  return std::is_signed_v<T> && value != 0 && !(value > 0);
}

template <class T>
TILEOPS_HOST_DEVICE constexpr bool is_minus_one(T value) {
  return std::is_signed_v<T> && value == static_cast<T>(-1);
}

template <class T, class Count>
TILEOPS_HOST_DEVICE constexpr bool shifts_all_out(Count count) {
  return static_cast<std::uint64_t>(count) >= 8 * sizeof(T);
}

}  // namespace detail

// Rounds towards zero.
template <class T>
TILEOPS_HOST_DEVICE constexpr detail::IfInteger<T> div_trunc(T a, T b) {
  if (detail::is_minus_one(b)) return static_cast<T>(0 - static_cast<detail::Wrapping<T>>(a));
  return static_cast<T>(a / b);
}

// What div_trunc leaves over. It has the sign of `a`.
template <class T>
TILEOPS_HOST_DEVICE constexpr detail::IfInteger<T> rem(T a, T b) {
  return detail::is_minus_one(b) ? T{0} : static_cast<T>(a % b);
}

template <class T>
TILEOPS_HOST_DEVICE constexpr detail::IfInteger<T> div_floor(T a, T b) {
  const bool rounded_up = rem(a, b) != 0 && detail::is_negative(a) != detail::is_negative(b);
  return static_cast<T>(div_trunc(a, b) - rounded_up);
}

template <class T>
TILEOPS_HOST_DEVICE constexpr detail::IfInteger<T> div_ceil(T a, T b) {
  const bool rounded_down = rem(a, b) != 0 && detail::is_negative(a) == detail::is_negative(b);
  return static_cast<T>(div_trunc(a, b) + rounded_down);
}

// What div_floor leaves over. It has the sign of `b`.
template <class T>
TILEOPS_HOST_DEVICE constexpr detail::IfInteger<T> mod(T a, T b) {
  const T left = rem(a, b);
  const bool is_across = left != 0 && detail::is_negative(left) != detail::is_negative(b);
  return is_across ? static_cast<T>(left + b) : left;
}

// The upper half of the full product.
template <class T>
TILEOPS_HOST_DEVICE detail::IfInteger<T> mul_hi(T a, T b) {
  if constexpr (sizeof(T) < 8) {
    using Wide = std::conditional_t<std::is_signed_v<T>, std::int64_t, std::uint64_t>;
    return static_cast<T>(Wide{a} * Wide{b} >> 8 * sizeof(T));
  } else {
    // Read as unsigned, a negative factor is 2^64 too large, which adds the other to the upper
    // half.
    const auto x = static_cast<std::uint64_t>(a);
    const auto y = static_cast<std::uint64_t>(b);
    return static_cast<T>(vendor::mul_hi(x, y) - (detail::is_negative(a) ? y : 0) -
                          (detail::is_negative(b) ? x : 0));
  }
}

// In all three shifts, a count that is negative, or the width or more, shifts everything out.
template <class T, class Count, class = detail::IfInteger<Count>>
TILEOPS_HOST_DEVICE constexpr detail::IfInteger<T> shift_left(T value, Count count) {
  if (detail::shifts_all_out<T>(count)) return 0;
  return static_cast<T>(static_cast<detail::Wrapping<T>>(value) << count);
}

// Fills with the sign bit if T is signed.
template <class T, class Count, class = detail::IfInteger<Count>>
TILEOPS_HOST_DEVICE constexpr detail::IfInteger<T> shift_right(T value, Count count) {
  if (detail::shifts_all_out<T>(count)) return static_cast<T>(detail::is_negative(value) ? -1 : 0);
  return static_cast<T>(value >> count);
}

// Fills with zeros.
template <class T, class Count, class = detail::IfInteger<Count>>
TILEOPS_HOST_DEVICE constexpr detail::IfInteger<T> shift_right_logical(T value, Count count) {
  return static_cast<T>(shift_right(static_cast<BitsOf<T>>(value), count));
}

using std::pow;

}  // namespace tileops
