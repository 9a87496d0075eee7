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
  // The identity goes nowhere, so it may come with any place.
  template <int kCount>
  TILEOPS_DEVICE void add(const Tile<Place, kCount>& places, const Tile<Cell, kCount>& cells) {
    Tile<Place, kCount> ended_places;
    Tile<Cell, kCount> ended;
    TILEOPS_UNROLL
    for (int i = 0; i < kCount; ++i) {
      const bool goes_on = places[i] == held_place_;
      ended_places[i] = held_place_;
      ended[i] = goes_on ? Reducer::identity() : held_;
      held_ = goes_on ? Reducer::combine(held_, cells[i]) : cells[i];
      held_place_ = places[i];
    }
    if (has_slots_) {
      TILEOPS_UNROLL
      for (int i = 0; i < kCount; ++i) {
        if (ended[i] != Reducer::identity() && try_keep(ended_places[i], ended[i]))
          ended[i] = Reducer::identity();
      }
    }
    combine_in_global(reducer_, cells_, ended_places, ended);
  }

  TILEOPS_DEVICE void close() {
    if (held_ != Reducer::identity() && !(has_slots_ && try_keep(held_place_, held_)))
      combine_in_global(reducer_, cells_ + held_place_, held_);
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

  TILEOPS_DEVICE bool try_keep(Place place, Cell cell) const {
    using namespace tileops;
    // Neighbours stay neighbours, so that their atomics coalesce when the cache closes.
    const auto slot = (place + place / kSlots * 0x9e37) % kSlots;
    Place owner = atomic_load(owners() + slot, MemoryOrder::kRelaxed, MemoryScope::kBlock);
    if (owner == kLost<Place>)
      owner = atomic_cas(owners() + slot, owner, place, MemoryOrder::kRelaxed, MemoryScope::kBlock);
    if (owner != kLost<Place> && owner != place) return false;
    combine_in_shared(reducer_, totals() + slot, cell);
    return true;
  }

  unsigned char* memory_ = tileops::dynamic_shared_memory();
  Reducer reducer_;
  Cell* cells_;
  bool has_slots_;
  Place held_place_ = kLost<Place>;
  Cell held_ = Reducer::identity();
};

}  // namespace torch_tileops::gpu
