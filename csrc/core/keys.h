// The keys that factorize numbers: rows of a few integers, which are equal if their bits are.
#pragma once

#include "core/numbers.h"

namespace torch_tileops {

inline constexpr int kMaxKeyColumns = 8;

struct Factorize {
  const void* keys;
  int width;  // of one integer
  int columns;
  int64_t length, row_stride, column_stride;
  // It differs from call to call, so that no set of keys can be made to collide. No result
  // depends on it.
  uint64_t seed;

  Numbers index;
  void* unique;  // contiguous
  int64_t size;  // its rows
  int64_t* count;

  TILEOPS_HOST_DEVICE static uint64_t mixed(uint64_t bits) {
    bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93U;
    bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93U;
    return bits ^ bits >> 32;
  }

  template <class Bits>
  TILEOPS_HOST_DEVICE Bits at(int64_t position, int column) const {
    return static_cast<const Bits*>(keys)[position * row_stride + column * column_stride];
  }

  template <class Bits>
  TILEOPS_HOST_DEVICE uint64_t hash(int64_t position) const {
    uint64_t bits = seed;
    for (int column = 0; column < columns; ++column)
      bits = mixed(bits + at<Bits>(position, column));
    return bits;
  }

  template <class Bits>
  TILEOPS_HOST_DEVICE bool are_equal(int64_t a, int64_t b) const {
    bool is_equal = true;
    for (int column = 0; column < columns; ++column)
      is_equal &= at<Bits>(a, column) == at<Bits>(b, column);
    return is_equal;
  }

  // Makes the key at `position` row `number` of `unique`, if that has room.
  template <class Bits>
  TILEOPS_HOST_DEVICE void keep(int64_t position, int64_t number) const {
    for (int column = 0; number < size && column < columns; ++column)
      static_cast<Bits*>(unique)[number * columns + column] = at<Bits>(position, column);
  }
};

}  // namespace torch_tileops
