// Readers bring one thread's entries from global memory into a table.
//
// read<kDepth>(step, gap, table) takes kDepth packs of kPack entries, `gap` steps apart, and starts
// every load before it uses any: memory runs at full speed only with that much in flight.
#pragma once

#include <tileops/tileops.h>

#include "gpu/table.cuh"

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

// One part of an index, as far as a table can see.
struct PartRange {
  uint32_t size;
  uint32_t bits_limit;

  PartRange() = default;
  TILEOPS_DEVICE explicit PartRange(const IndexPart& part)
      : size(static_cast<uint32_t>(part.size.value())),
        bits_limit(static_cast<uint32_t>(part.bits_limit)) {}

  // Appends this part to a row-major bin. A bin that is lost stays lost.
  template <class Bits>
  TILEOPS_DEVICE uint32_t append(uint32_t bin, Bits index) const {
    const bool is_valid = (bin != kNoTableBin) & (index < bits_limit);
    return is_valid ? bin * size + static_cast<uint32_t>(index) : kNoTableBin;
  }
};

// Reads values of any type through an index of any type. Packs of one entry may have any stride and
// any number of index parts; longer packs are contiguous and have one part.
template <class Reducer, int kEntries>
class ValueReader {
 public:
  using Value = typename Reducer::Value;
  using Cell = typename Reducer::Cell;
  static constexpr int kPack = kEntries;
  static constexpr int kFullDepth = kPack == 1 ? 8 : 16 / sizeof(Value);  // what 64 registers hold

  TILEOPS_DEVICE ValueReader(const Scatter& call, Reducer reducer, Point origin)
      : call_(call),
        reducer_(reducer),
        origin_(origin),
        value_origin_(call.layout.offset(kValues, origin)),
        index_origin_(call.layout.offset(kIndex, origin)),
        value_width_(call.values.data != nullptr ? width_of(call.values.type) : 0) {}

  template <int kDepth>
  TILEOPS_DEVICE void read(int64_t step, int gap, Table<Reducer>& table) const {
    uint32_t words[kDepth][Pack<tileops::BitsOf<Value>, kPack>::kWords] = {};
    load_values(step, gap, words);
    uint32_t bins[kDepth * kPack] = {};
    TILEOPS_NO_UNROLL
    for (int part = 0; part < (kPack > 1 ? 1 : call_.layout.part_count); ++part) {
      append_index<kDepth>(part, step, gap, bins);
    }
    Cell cells[kDepth * kPack];
    encode_values(words, cells);
    table.add(bins, cells);
  }

 private:
  TILEOPS_DEVICE int64_t stride_of(int operand) const {
    return kPack > 1 ? 1 : call_.layout.step_axis().stride[operand];
  }

  template <class Bits, int kDepth, int kRoom>
  TILEOPS_DEVICE static void load_packs(const void* base, int64_t offset, int64_t gap,
                                        uint32_t (&words)[kDepth][kRoom]) {
    const Bits* address = static_cast<const Bits*>(base) + offset;
    TILEOPS_UNROLL
    for (int d = 0; d < kDepth; ++d) Pack<Bits, kPack>::load(address + d * gap, words[d]);
  }

  template <int kDepth, int kRoom>
  TILEOPS_DEVICE void load_values(int64_t step, int gap, uint32_t (&words)[kDepth][kRoom]) const {
    const int64_t stride = stride_of(kValues);
    const auto load_as = [&](auto bits) {
      load_packs<decltype(bits)>(call_.values.data, value_origin_ + step * stride, gap * stride,
                                 words);
    };
    if (value_width_ == sizeof(Value)) return load_as(tileops::BitsOf<Value>{});
    if (value_width_ == 2) return load_as(std::uint16_t{});
    if (value_width_ == 1) return load_as(std::uint8_t{});
    if (value_width_ == 4) return load_as(uint32_t{});
  }

