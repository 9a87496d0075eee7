// What each back end's sort takes: a key for every position.
#pragma once

#include "core/backend.h"
#include "core/numbers.h"

namespace torch_tileops {

inline int key_bits(int64_t highest_key) { return 64 - __builtin_clzll(highest_key | 1); }

struct KeyedPositions {
  Numbers keys;
  Numbers positions;  // Only once sorted.
  int64_t count;
  int64_t highest_key;

  // The keys are to be filled in through put().
  KeyedPositions(int64_t count, int64_t highest_key, Context& context)
      : keys(context.allocate_numbers(count, tileops::maximum(count, highest_key))),
        count(count),
        highest_key(highest_key) {}

  // An entry that has no bin gets the highest key.
  TILEOPS_HOST_DEVICE void put(int64_t position, int64_t bin) const {
    keys.set(position, bin == kNoBin ? highest_key : bin);
  }
};

}  // namespace torch_tileops
