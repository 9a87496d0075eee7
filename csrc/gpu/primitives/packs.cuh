// Neighbouring elements that move in one access.
#pragma once

#include <tileops/tileops.h>

#include "core/calls.h"
#include "gpu/primitives/walk.cuh"
#include "gpu/runtime/limits.h"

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

// Whether every row of an operand is made of aligned packs of `pack` elements.
inline bool moves_in_packs(const Layout& layout, int operand, const void* data, int width,
                           int pack) {
  if (layout.inner.rank() == 0) return false;
  const Axis& last = layout.axes[layout.inner.end - 1];
  int64_t multiples = last.size.value();
  for (int axis = 0; axis + 1 < layout.inner.end; ++axis)
    multiples |= layout.axes[axis].stride[operand];
  for (int part = 0; operand == kTarget && part < layout.part_count; ++part) {
    multiples |= layout.parts[part].target_stride;
  }
  return last.stride[operand] == 1 && !last.moves_index() && multiples % pack == 0 &&
         reinterpret_cast<std::uintptr_t>(data) % (static_cast<std::size_t>(pack) * width) == 0;
}

// Only floats of up to 4 bytes are read as packs of values.
inline bool moves_in_packs(const Layout& layout, int operand, const Buffer& buffer,
                           int pack = kValuePack) {
  return accumulates_in_float32(buffer.type) &&
         moves_in_packs(layout, operand, buffer.data, width_of(buffer.type), pack);
}

inline bool moves_in_packs(const Layout& layout, const Messages& messages, int pack = kValuePack) {
  int64_t multiples = 0;
  for (int part = 0; part < messages.part_count; ++part)
    multiples |= messages.parts[part].source_stride;
  const bool weighs_elements = messages.weight.data != nullptr && layout.inner.rank() > 0 &&
                               layout.axes[layout.inner.end - 1].stride[kWeight] != 0;
  return multiples % pack == 0 && !weighs_elements && !messages.gate.exists();
}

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
