// A thread's entries of an atomic call: what they read, and what they return.
#pragma once

#include <tileops/tileops.h>

#include "core/calls.h"
#include "gpu/primitives/walk.cuh"

namespace torch_tileops::gpu {

template <class Word, class Step, int kCount>
class Entries {
 public:
  using Words = Tile<Word, kCount>;

  // The entries `first`, `first + gap` and so on, as far as they come before `end`.
  TILEOPS_DEVICE Entries(const Atomic& call, int64_t first, int gap, int64_t end)
      : call_(call), first_(first), gap_(gap), end_(end) {}

  // Each entry's element, numbered row-major, or kLost.
  TILEOPS_DEVICE Tile<Step, kCount> bins() const {
    Tile<Step, kCount> bins;
    read_bins(call_.layout, {}, steps().at, bins);
    if (call_.mask != nullptr) {
      const auto* mask = reinterpret_cast<const std::uint8_t*>(call_.mask);
      const auto offsets = walk_offsets(call_.layout, kMask, steps().at);
      bins = bins.generate([&](int i) { return mask[offsets[i]] != 0 ? bins[i] : kLost<Step>; });
    }
    return is_whole() ? bins
                      : bins.generate([&](int i) { return exists(i) ? bins[i] : kLost<Step>; });
  }

  TILEOPS_DEVICE Words values() const { return bits_of(call_.values, kValues); }
  TILEOPS_DEVICE Words expected() const { return bits_of(call_.expected, kExpected); }

  TILEOPS_DEVICE void store_old(const Words& bits) const {
    with_bits_in<Word>(call_.operation.width(), [&](auto type) {
      auto* old = static_cast<decltype(type)*>(call_.old) + first_;
      TILEOPS_UNROLL
      for (int i = 0; i < kCount; ++i) {
        if (exists(i)) old[i * gap_] = static_cast<decltype(type)>(bits[i]);
      }
    });
  }

 private:
  TILEOPS_DEVICE bool exists(int i) const {
    return i * gap_ < static_cast<std::make_signed_t<Step>>(end_ - first_);
  }
  TILEOPS_DEVICE bool is_whole() const { return exists(kCount - 1); }
  // Made anew for each use, which costs less than their registers would.
  TILEOPS_DEVICE Steps<Step, kCount> steps() const {
    return {first_, static_cast<Step>(gap_), end_};
  }

  TILEOPS_DEVICE Words bits_of(const void* data, int operand) const {
    return with_bits_in<Word>(call_.operation.width(), [&](auto type) {
      const auto* bits = static_cast<const decltype(type)*>(data);
      if (call_.layout.is_constant(operand)) return Words::full(*bits);
      return tileops::cast<Word>(
          tileops::gather(bits, walk_offsets(call_.layout, operand, steps().at)));
    });
  }

  const Atomic& call_;
  Step first_;
  int gap_;
  Step end_;
};

// What entries return: their `bits`, or 0 if they are left out, and so have the `spare` cell.
template <class Word, int kCount>
TILEOPS_DEVICE auto found_by(const Tile<uint32_t, kCount>& bins, uint32_t spare,
                             const Tile<Word, kCount>& bits) {
  return bits.generate([&](int i) { return bins[i] == spare ? 0 : bits[i]; });
}

// A single entry, numbered with 64 bits, so that it serves a call of any size.
template <class Word>
struct OneEntry : Entries<Word, uint64_t, 1> {
  TILEOPS_DEVICE OneEntry(const Atomic& call, int64_t number, bool exists = true)
      : Entries<Word, uint64_t, 1>(call, exists ? number : 1, 1, exists ? number + 1 : 1) {}

  // kNoBin if it has none.
  TILEOPS_DEVICE int64_t bin() const { return static_cast<int64_t>(this->bins()[0]); }
};

}  // namespace torch_tileops::gpu