  template <int kDepth>
  TILEOPS_DEVICE void append_index(int part, int64_t step, int gap,
                                   uint32_t (&bins)[kDepth * kPack]) const {
    const IndexPart& index = call_.layout.parts[part];
    const int64_t origin = part == 0 ? index_origin_ : call_.layout.offset(kIndex + part, origin_);
    const int64_t stride = stride_of(kIndex + part);
    const PartRange range(index);
    with_bits_of_width(width_of(index.values.type), [&](auto bits) {
      using Packed = Pack<decltype(bits), kPack>;
      uint32_t words[kDepth][Packed::kWords];
      load_packs<decltype(bits)>(index.values.data, origin + step * stride, gap * stride, words);
      TILEOPS_UNROLL
      for (int i = 0; i < kDepth * kPack; ++i) {
        bins[i] = range.append(bins[i], Packed::element(words[i / kPack], i % kPack));
      }
    });
  }

  template <int kDepth, int kRoom>
  TILEOPS_DEVICE void encode_values(const uint32_t (&words)[kDepth][kRoom],
                                    Cell (&cells)[kDepth * kPack]) const {
    TILEOPS_UNROLL
    for (Cell& cell : cells) cell = reducer_.encode(1);
    if (std::is_same_v<Reducer, Sum<std::int32_t>> && value_width_ == 0) return;
    with_type_for<Value>(call_.values.type, [&](auto type) {
      using T = decltype(type);
      using Bits = tileops::BitsOf<T>;
      if constexpr (sizeof(T) <= sizeof(Value)) {
        TILEOPS_UNROLL
        for (int i = 0; i < kDepth * kPack; ++i) {
          const auto bits = Pack<Bits, kPack>::element(words[i / kPack], i % kPack);
          cells[i] = reducer_.encode(convert<Value>(bit_cast<T>(static_cast<Bits>(bits))));
        }
      }
    });
  }

  const Scatter& call_;
  Reducer reducer_;
  Point origin_;
  int64_t value_origin_;
  int64_t index_origin_;
  int value_width_;
};

// Counts a contiguous index of one or two bytes. Memory delivers such entries so fast that each has
// about ten instructions, so the width is fixed at compile time.
template <class Bits, int kParts>
class CountReader {
 public:
  using Reducer = Sum<std::int32_t>;
  static constexpr int kPack = kCountPackBytes / sizeof(Bits);
  static constexpr int kFullDepth = 4 / kParts;

  TILEOPS_DEVICE CountReader(const Scatter& call, Reducer, Point origin) {
    TILEOPS_UNROLL
    for (int part = 0; part < kParts; ++part) {
      const IndexPart& index = call.layout.parts[part];
      parts_[part] = index.values.as<const Bits>() + call.layout.offset(kIndex + part, origin);
      ranges_[part] = PartRange(index);
    }
  }

  template <int kDepth>
  TILEOPS_DEVICE void read(int64_t step, int gap, Table<Reducer>& table) const {
    using Packed = Pack<Bits, kPack>;
    uint32_t words[kDepth][kParts][Packed::kWords];
    TILEOPS_UNROLL
    for (int i = 0; i < kDepth * kParts; ++i) {
      Packed::load(parts_[i % kParts] + step + i / kParts * gap, words[i / kParts][i % kParts]);
    }
    TILEOPS_UNROLL
    for (int i = 0; i < kDepth * kPack; ++i) {
      uint32_t bin = 0;
      bool is_valid = true;
      TILEOPS_UNROLL
      for (int part = 0; part < kParts; ++part) {
        const uint32_t index = Packed::element(words[i / kPack][part], i % kPack);
        bin = bin * ranges_[part].size + index;
        is_valid &= index < ranges_[part].bits_limit;
      }
      table.count(is_valid ? bin : kNoTableBin);
    }
  }

 private:
  const Bits* parts_[kParts];
  PartRange ranges_[kParts];
};

}  // namespace torch_tileops::gpu
