// Readers bring one thread's entries from global memory into a table.
//
// read<kDepth>(step, gap, table) takes kDepth packs of kPack entries, `gap` steps apart, from
// `step` steps after the reader's start. It starts every load before it uses any: memory runs at
// full speed only with that much in flight.
#pragma once

#include <tileops/tileops.h>

#include "gpu/primitives/packs.cuh"
#include "gpu/runtime/api.h"
#include "gpu/scatter/table/shared_table.cuh"

namespace torch_tileops::gpu {

// One part of an index, as far as a table can see.
struct PartRange {
  uint32_t size;
  uint32_t bits_limit;

  PartRange() = default;
  TILEOPS_DEVICE explicit PartRange(const IndexPart& part)
      : size(static_cast<uint32_t>(part.size.value())),
        bits_limit(static_cast<uint32_t>(part.bits_limit)) {}

  // Appends this part to a row-major bin. Once a part is out of range, the bin stays kNoTableBin.
  template <class Bits>
  TILEOPS_DEVICE uint32_t append(uint32_t bin, Bits index) const {
    const bool is_valid = (bin != kNoTableBin) & (index < bits_limit);
    return is_valid ? bin * size + static_cast<uint32_t>(index) : kNoTableBin;
  }
};

// One operand along one column of the walk.
template <int kPack>
struct Strand {
  const char* origin;
  int width;
  int step_bytes;

  TILEOPS_DEVICE Strand(const Layout& layout, int operand, const Buffer& buffer, Point start)
      : width(width_of(buffer.type)) {
    origin = buffer.as<const char>() + layout.offset(operand, start) * width;
    step_bytes = static_cast<int>(layout.step_axis().stride[operand]) * width;
  }

  TILEOPS_DEVICE void prefetch(int step) const {
    runtime::prefetch(origin + int64_t{step} * step_bytes);
  }

  template <class Bits, int kDepth, int kRoom>
  TILEOPS_DEVICE void load(int step, int gap, uint32_t (&words)[kDepth][kRoom]) const {
    // In bytes, so that all widths share one set of addresses, and of registers to hold them.
    const char* first = origin + int64_t{step} * step_bytes;
    const int gap_bytes = gap * step_bytes;
    TILEOPS_UNROLL
    for (int d = 0; d < kDepth; ++d) {
      Pack<Bits, kPack>::load(first + int64_t{gap_bytes} * d, words[d]);
    }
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
  // Wide cells leave registers for too few loads in flight.
  static constexpr bool kPrefetches = sizeof(Cell) == 8 && kPack > 1;

  TILEOPS_DEVICE ValueReader(const Scatter& call, Reducer reducer, Point start)
      : call_(call),
        reducer_(reducer),
        start_(start),
        values_(call.layout, kValues, call.values, start),
        index_(call.layout, kIndex, call.layout.parts[0].values, start) {}

  TILEOPS_DEVICE void prefetch(int step) const {
    values_.prefetch(step);
    index_.prefetch(step);
  }

  template <int kDepth, class Sink>
  TILEOPS_DEVICE void read(int step, int gap, Sink& table) const {
    const Layout& layout = call_.layout;
    uint32_t words[kDepth][Pack<tileops::BitsOf<Value>, kPack>::kWords] = {};
    if (has_values()) {
      with_bits_of_width(values_.width, [&](auto bits) {
        if constexpr (sizeof(bits) <= sizeof(Value)) {
          values_.template load<decltype(bits)>(step, gap, words);
        }
      });
    }
    uint32_t bins[kDepth * kPack] = {};
    append_index<kDepth>(layout.parts[0], index_, step, gap, bins);
    TILEOPS_NO_UNROLL
    for (int part = 1; kPack == 1 && part < layout.part_count; ++part) {
      const Strand<kPack> index(layout, kIndex + part, layout.parts[part].values, start_);
      append_index<kDepth>(layout.parts[part], index, step, gap, bins);
    }
    Cell cells[kDepth * kPack];
    encode_values(words, cells);
    table.add(bins, cells);
  }

 private:
  // Only a count has none.
  TILEOPS_DEVICE bool has_values() const {
    return !std::is_same_v<Reducer, Sum<std::int32_t>> || call_.values.data != nullptr;
  }

  template <int kDepth>
  TILEOPS_DEVICE static void append_index(const IndexPart& part, const Strand<kPack>& index,
                                          int step, int gap, uint32_t (&bins)[kDepth * kPack]) {
    const PartRange range(part);
    with_bits_of_width(index.width, [&](auto bits) {
      using Packed = Pack<decltype(bits), kPack>;
      uint32_t words[kDepth][Packed::kWords];
      index.template load<decltype(bits)>(step, gap, words);
      TILEOPS_UNROLL
      for (int i = 0; i < kDepth * kPack; ++i) {
        const auto element = Packed::element(words[i / kPack], i % kPack);
        if constexpr (kPack > 1 && sizeof(bits) <= 4) {
          bins[i] = element;  // The table discards it if it is out of range.
        } else {
          bins[i] = range.append(bins[i], element);
        }
      }
    });
  }

  template <int kDepth, int kRoom>
  TILEOPS_DEVICE void encode_values(const uint32_t (&words)[kDepth][kRoom],
                                    Cell (&cells)[kDepth * kPack]) const {
    TILEOPS_UNROLL
    for (Cell& cell : cells) cell = reducer_.encode(1);
    if (!has_values()) return;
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
  Point start_;
  Strand<kPack> values_;
  Strand<kPack> index_;
};

// Counts a contiguous index of one or two bytes. Memory delivers such entries so fast that there is
// time for only about ten instructions each, so the width is fixed at compile time.
template <class Bits, int kParts>
class CountReader {
 public:
  using Reducer = Sum<std::int32_t>;
  static constexpr int kPack = kCountPackBytes / sizeof(Bits);
  static constexpr int kFullDepth = 4 / kParts;
  static constexpr bool kPrefetches = false;

  TILEOPS_DEVICE CountReader(const Scatter& call, Reducer, Point start) {
    TILEOPS_UNROLL
    for (int part = 0; part < kParts; ++part) {
      const IndexPart& index = call.layout.parts[part];
      parts_[part] = index.values.as<const Bits>() + call.layout.offset(kIndex + part, start);
      ranges_[part] = PartRange(index);
    }
  }

  template <int kDepth>
  TILEOPS_DEVICE void read(int step, int gap, Table<Reducer>& table) const {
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
      table.count(kParts == 1 || is_valid ? bin : kNoTableBin);
    }
  }

 private:
  const Bits* parts_[kParts];
  PartRange ranges_[kParts];
};

}  // namespace torch_tileops::gpu
