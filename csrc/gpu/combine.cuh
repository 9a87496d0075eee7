// Each reducer's atomic, for shared and for global memory.
#pragma once

#include <tileops/tileops.h>

#include "gpu/table_shape.h"
#include "gpu/walk.cuh"

namespace torch_tileops::gpu {

// Whether atomic_combine on shared memory is an instruction, and not a loop on compare-and-swap.
template <class Reducer>
TILEOPS_DEVICE bool has_shared_atomic(Reducer /*reducer*/) {
  constexpr bool kAdds = std::is_same_v<Reducer, Sum<typename Reducer::Value>>;
  return kHasSharedAtomic<Reducer> || (kAdds && tileops::vendor::adds_any_type_in_shared_memory());
}

template <class Value, class Cell>
TILEOPS_DEVICE void atomic_combine(Sum<Value>, Cell* cell, Cell value, MemoryScope scope) {
  tileops::atomic_add(cell, value, MemoryOrder::kRelaxed, scope);
}

template <class Value, class Cell>
TILEOPS_DEVICE void atomic_combine(Product<Value>, Cell* cell, Cell value, MemoryScope scope) {
  const auto multiply = [value](Cell product) { return product * value; };
  if (value != 1) tileops::atomic_update(cell, multiply, MemoryOrder::kRelaxed, scope);
}

// Few values set a record, and a load is far cheaper than an atomic, above all on a crowded cell.
template <class Value, class Cell>
TILEOPS_DEVICE void atomic_combine(Extreme<Value>, Cell* cell, Cell key, MemoryScope scope) {
  if (key > tileops::atomic_load(cell, MemoryOrder::kRelaxed, scope)) {
    tileops::atomic_max(cell, key, MemoryOrder::kRelaxed, scope);
  }
}

// With no instruction for the job, a thread takes a cell's content out, leaving the identity, and
// puts the result back. If another thread has left something there meanwhile, it goes round again
// with that. From then on, half of the lanes hand their value to the next, so a crowd halves each
// round where compare-and-swap would serve one lane.
template <class Reducer, class Cell>
TILEOPS_DEVICE void combine_by_exchange(Reducer reducer, Cell* cell, Cell value) {
  constexpr int kRounds = 6;
  const auto exchange = [cell](Cell with) {
    return tileops::atomic_xchg(cell, with, MemoryOrder::kRelaxed, MemoryScope::kBlock);
  };
  // nvcc takes a loop around an atomic for a lock, and leaves the warp in pieces after it.
  TILEOPS_UNROLL
  for (int round = 0; round < kRounds; ++round) {
    if (value == Reducer::identity()) return;
    const bool gives = (tileops::thread_idx_x() << 1 >> round) % 2 != 0;
    const Cell taken = exchange(gives ? value : Reducer::identity());
    value = gives ? taken : Reducer::combine(value, taken);
    if (value != Reducer::identity()) value = exchange(value);
  }
  if (value != Reducer::identity()) atomic_combine(reducer, cell, value, MemoryScope::kBlock);
}

template <class Reducer, class Cell>
TILEOPS_DEVICE void combine_in_shared(Reducer reducer, Cell* cell, Cell value) {
  has_shared_atomic(reducer) ? atomic_combine(reducer, cell, value, MemoryScope::kBlock)
                             : combine_by_exchange(reducer, cell, value);
}

// A float32 atomic on global memory takes subnormal numbers for zero. Beside a larger value than
// this they are lost in the rounding anyway.
TILEOPS_DEVICE bool is_tiny(float value) { return value < 0x1p-102F && value > -0x1p-102F; }

template <class Reducer, class Cell>
TILEOPS_DEVICE void combine_in_global(Reducer reducer, Cell* cell, Cell value) {
  if constexpr (std::is_same_v<Reducer, Sum<float>>) {
    if (is_tiny(value)) {
      const auto add = [value](float sum) { return sum + value; };
      if (value != 0) tileops::atomic_update(cell, add, MemoryOrder::kRelaxed);
      return;
    }
  }
  atomic_combine(reducer, cell, value, MemoryScope::kDevice);
}

// Each value but the identity goes to cells[place]. Extremes and products wait for what a cell
// holds, so all make each of their trips together.
template <class Reducer, class Cell, class Place, int kCount>
TILEOPS_DEVICE void combine_in_global(Reducer reducer, Cell* cells,
                                      const Tile<Place, kCount>& places,
                                      const Tile<Cell, kCount>& values) {
  using namespace tileops;
  using Cells = Tile<Cell, kCount>;
  using Value = typename Reducer::Value;
  constexpr MemoryOrder kRelaxed = MemoryOrder::kRelaxed;
  auto is_due = values != Reducer::identity();
  if constexpr (std::is_same_v<Reducer, Sum<Value>>) {
    TILEOPS_UNROLL
    for (int i = 0; i < kCount; ++i) {
      if (is_due[i]) combine_in_global(reducer, cells + places[i], values[i]);
    }
  } else {
    auto seen = Cells::generate(
        [&](int i) { return is_due[i] ? atomic_load(cells + places[i], kRelaxed) : Cell{}; });
    if constexpr (std::is_same_v<Reducer, Extreme<Value>>) {
      TILEOPS_UNROLL
      for (int i = 0; i < kCount; ++i) {
        if (values[i] > seen[i]) atomic_max(cells + places[i], values[i], kRelaxed);
      }
    } else {
      while (any(is_due)) {
        const auto found = Cells::generate([&](int i) {
          return is_due[i] ? atomic_cas(cells + places[i], seen[i], seen[i] * values[i], kRelaxed)
                           : seen[i];
        });
        const auto bits = [](Cell cell) { return bit_cast<BitsOf<Cell>>(cell); };  // for NaN
        is_due = map(bits, found) != map(bits, seen);
        seen = found;
      }
    }
  }
}

}  // namespace torch_tileops::gpu
