// Each cell's sum in global memory, which the blocks add their integers to.
#pragma once

#include <tileops/tileops.h>

#include "core/backend.h"
#include "core/exact/limbs.h"

namespace torch_tileops::gpu {

struct Sums {
  int64_t* limbs;  // [limb, cell], so that the few limbs in use stay in the L2 cache
  double* plain;   // in their place; see keeps_limbs()
  uint32_t cells;

  // Cleared.
  static Sums allocate(const Scatter& call, Context& context);
  void finish(const Scatter& call, Context& context) const;

  // Returns the carry, which the caller must add too.
  template <class Value>
  TILEOPS_DEVICE Addend add_once(uint32_t cell, Addend addend) const {
    if (addend.amount == 0) return addend;
    if (sizeof(Value) == sizeof(float) && limbs == nullptr) {
      add_plain(cell, value_of(addend));
      return {};
    }
    const int64_t old = tileops::atomic_add(limbs + (addend.limb * cells + cell), addend.amount,
                                            MemoryOrder::kRelaxed);
    return {addend.limb + 2, carry_of(old, addend.amount)};
  }

  template <class Value>
  TILEOPS_DEVICE void add(uint32_t cell, Addend addend) const {
    TILEOPS_NO_UNROLL
    while (addend.amount != 0) addend = add_once<Value>(cell, addend);
  }

  // Adds (upper 2^32 + lower) units of `position`, where `upper` has up to 62 bits.
  template <class Value>
  TILEOPS_DEVICE void add_wide(uint32_t cell, int position, int64_t upper, uint32_t lower) const {
    if (upper == 0 && lower == 0) return;
    if (sizeof(Value) == sizeof(float) && limbs == nullptr)
      return add_plain(cell, (static_cast<double>(upper) * 0x1p32 + lower) * unit_of(position));
    const int limb = position >> kLimbShift, shift = position & (kLimbStep - 1);
    const int64_t moved = shifted_left(upper, shift);
    const bool fits = moved >> shift == upper;
    auto addends = tileops::Tile<Addend, 2>{
        {{limb, shifted_left(lower, shift)},
         {limb + 1, fits ? moved : int64_t{static_cast<uint32_t>(moved)}}}};
    for (Addend& addend : addends.elements) addend = add_once<Value>(cell, addend);
    addends[0].limb = limb + 2;
    if (!fits) addends[0].amount += upper >> (kLimbStep - shift);
    for (const Addend& addend : addends.elements) add<Value>(cell, addend);
  }

  TILEOPS_DEVICE void add_plain(uint32_t cell, double value) const {
    tileops::vendor::fetch<tileops::AtomicOp::kAdd>(plain + cell, value, MemoryOrder::kRelaxed,
                                                    MemoryScope::kDevice);
  }

 private:
  using Format = FixedPoint<float>;

  TILEOPS_DEVICE static double unit_of(int position) {
    constexpr int kBias = 1023;
    return bit_cast<double>(int64_t{position + Format::kLowestExponent + kBias} << 52);
  }

  TILEOPS_DEVICE static double value_of(Addend addend) {
    using Limits = std::numeric_limits<double>;
    if (addend.limb == Format::kNans) return Limits::quiet_NaN();
    if (addend.limb == Format::kPlusInfinities) return Limits::infinity();
    if (addend.limb == Format::kMinusInfinities) return -Limits::infinity();
    return static_cast<double>(addend.amount) * unit_of(addend.limb * kLimbStep);
  }
};

}  // namespace torch_tileops::gpu
