// Finds the entries of a block's batch that go to the same place, so that a crowded place costs one
// atomic a batch. Every place of the batch gets a slot, so no index can defeat it.
#pragma once

#include "gpu/primitives/block.cuh"
#include "gpu/primitives/combine.cuh"
#include "gpu/primitives/packs.cuh"
#include "gpu/primitives/walk.cuh"

namespace torch_tileops::gpu {

// The start of shared memory holds places that the block has met of late. It is never cleared,
// since rubbish only makes a miss.
inline constexpr int kRecentBits = 10;
inline constexpr int kRecentBytes = sizeof(uint32_t) << kRecentBits;

// Whether so many places recur that their atomics would queue. Few batches are like that, so each
// thread looks up just one of its places, drawn by `seed`. A row has `width` of them. It is a
// barrier.
template <class Place, int kCount>
TILEOPS_DEVICE bool is_crowded(const Tile<Place, kCount>& places, int64_t seed, int64_t width) {
  using namespace tileops;
  // Only a few rows are remembered, since many slightly crowded ones make no long queue.
  const auto wide = static_cast<uint32_t>(minimum<int64_t>(width, 64));
  const uint32_t slots = wide <= 4 ? 64 : wide <= 16 ? 256 : 1 << kRecentBits;
  const auto hits_of_a_crowd = static_cast<int>(maximum(wide + 1, 12U));
  const Place drawn = pick<kCount>(scrambled(static_cast<uint32_t>(seed)) >> 24, places.elements);
  const auto place = static_cast<uint32_t>(drawn);
  const uint32_t slot = (place + (scrambled(place / kBanks) >> (32 - kRecentBits))) & (slots - 1);
  auto* recent = reinterpret_cast<uint32_t*>(dynamic_shared_memory()) + slot;
  const bool is_hit = drawn != kLost<Place> && atomic_xchg(recent, place, MemoryOrder::kRelaxed,
                                                           MemoryScope::kBlock) == place;
  return count_in_block(is_hit) >= hits_of_a_crowd;
}

// A hash table in shared memory, for a batch of at most half as many places as it has slots.
template <class Place, int kSlotBits>
class BatchSlots {
 public:
  static constexpr int kSlots = 1 << kSlotBits;

  // The first entry to claim a place leads it, and the others follow. kLost does neither.
  template <int kCount>
  struct Claims {
    Tile<uint32_t, kCount> slots;
    Mask<kCount> leads, follows;
  };

  // The block must release all slots before their first use.
  TILEOPS_DEVICE explicit BatchSlots(void* memory) : owners_(static_cast<Place*>(memory)) {}

  template <int kCount>
  TILEOPS_DEVICE Claims<kCount> claim(const Tile<Place, kCount>& places) const {
    Claims<kCount> claims = {};
    TILEOPS_UNROLL
    for (int i = 0; i < kCount; ++i) {
      if (places[i] != kLost<Place>) {
        claims.leads[i] = claim(places[i], claims.slots[i]);
        claims.follows[i] = !claims.leads[i];
      }
      tileops::sync_wave();  // or nvcc leaves the wave in pieces
    }
    return claims;
  }

  TILEOPS_DEVICE void release(uint32_t slot) const { owners_[slot] = kLost<Place>; }

 private:
  // Neighbours try neighbouring slots, which lie in different banks.
  TILEOPS_DEVICE bool claim(Place place, uint32_t& slot) const {
    using namespace tileops;
    const Place line = place / kBanks;
    const uint32_t hash = scrambled(static_cast<uint32_t>(line ^ line >> 16 >> 16));
    slot = static_cast<uint32_t>(place) + (hash >> (32 - kSlotBits));
    for (;; slot += hash >> 8 | 1) {
      slot %= kSlots;
      Place owner = atomic_load(owners_ + slot, MemoryOrder::kRelaxed, MemoryScope::kBlock);
      if (owner == kLost<Place>)
        owner =
            atomic_cas(owners_ + slot, owner, place, MemoryOrder::kRelaxed, MemoryScope::kBlock);
      if (owner == kLost<Place> || owner == place) return owner != place;
    }
  }

  Place* owners_;
};

// Reduces a batch to one entry a place. An entry is `kWidth` cells.
template <class Reducer, class Place, int kWidth, int kSlotBits>
class BatchCombiner {
 public:
  using Cell = typename Reducer::Cell;
  using Entry = Tile<Cell, kWidth>;
  using Slots = BatchSlots<Place, kSlotBits>;
  static constexpr int kBytes = kRecentBytes + Slots::kSlots * (sizeof(Entry) + sizeof(Place));

  TILEOPS_DEVICE explicit BatchCombiner(Reducer reducer) : reducer_(reducer) {}

  // Leaders get the total of their place, and followers kLost for their place. The whole block
  // calls it, after is_crowded().
  template <int kCount>
  TILEOPS_DEVICE void combine(Tile<Place, kCount>& places, Tile<Entry, kCount>& entries) {
    const Slots slots(totals() + Slots::kSlots);
    const auto empty = [&](uint32_t slot) {
      totals()[slot] = {Entry::full(Reducer::identity())};
      slots.release(slot);
    };
    if (!is_prepared_) {
      for_each_in_block(Slots::kSlots, empty);
      tileops::sync_block();
      is_prepared_ = true;
    }
    const auto claims = slots.claim(places);
    TILEOPS_UNROLL
    for (int i = 0; i < kCount; ++i) {
      if (claims.follows[i]) hand_in(entries[i], claims.slots[i]);
      tileops::sync_wave();
    }
    tileops::sync_block();
    TILEOPS_UNROLL
    for (int i = 0; i < kCount; ++i) {
      if (claims.follows[i]) places[i] = kLost<Place>;
      if (!claims.leads[i]) continue;
      entries[i] = merged(entries[i], totals()[claims.slots[i]].tile);
      empty(claims.slots[i]);
    }
  }

 private:
  TILEOPS_DEVICE static auto* totals() {
    return reinterpret_cast<Aligned<Cell, kWidth>*>(tileops::dynamic_shared_memory() +
                                                    kRecentBytes);
  }
  TILEOPS_DEVICE static Entry merged(const Entry& a, const Entry& b) {
    return tileops::map([](Cell x, Cell y) { return Reducer::combine(x, y); }, a, b);
  }

  TILEOPS_DEVICE void hand_in(Entry entry, uint32_t slot) const {
    const auto merge = [](Entry a, Entry b) { return merged(a, b); };
    if (!has_shared_atomic(reducer_) && !merge_peers(slot, entry, merge)) return;
    TILEOPS_UNROLL
    for (int i = 0; i < kWidth; ++i)
      atomic_combine(reducer_, &totals()[slot].tile[i], entry[i], MemoryScope::kBlock);
  }

  Reducer reducer_;
  bool is_prepared_ = false;
};

}  // namespace torch_tileops::gpu
