// A block's way to the sums in global memory, where atomics on one address would take turns. The
// first limbs that it meets, and so any crowded ones, get a cell in shared memory.
#pragma once

#include "gpu/primitives/block.cuh"
#include "gpu/primitives/walk.cuh"
#include "gpu/scatter/integer/integer.h"
#include "gpu/scatter/integer/sums.cuh"

namespace torch_tileops::gpu {

// An int64 in shared memory, as two words: only those have an atomic addition on every GPU.
struct SplitCell {
  uint32_t* lower;
  std::int32_t* upper;

  TILEOPS_DEVICE void clear() const { *lower = *upper = 0; }

  // Returns what is left for the upper word.
  TILEOPS_DEVICE std::int32_t add_lower(int64_t amount) const {
    const uint32_t old = tileops::atomic_add(lower, static_cast<uint32_t>(amount),
                                             MemoryOrder::kRelaxed, MemoryScope::kBlock);
    return static_cast<std::int32_t>((amount + old) >> 32);
  }

  // Returns the word from before.
  TILEOPS_DEVICE std::int32_t add_upper(std::int32_t amount) const {
    return tileops::atomic_add(upper, amount, MemoryOrder::kRelaxed, MemoryScope::kBlock);
  }
};

template <class Value>
class LimbCache {
 public:
  static constexpr int kWords = 3 * kCachedLimbs;

  // Its kWords must be cleared.
  TILEOPS_DEVICE LimbCache(uint32_t* words, const Sums& sums) : keys_(words), sums_(sums) {}

  // An amount has at most 62 bits.
  template <int kCount>
  TILEOPS_DEVICE void add(Tile<uint32_t, kCount> cells, Tile<Addend, kCount> addends) const {
    TILEOPS_UNROLL
    for (int i = 0; i < kCount; ++i) {
      if (addends[i].amount != 0) addends[i] = absorb(cells[i], addends[i]);
    }
    int64_t any_carry = 0;
    if constexpr (kCount > 1) {  // so that these are in flight together
      addends =
          addends.generate([&](int i) { return sums_.add_once<Value>(cells[i], addends[i]); });
    }
    for (const Addend& addend : addends.elements) any_carry |= addend.amount;
    if (any_carry == 0) return;
    TILEOPS_NO_UNROLL
    for (int i = 0; i < kCount; ++i, rotate(cells), rotate(addends))
      sums_.add<Value>(cells[0], addends[0]);
  }

  // The whole block calls this last, after a barrier.
  TILEOPS_DEVICE void drain() const {
    for_each_in_block(kCachedLimbs, [&](int slot) {
      const uint32_t key = ~keys_[slot];
      const SplitCell cell = cell_in(slot);
      sums_.add<Value>(key >> kLimbBits, {static_cast<int>(key & ((1 << kLimbBits) - 1)),
                                          shifted_left(*cell.upper, 32) + *cell.lower});
    });
  }

 private:
  static constexpr int kLimbBits = 7;
  static_assert(FixedPoint<Value>::kLimbs < 1 << kLimbBits);

  TILEOPS_DEVICE SplitCell cell_in(uint32_t slot) const {
    return {keys_ + kCachedLimbs + slot,
            reinterpret_cast<std::int32_t*>(keys_) + 2 * kCachedLimbs + slot};
  }

  // Returns what must still go to global memory: all of it, or a carry.
  TILEOPS_DEVICE Addend absorb(uint32_t cell, Addend addend) const {
    using namespace tileops;
    const uint32_t key = ~(cell << kLimbBits | addend.limb);  // never 0, which marks a free slot
    const uint32_t slot = mul_hi<uint32_t>(key * 0x9e3779b9U, kCachedLimbs);
    uint32_t owner = atomic_load(keys_ + slot, MemoryOrder::kRelaxed, MemoryScope::kBlock);
    if (owner == 0)
      owner = atomic_cas(keys_ + slot, 0U, key, MemoryOrder::kRelaxed, MemoryScope::kBlock);
    if (owner != 0 && owner != key) return addend;
    const std::int32_t upper = cell_in(slot).add_lower(addend.amount);
    return {addend.limb + 2, carry_of(cell_in(slot).add_upper(upper), upper)};
  }

  uint32_t* keys_;
  const Sums& sums_;
};

}  // namespace torch_tileops::gpu
