// Where a load, store or atomic goes: pointers, with a mask that says which of them count.
//
// Every access takes a "place": a pointer, a tile of pointers, or the Masked form of either, which
// masked() and ArrayView make. A lane that is masked off touches no memory.
#pragma once

#include <tileops/tile.h>

#include <cstdint>
#include <type_traits>

namespace tileops {

template <class Pointers, class Mask>
struct Masked {
  Pointers pointers;
  Mask mask;
};

namespace detail {

template <class Pointers>
TILEOPS_HOST_DEVICE Masked<Pointers, bool> as_masked(Pointers pointers) {
  return {pointers, true};
}

template <class Pointers, class Mask>
TILEOPS_HOST_DEVICE Masked<Pointers, Mask> as_masked(Masked<Pointers, Mask> place) {
  return place;
}

// access(pointer, operands...) in each lane that counts, and `other` in the rest. The operands are
// converted to the type that the pointers point to.
template <class Place, class Access, class Other, class... Operands>
TILEOPS_DEVICE auto in_each_lane(const Place& place, Access access, const Other& other,
                                 const Operands&... operands) {
  const auto lanes = as_masked(place);
  return tileops::map(
      [&](auto* pointer, bool counts, auto fallback, auto... values) {
        using T = std::remove_const_t<std::remove_pointer_t<decltype(pointer)>>;
        return counts ? access(pointer, static_cast<T>(values)...) : static_cast<T>(fallback);
      },
      lanes.pointers, lanes.mask, other, operands...);
}

}  // namespace detail

template <class Place, class Mask>
TILEOPS_HOST_DEVICE auto masked(const Place& place, const Mask& mask) {
  const auto lanes = detail::as_masked(place);
  const auto both = tileops::map([](bool a, bool b) { return a && b; }, lanes.mask, mask);
  return Masked<decltype(lanes.pointers), std::remove_const_t<decltype(both)>>{lanes.pointers,
                                                                               both};
}

// `base + offsets`, with offsets of any integer type.
template <class T, class Offsets>
TILEOPS_HOST_DEVICE auto pointers_to(T* base, const Offsets& offsets) {
  return tileops::map([base](std::int64_t offset) { return base + offset; }, offsets);
}

template <class Place, class Other = float>
TILEOPS_DEVICE auto load(const Place& place, const Other& other = {}) {
  return detail::in_each_lane(
      place, [](const auto* pointer) { return *pointer; }, other);
}

// Where lanes share an element, the last one stays.
template <class Place, class Values>
TILEOPS_DEVICE void store(const Place& place, const Values& values) {
  detail::in_each_lane(
      place, [](auto* pointer, auto value) { return *pointer = value; }, values, values);
}

template <class T, class Offsets, class Mask = bool, class Other = float>
TILEOPS_DEVICE auto gather(const T* base, const Offsets& offsets, const Mask& mask = true,
                           const Other& other = {}) {
  return tileops::load(masked(pointers_to(base, offsets), mask), other);
}

template <class T, class Offsets, class Values, class Mask = bool>
TILEOPS_DEVICE void scatter(T* base, const Offsets& offsets, const Values& values,
                            const Mask& mask = true) {
  tileops::store(masked(pointers_to(base, offsets), mask), values);
}

// A strided array in memory. The places that it makes carry their own bounds mask.
template <class T, int kRank>
struct ArrayView {
  T* data;
  std::int64_t sizes[kRank];
  std::int64_t strides[kRank];  // in elements

  // One index per axis: tiles of one shape, or scalars. Each is promoted to 64 bits before use.
  template <class... Indices>
  TILEOPS_HOST_DEVICE auto at(const Indices&... indices) const {
    static_assert(sizeof...(Indices) == kRank, "tileops: an array takes one index per axis");
    const auto locate_one = [this](auto... index) {
      const std::int64_t promoted[] = {static_cast<std::int64_t>(index)...};
      return this->locate(promoted);
    };
    return place_of(tileops::map(locate_one, indices...));
  }

  // The tile whose corner is `tile_index * step`. Only its elements are bounds-checked, so a tile
  // may hang over any edge. The corner must fit 64 bits.
  template <int... kDims>
  TILEOPS_HOST_DEVICE auto tile_at(const std::int64_t (&tile_index)[kRank],
                                   const std::int64_t (&step)[kRank]) const {
    static_assert(sizeof...(kDims) == kRank, "tileops: a tile has one axis per axis of its array");
    using Pointers = Tile<T*, kDims...>;
    return place_of(Pointers::generate([&](int position) {
      std::int64_t index[kRank];
      for (int axis = 0; axis < kRank; ++axis) {
        index[axis] = tile_index[axis] * step[axis] + Pointers::coordinate(position, axis);
      }
      return locate(index);
    }));
  }

  // Tiles that lie side by side.
  template <int... kDims>
  TILEOPS_HOST_DEVICE auto tile_at(const std::int64_t (&tile_index)[kRank]) const {
    const std::int64_t step[] = {kDims...};
    return tile_at<kDims...>(tile_index, step);
  }

 private:
  // Null outside the array.
  TILEOPS_HOST_DEVICE T* locate(const std::int64_t (&index)[kRank]) const {
    std::int64_t offset = 0;
    for (int axis = 0; axis < kRank; ++axis) {
      if (index[axis] < 0 || index[axis] >= sizes[axis]) return nullptr;
      offset += index[axis] * strides[axis];
    }
    return data + offset;
  }

  template <class Pointers>
  TILEOPS_HOST_DEVICE static auto place_of(const Pointers& pointers) {
    return masked(pointers, tileops::map([](T* pointer) { return pointer != nullptr; }, pointers));
  }
};

}  // namespace tileops
