// Each reducer's atomic, for shared and for global memory.
#pragma once

#include <tileops/tileops.h>

#include "gpu/primitives/shared_atomics.h"
#include "gpu/primitives/walk.cuh"

namespace torch_tileops::gpu {

// Whether atomic_combine on shared memory is an instruction, and not a loop on compare-and-swap.
template <class Reducer>
TILEOPS_DEVICE bool has_shared_atomic(Reducer /*reducer*/) {
  constexpr bool kAdds = std::is_same_v<Reducer, Sum<typename Reducer::Value>>;
  return kHasSharedAtomic<Reducer> || (kAdds && tileops::vendor::adds_any_type_in_shared_memory());
}

template <class Value, class Cell>
TILEOPS_DEVICE void atomic_combine(Sum<Value>, Cell* cell, Cell value, MemoryScope scope) {
  // tileops::atomic_add would bring code for subnormal numbers. Only a float32 in global memory
  // needs that, and no such cell comes here.
  tileops::vendor::fetch<tileops::AtomicOp::kAdd>(cell, value, MemoryOrder::kRelaxed, scope);
}

// Few values are a new extreme, and a load is far cheaper than an atomic, above all on a crowded
// cell.
template <class Value, class Cell>
TILEOPS_DEVICE void atomic_combine(Extreme<Value>, Cell* cell, Cell key, MemoryScope scope) {
  if (key > tileops::atomic_load(cell, MemoryOrder::kRelaxed, scope)) {
    tileops::atomic_max(cell, key, MemoryOrder::kRelaxed, scope);
  }
}

// Whether so many lanes are here together that they should merge first: a loop on one cell serves
// only one lane of a wave a round.
TILEOPS_DEVICE bool is_in_crowd() {
  constexpr int kCrowd = 14;
  return __builtin_popcountll(tileops::vendor::ActiveLanes().mask) >= kCrowd;
}

// The active lanes with the same `key` combine their values in the last of them. Tells whether this
// lane still has a value.
template <class T, class Combine>
TILEOPS_DEVICE bool merge_peers(uint32_t key, T& value, Combine combine) {
  using namespace tileops;
  const vendor::ActiveLanes active;
  const auto peers = active.match(key);
  const auto earlier = peers & ((decltype(peers){1} << lane_id()) - 1);
  // Each round doubles how far back among its peers a lane has reached.
  for (int link = earlier != 0 ? 63 - __builtin_clzll(earlier) : -1; active.any(link >= 0);) {
    const int from = link < 0 ? lane_id() : link;
    const T linked = detail::exchange_words(value, [&](auto& words) {
      for (uint32_t& word : words) word = active.shuffle(word, from);
    });
    if (link >= 0) value = combine(linked, value);
    link = static_cast<int>(active.shuffle(link, from));
  }
  return peers >> lane_id() == 1;
}

}  // namespace torch_tileops::gpu
