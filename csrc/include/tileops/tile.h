// Tile: a small array of fixed shape that one thread holds in registers.
#pragma once

#include <tileops/config.h>

#include <type_traits>
#include <utility>

namespace tileops {

// Row-major. With no dimensions it holds one element.
template <class T, int... kDims>
struct Tile {
  static_assert(((kDims > 0) && ...), "tileops: a tile's dimensions must be positive");

  using Element = T;
  template <class U>
  using With = Tile<U, kDims...>;
  static constexpr int kRank = sizeof...(kDims);
  static constexpr int kSize = (kDims * ... * 1);

  T elements[kSize];

  TILEOPS_HOST_DEVICE static constexpr int size(int axis) {
    int result = 1;
    ((result = axis-- == 0 ? kDims : result), ...);
    return result;
  }

  // Of the element at row-major `position`, along `axis`.
  TILEOPS_HOST_DEVICE static constexpr int coordinate(int position, int axis) {
    for (int later = kRank - 1; later > axis; --later) position /= size(later);
    return position % size(axis);
  }

  // The tile of make(position).
  TILEOPS_CALLS_ANY_FUNCTION
  template <class Make>
  TILEOPS_HOST_DEVICE static Tile generate(Make make) {
    Tile tile;
    TILEOPS_UNROLL
    for (int position = 0; position < kSize; ++position) tile.elements[position] = make(position);
    return tile;
  }

  TILEOPS_HOST_DEVICE static Tile full(T value) {
    return generate([&value](int /*position*/) { return value; });
  }

  // 0, 1, 2 and so on, row-major.
  TILEOPS_HOST_DEVICE static Tile iota() {
    return generate([](int position) { return static_cast<T>(position); });
  }

  TILEOPS_HOST_DEVICE T& operator[](int position) { return elements[position]; }
  TILEOPS_HOST_DEVICE const T& operator[](int position) const { return elements[position]; }
};

template <class T>
inline constexpr bool is_tile = false;
template <class T, int... kDims>
inline constexpr bool is_tile<Tile<T, kDims...>> = true;

namespace detail {

// The first tile among the operands, or void.
template <class... Operands>
struct FirstTile {
  using Type = void;
};
template <class First, class... Rest>
struct FirstTile<First, Rest...> {
  using Type = std::conditional_t<is_tile<First>, First, typename FirstTile<Rest...>::Type>;
};

template <class... Operands>
using IfAnyTile = std::enable_if_t<(is_tile<Operands> || ...)>;

// A scalar stands for every element.
template <class Shape, class Operand>
TILEOPS_HOST_DEVICE const auto& element_of(const Operand& operand, [[maybe_unused]] int position) {
  if constexpr (is_tile<Operand>) {
    static_assert(
        std::is_same_v<typename Operand::template With<int>, typename Shape::template With<int>>,
        "tileops: tiles must have one shape; see broadcast_to");
    return operand[position];
  } else {
    return operand;
  }
}

}  // namespace detail

// function(operands...), element by element, in row-major order. The operands are tiles of one
// shape and scalars; with no tile among them the result is a scalar.
TILEOPS_CALLS_ANY_FUNCTION
template <class Function, class... Operands>
TILEOPS_HOST_DEVICE auto map(Function function, const Operands&... operands) {
  using Shape = typename detail::FirstTile<Operands...>::Type;
  if constexpr (std::is_void_v<Shape>) {
    return function(operands...);
  } else {
    using Result = decltype(function(detail::element_of<Shape>(operands, 0)...));
    typename Shape::template With<std::decay_t<Result>> results;
    TILEOPS_UNROLL
    for (int position = 0; position < Shape::kSize; ++position) {
      results.elements[position] = function(detail::element_of<Shape>(operands, position)...);
    }
    return results;
  }
}

template <class To, class Operand>
TILEOPS_HOST_DEVICE auto cast(const Operand& operand) {
  return tileops::map([](auto value) { return static_cast<To>(value); }, operand);
}

// As NumPy does: axes line up from the last, and those of size 1 repeat.
template <int... kDims, class Operand>
TILEOPS_HOST_DEVICE auto broadcast_to(const Operand& operand) {
  if constexpr (!is_tile<Operand>) {
    return Tile<Operand, kDims...>::full(operand);
  } else {
    using Result = Tile<typename Operand::Element, kDims...>;
    constexpr int kNewAxes = Result::kRank - Operand::kRank;
    constexpr bool kFits = [] {
      for (int axis = 0; axis < Operand::kRank; ++axis) {
        if (Operand::size(axis) != 1 && Operand::size(axis) != Result::size(kNewAxes + axis))
          return false;
      }
      return kNewAxes >= 0;
    }();
    static_assert(kFits, "tileops: the tile does not broadcast to that shape");
    return Result::generate([&](int position) {
      int from = 0;
      for (int axis = 0; axis < Operand::kRank; ++axis) {
        const int size = Operand::size(axis);
        from = from * size + Result::coordinate(position, kNewAxes + axis) % size;
      }
      return operand[from];
    });
  }
}

}  // namespace tileops
