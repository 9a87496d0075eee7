// Finds the entries of a block's batch that have the same destination, which is the number of a
// cell or pack in global memory. A crowded destination then costs one atomic a batch. Every
// destination of the batch gets a slot, so no index can defeat that.
#pragma once

#include "gpu/primitives/block.cuh"
#include "gpu/primitives/combine.cuh"
#include "gpu/primitives/packs.cuh"
#include "gpu/primitives/walk.cuh"

namespace torch_tileops::gpu {

// The start of shared memory holds destinations that the block has met of late.
inline constexpr int kRecentBits = 10;
inline constexpr int kRecentBytes = sizeof(uint32_t) << kRecentBits;

// A call that is repeated would find its own destinations left over, and take them for a crowd.
TILEOPS_DEVICE void forget_recent() {
  auto* recent = reinterpret_cast<uint32_t*>(tileops::dynamic_shared_memory());
  for_each_in_block(1 << kRecentBits, [&](int slot) { recent[slot] = kLost<uint32_t>; });
  tileops::sync_block();
}

// Estimates whether so many destinations recur that their atomics would queue. Few batches are like
// that, so each thread looks up just one of its own, drawn by `seed`. A row has `width`
// destinations. The whole block calls this, as it is a barrier.
template <class Destination, int kCount>
TILEOPS_DEVICE bool is_crowded(const Tile<Destination, kCount>& destinations, int64_t seed,
                               int64_t width) {
  using namespace tileops;
  // Only a few rows are remembered, since many slightly crowded ones make no long queue.
  const auto wide = static_cast<uint32_t>(minimum<int64_t>(width, 64));
  const uint32_t slots = wide <= 4 ? 64 : wide <= 16 ? 256 : 1 << kRecentBits;
  const auto hits_of_a_crowd = static_cast<int>(maximum(wide + 1, 12U));
  const Destination drawn =
      pick<kCount>(scrambled(static_cast<uint32_t>(seed)) >> 24, destinations.elements);
  const auto destination = static_cast<uint32_t>(drawn);
  const uint32_t slot =
      (destination + (scrambled(destination / kBanks) >> (32 - kRecentBits))) & (slots - 1);
  auto* recent = reinterpret_cast<uint32_t*>(dynamic_shared_memory()) + slot;
  const bool is_hit =
      drawn != kLost<Destination> &&
      atomic_xchg(recent, destination, MemoryOrder::kRelaxed, MemoryScope::kBlock) == destination;
  return count_in_block(is_hit) >= hits_of_a_crowd;
}

// A hash table in shared memory, for a batch of at most half as many destinations as it has slots.
template <class Destination, int kSlotBits>
class BatchSlots {
 public:
  static constexpr int kSlots = 1 << kSlotBits;

  // The first entry to claim a destination leads it, and the others follow. kLost does neither.
  template <int kCount>
  struct Claims {
    Tile<uint32_t, kCount> slots;
    Mask<kCount> leads, follows;
  };

  // The block must release all slots before their first use.
  TILEOPS_DEVICE explicit BatchSlots(void* memory) : owners_(static_cast<Destination*>(memory)) {}

  template <int kCount>
  TILEOPS_DEVICE Claims<kCount> claim(const Tile<Destination, kCount>& destinations) const {
    Claims<kCount> claims = {};
    TILEOPS_UNROLL
    for (int i = 0; i < kCount; ++i) {
      if (destinations[i] != kLost<Destination>) {
        claims.leads[i] = claim(destinations[i], claims.slots[i]);
        claims.follows[i] = !claims.leads[i];
      }
      tileops::sync_wave();  // or nvcc lets the lanes stay diverged
    }
    return claims;
  }

  TILEOPS_DEVICE void release(uint32_t slot) const { owners_[slot] = kLost<Destination>; }

 private:
  // Neighbours try neighbouring slots, which lie in different banks.
  TILEOPS_DEVICE bool claim(Destination destination, uint32_t& slot) const {
    using namespace tileops;
    const Destination line = destination / kBanks;
    const uint32_t hash = scrambled(static_cast<uint32_t>(line ^ line >> 16 >> 16));
    slot = static_cast<uint32_t>(destination) + (hash >> (32 - kSlotBits));
    for (;; slot += hash >> 8 | 1) {
      slot %= kSlots;
      Destination owner = atomic_load(owners_ + slot, MemoryOrder::kRelaxed, MemoryScope::kBlock);
      if (owner == kLost<Destination>)
        owner = atomic_cas(owners_ + slot, owner, destination, MemoryOrder::kRelaxed,
                           MemoryScope::kBlock);
      if (owner == kLost<Destination> || owner == destination) return owner != destination;
    }
  }

  Destination* owners_;
};

// Reduces a batch to one entry a destination. An entry is `kWidth` cells.
template <class Reducer, class Destination, int kWidth, int kSlotBits>
class BatchCombiner {
 public:
  using Cell = typename Reducer::Cell;
  using Entry = Tile<Cell, kWidth>;
  using Slots = BatchSlots<Destination, kSlotBits>;
  static constexpr int kBytes =
      kRecentBytes + Slots::kSlots * (sizeof(Entry) + sizeof(Destination));

  TILEOPS_DEVICE explicit BatchCombiner(Reducer reducer) : reducer_(reducer) {}

  // A leader's entry becomes the total for its destination, and a follower's destination becomes
  // kLost. The whole block calls this, after is_crowded().
  template <int kCount>
  TILEOPS_DEVICE void combine(Tile<Destination, kCount>& destinations,
                              Tile<Entry, kCount>& entries) {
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
    const auto claims = slots.claim(destinations);
    TILEOPS_UNROLL
    for (int i = 0; i < kCount; ++i) {
      if (claims.follows[i]) hand_in(entries[i], claims.slots[i]);
      tileops::sync_wave();
    }
    tileops::sync_block();
    TILEOPS_UNROLL
    for (int i = 0; i < kCount; ++i) {
      if (claims.follows[i]) destinations[i] = kLost<Destination>;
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
