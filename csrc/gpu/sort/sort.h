// The one sort: stable, of positions by a key, on only the bits that the keys use.
#pragma once

#include "core/backend.h"
#include "core/numbers.h"

namespace torch_tileops::gpu {

inline constexpr int kMaxDigitBits = 9;

inline int key_bits(int64_t highest_key) { return 64 - __builtin_clzll(highest_key | 1); }

inline int sort_passes(int64_t highest_key, int digit_bits = kMaxDigitBits) {
  return tileops::div_ceil(key_bits(highest_key), digit_bits);
}

struct KeyedPositions {
  Numbers keys;
  Numbers positions;  // Only once sorted.
  int64_t count;
  int64_t highest_key;

  // A kernel is to fill them through put().
  KeyedPositions(int64_t count, int64_t highest_key, Context& context)
      : keys(context.allocate_numbers(count, tileops::maximum(count, highest_key))),
        count(count),
        highest_key(highest_key) {}

  // An entry that has no bin gets the highest key.
  TILEOPS_HOST_DEVICE void put(int64_t position, int64_t bin) const {
    keys.set(position, bin == kNoBin ? highest_key : bin);
  }

  void sort(Context& context);
};

}  // namespace torch_tileops::gpu
