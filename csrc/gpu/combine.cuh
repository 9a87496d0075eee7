// Each reducer's atomic, for shared and for global memory.
#pragma once

#include <tileops/tileops.h>

#include "core/reducers.h"

namespace torch_tileops::gpu {

using tileops::MemoryOrder;
using tileops::MemoryScope;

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

}  // namespace torch_tileops::gpu
