// Neighbouring elements that move in one access.
#pragma once

#include <tileops/tileops.h>

#include "gpu/primitives/alignment.h"
#include "gpu/primitives/walk.cuh"

namespace torch_tileops::gpu {

// kCount elements that arrive in one load, or in two if they exceed 16 bytes. They stay packed in
// whole registers until they are used, since unpacking would wait for the load.
template <class Bits, int kCount>
struct Pack {
  static constexpr int kBytes = kCount * sizeof(Bits);
  static constexpr int kWords = (kBytes + 3) / 4;

  template <int kRoom>
  TILEOPS_DEVICE static void load(const void* address, uint32_t (&words)[kRoom]) {
    if constexpr (kBytes < 4) {
      words[0] = *static_cast<const Bits*>(address);
    } else {
      struct alignas(kBytes < 16 ? kBytes : 16) Words {
        uint32_t at[kWords];
      };
      const Words loaded = *static_cast<const Words*>(address);
      TILEOPS_UNROLL
      for (int i = 0; i < kWords; ++i) words[i] = loaded.at[i];
    }
  }

  // Zero-extended to 32 bits at least.
  template <int kRoom>
  TILEOPS_DEVICE static auto element(const uint32_t (&words)[kRoom], int i) {
    if constexpr (sizeof(Bits) == 8) {
      return uint64_t{words[2 * i + 1]} << 32 | words[2 * i];
    } else if constexpr (sizeof(Bits) == 4 || kCount == 1) {
      return words[i];
    } else if constexpr (sizeof(Bits) == 2) {
      return i % 2 == 0 ? words[i / 2] & 0xffff : words[i / 2] >> 16;
    } else {
      return tileops::vendor::byte_of(words[i / 4], i % 4);
    }
  }
};

template <class T, int kCount>
struct alignas(kCount * sizeof(T) < 16 ? kCount * sizeof(T) : 16) Aligned {
  Tile<T, kCount> tile;
};

template <class Value, int kPack, class Visit>
TILEOPS_DEVICE void with_pack_type(DType type, Visit visit) {
  if constexpr (kPack == 1) {
    with_type_for<Value>(type, visit);
  } else {
    with_float32_or_narrower(type, visit);
  }
}

// Starts to load the pack at each address(i). Nothing waits for them before values(), so more loads
// can start meanwhile. Those that are masked off are 0.
template <class Value, int kPack, int kCount>
class PendingPacks {
 public:
  PendingPacks() = default;

  template <class Address>
  TILEOPS_DEVICE PendingPacks(DType stored, Address address, const Mask<kCount>& mask) {
    with_bits_of_width(width_of(stored), [&](auto type) {
      using Bits = decltype(type);
      if constexpr (kPack == 1 ? sizeof(Bits) <= sizeof(Value)
                               : kIsWidthOfAFloat<Bits> && sizeof(Bits) <= sizeof(float)) {
        TILEOPS_UNROLL
        for (int i = 0; i < kCount; ++i) {
          if (mask[i]) Pack<Bits, kPack>::load(address(i), words_[i]);
        }
      }
    });
  }

  TILEOPS_DEVICE auto values(DType stored) const {
    Tile<Tile<Value, kPack>, kCount> packs;
    with_pack_type<Value, kPack>(stored, [&](auto type) {
      using Bits = tileops::BitsOf<decltype(type)>;
      TILEOPS_UNROLL
      for (int i = 0; i < kCount * kPack; ++i) {
        const auto bits =
            static_cast<Bits>(Pack<Bits, kPack>::element(words_[i / kPack], i % kPack));
        packs[i / kPack][i % kPack] = convert<Value>(bit_cast<decltype(type)>(bits));
      }
    });
    return packs;
  }

 private:
  uint32_t words_[kCount][kPack == 1 ? 2 : kPack] = {};
};

template <class Value, int kPack, int kCount, class Address>
TILEOPS_DEVICE auto load_packs(DType stored, Address address, const Mask<kCount>& mask) {
  return PendingPacks<Value, kPack, kCount>(stored, address, mask).values(stored);
}

template <class Value, int kPack>
TILEOPS_DEVICE Tile<Value, kPack> load_pack(const Buffer& buffer, int64_t offset) {
  const char* address = buffer.as<const char>() + offset * width_of(buffer.type);
  return load_packs<Value, kPack>(
      buffer.type, [=](int /*i*/) { return address; }, Mask<1>{true})[0];
}

template <class T, int kPack>
TILEOPS_DEVICE void store_pack(T* first, const Tile<T, kPack>& pack) {
  *reinterpret_cast<Aligned<T, kPack>*>(first) = {pack};
}

template <class Value, int kPack>
TILEOPS_DEVICE void store_pack(const Buffer& buffer, int64_t offset,
                               const Tile<Value, kPack>& pack) {
  with_pack_type<Value, kPack>(buffer.type, [&](auto type) {
    using T = decltype(type);
    store_pack(buffer.as<T>() + offset, tileops::map([](Value x) { return convert<T>(x); }, pack));
  });
}

}  // namespace torch_tileops::gpu
