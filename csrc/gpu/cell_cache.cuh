// A block's way to cells in global memory. The first that it meets get a slot in shared memory, and
// the crowded ones are likely among them. That spares them a queue, and a float32 cell its
// rounding.
#pragma once

#include "gpu/block.cuh"
#include "gpu/combine.cuh"
#include "gpu/walk.cuh"

namespace torch_tileops::gpu {

template <class Reducer, class Place>
class CellCache {
 public:
  using Cell = typename Reducer::Cell;
  static constexpr int kSlots = 1024;
  static constexpr int kBytes = kSlots * (sizeof(Cell) + sizeof(Place));

  // The whole block makes one, and closes it.
  TILEOPS_DEVICE CellCache(Reducer reducer, Cell* cells, bool has_slots)
      : reducer_(reducer), cells_(cells), has_slots_(has_slots) {
    if (!has_slots) return;
    for_each_in_block(kSlots, [&](int slot) {
      owners()[slot] = kLost<Place>;
      totals()[slot] = Reducer::identity();
    });
    tileops::sync_block();
  }

  // A thread holds its latest cell back, so that a run of entries in one bin costs one atomic.
  TILEOPS_DEVICE void add(Place place, Cell cell) {
    if (place != held_place_) release();
    held_ = place == held_place_ ? Reducer::combine(held_, cell) : cell;
    held_place_ = place;
  }

  TILEOPS_DEVICE void close() {
    release();
    if (!has_slots_) return;
    tileops::sync_block();
    for_each_in_block(kSlots, [&](int slot) {
      if (owners()[slot] == kLost<Place>) return;
      combine_in_global(reducer_, cells_ + owners()[slot], totals()[slot]);
    });
  }

 private:
  TILEOPS_DEVICE Cell* totals() const { return reinterpret_cast<Cell*>(memory_); }
  TILEOPS_DEVICE Place* owners() const { return reinterpret_cast<Place*>(totals() + kSlots); }

  TILEOPS_DEVICE void release() const {
    using namespace tileops;
    if (held_place_ == kLost<Place>) return;
    if (has_slots_) {
      // Neighbours stay neighbours, so that their atomics coalesce when the cache closes.
      const auto slot = (held_place_ + held_place_ / kSlots * 0x9e37) % kSlots;
      Place owner = atomic_load(owners() + slot, MemoryOrder::kRelaxed, MemoryScope::kBlock);
      if (owner == kLost<Place>) {
        owner = atomic_cas(owners() + slot, owner, held_place_, MemoryOrder::kRelaxed,
                           MemoryScope::kBlock);
      }
      if (owner == kLost<Place> || owner == held_place_)
        return combine_in_shared(reducer_, totals() + slot, held_);
    }
    combine_in_global(reducer_, cells_ + held_place_, held_);
  }

  unsigned char* memory_ = tileops::dynamic_shared_memory();
  Reducer reducer_;
  Cell* cells_;
  bool has_slots_;
  Place held_place_ = kLost<Place>;
  Cell held_ = Reducer::identity();
};

}  // namespace torch_tileops::gpu
