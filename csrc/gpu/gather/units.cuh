// What a thread of a gather moves at once: a pack of elements, which the layout counts as one.
#pragma once

#include "gpu/primitives/packs.cuh"

namespace torch_tileops::gpu {

template <class Bits>
using Unit = Aligned<std::conditional_t<sizeof(Bits) < 4, Bits, uint32_t>, (sizeof(Bits) + 3) / 4>;

template <class Bits>
TILEOPS_DEVICE void store_unit(Unit<Bits>* address, const Unit<Bits>& unit) {
  if constexpr (sizeof(Bits) == 16) {
    tileops::vendor::store_once(address, unit.tile.elements);
  } else {
    *address = unit;
  }
}

}  // namespace torch_tileops::gpu
