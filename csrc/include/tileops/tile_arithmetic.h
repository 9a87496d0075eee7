// Operators and arithmetic on tiles: tile with tile of one shape and type, or with a scalar on
// either side. A result has the tile's element type, to which the scalar is converted first.
#pragma once

#include <tileops/arithmetic.h>
#include <tileops/tile.h>

#include <type_traits>

namespace tileops {
namespace detail {

template <class T, class Operand>
TILEOPS_HOST_DEVICE auto as_elements(const Operand& operand) {
  if constexpr (is_tile<Operand>) {
    static_assert(std::is_same_v<typename Operand::Element, T>,
                  "tileops: tiles must have one element type; see cast");
    return operand;
  } else {
    static_assert(!std::is_integral_v<T> || std::is_integral_v<Operand>,
                  "tileops: an integer tile takes only integer scalars; see cast");
    return static_cast<T>(operand);
  }
}

template <class Function, class A, class B>
TILEOPS_HOST_DEVICE auto map_alike(Function function, const A& a, const B& b) {
  using T = typename FirstTile<A, B>::Type::Element;
  return tileops::map([&](T x, T y) { return static_cast<T>(function(x, y)); }, as_elements<T>(a),
                      as_elements<T>(b));
}

template <class T>
TILEOPS_HOST_DEVICE auto wrapping(T value) {
  return static_cast<Wrapping<T>>(value);
}

template <class T>
TILEOPS_HOST_DEVICE T quotient(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return div_trunc(a, b);
  } else {
    return a / b;
  }
}

// Integers compare by value, whatever their signedness.
template <class Compare, class X, class Y>
TILEOPS_HOST_DEVICE bool compare(Compare holds, X x, Y y) {
  if constexpr (std::is_integral_v<X> && std::is_integral_v<Y>) {
    if (is_negative(x) != is_negative(y)) return holds(!is_negative(x), !is_negative(y));
  }
  using Common = std::common_type_t<X, Y>;
  return holds(static_cast<Common>(x), static_cast<Common>(y));
}

}  // namespace detail

// By value, as device code cannot refer to a constant of the host.
#define TILEOPS_ON_TILES(name, mapper, result)                  \
  template <class A, class B, class = detail::IfAnyTile<A, B>>  \
  TILEOPS_HOST_DEVICE auto name(A a, B b) {                     \
    return mapper([](auto x, auto y) { return result; }, a, b); \
  }

// Integers wrap.
TILEOPS_ON_TILES(operator+, detail::map_alike, detail::wrapping(x) + detail::wrapping(y))
TILEOPS_ON_TILES(operator-, detail::map_alike, detail::wrapping(x) - detail::wrapping(y))
TILEOPS_ON_TILES(operator*, detail::map_alike, detail::wrapping(x) * detail::wrapping(y))
TILEOPS_ON_TILES(operator/, detail::map_alike, detail::quotient(x, y))
TILEOPS_ON_TILES(operator&, detail::map_alike, (x & y))
TILEOPS_ON_TILES(operator|, detail::map_alike, x | y)
TILEOPS_ON_TILES(operator^, detail::map_alike, x ^ y)

TILEOPS_ON_TILES(div_trunc, detail::map_alike, div_trunc(x, y))
TILEOPS_ON_TILES(div_floor, detail::map_alike, div_floor(x, y))
TILEOPS_ON_TILES(div_ceil, detail::map_alike, div_ceil(x, y))
TILEOPS_ON_TILES(rem, detail::map_alike, rem(x, y))
TILEOPS_ON_TILES(mod, detail::map_alike, mod(x, y))
TILEOPS_ON_TILES(mul_hi, detail::map_alike, mul_hi(x, y))
TILEOPS_ON_TILES(minimum, detail::map_alike, minimum(x, y))
TILEOPS_ON_TILES(maximum, detail::map_alike, maximum(x, y))
TILEOPS_ON_TILES(pow, detail::map_alike, std::pow(x, y))

// A count keeps its own type, or 256 would shift a byte by 0.
TILEOPS_ON_TILES(shift_left, tileops::map, shift_left(x, y))
TILEOPS_ON_TILES(shift_right, tileops::map, shift_right(x, y))
TILEOPS_ON_TILES(shift_right_logical, tileops::map, shift_right_logical(x, y))

// So does each side of a comparison, which gives a tile of bool.
// NOLINTBEGIN(bugprone-macro-parentheses): an operator takes none
#define TILEOPS_COMPARE_TILES(op)             \
  TILEOPS_ON_TILES(operator op, tileops::map, \
                   detail::compare([](auto p, auto q) { return p op q; }, x, y))
// NOLINTEND(bugprone-macro-parentheses)

TILEOPS_COMPARE_TILES(==)
TILEOPS_COMPARE_TILES(!=)
TILEOPS_COMPARE_TILES(<)
TILEOPS_COMPARE_TILES(<=)
TILEOPS_COMPARE_TILES(>)
TILEOPS_COMPARE_TILES(>=)

#undef TILEOPS_COMPARE_TILES
#undef TILEOPS_ON_TILES

template <int... kDims>
TILEOPS_HOST_DEVICE Tile<bool, kDims...> operator!(const Tile<bool, kDims...>& mask) {
  return mask == false;  // NOLINT(readability-simplify-boolean-expr)
}

template <class Mask, class A, class B>
TILEOPS_HOST_DEVICE auto select(const Mask& mask, const A& if_set, const B& otherwise) {
  const auto pick = [](bool is_set, auto x, auto y) { return is_set ? x : y; };
  if constexpr (is_tile<A> || is_tile<B>) {
    using T = typename detail::FirstTile<A, B>::Type::Element;
    return tileops::map(pick, mask, detail::as_elements<T>(if_set),
                        detail::as_elements<T>(otherwise));
  } else {
    return tileops::map(pick, mask, if_set, otherwise);
  }
}

}  // namespace tileops
