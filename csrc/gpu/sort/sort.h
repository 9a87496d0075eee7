// The one sort: stable, of positions by a key, on only the bits that the keys use.
#pragma once

#include "core/keyed_positions.h"

namespace torch_tileops::gpu {

inline constexpr int kMaxDigitBits = 9;

inline int sort_passes(int64_t highest_key, int digit_bits = kMaxDigitBits) {
  return tileops::div_ceil(key_bits(highest_key), digit_bits);
}

void sort_by_key(KeyedPositions& pairs, Context& context);

}  // namespace torch_tileops::gpu
