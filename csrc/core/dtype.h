// Element types as run-time values. A switch on one goes the same way for a whole wave or run,
// which costs far less than a kernel per type.
#pragma once

#include <tileops/bits.h>

#include <cstdint>
#include <type_traits>

#include "core/type_table.h"

namespace torch_tileops {

using std::int64_t;
using std::uint32_t;
using std::uint64_t;
using tileops::BFloat16;
using tileops::bit_cast;
using tileops::Float16;

#define TILEOPS_ROW(name, ...) name,
enum class DType : std::uint8_t { TILEOPS_TYPE_TABLE(TILEOPS_ROW) };
#undef TILEOPS_ROW

// A row of the type table, for the host.
struct TypeFacts {
  DType type;
  int width;
  DType accumulator;
  Kind kind;
  int exponent_bits;
  const char* name;
};

#define TILEOPS_ROW(name, Element, accumulator, kind, exponent_bits, scalar_type, text) \
  {DType::name, sizeof(Element), DType::accumulator, Kind::kind, exponent_bits, text},
inline constexpr TypeFacts kTypes[] = {TILEOPS_TYPE_TABLE(TILEOPS_ROW)};
#undef TILEOPS_ROW

constexpr const TypeFacts& facts_of(DType type) { return kTypes[static_cast<int>(type)]; }

// From a DType to its C++ type, and back.
template <DType kType>
struct Stored;
template <class Element>
struct Named;

// NOLINTBEGIN(bugprone-macro-parentheses)
#define TILEOPS_ROW(name, T, ...)               \
  template <>                                   \
  struct Stored<DType::name> {                  \
    using Element = T;                          \
  };                                            \
  template <>                                   \
  struct Named<T> {                             \
    static constexpr DType kType = DType::name; \
  };
// NOLINTEND(bugprone-macro-parentheses)
TILEOPS_TYPE_TABLE(TILEOPS_ROW)
#undef TILEOPS_ROW

// A "narrow float" is one of fewer bytes than float32. It is computed with as a float32.
inline constexpr auto kFirstFloat = static_cast<DType>(static_cast<int>(DType::kInt64) + 1);
inline constexpr auto kLastNarrowFloat = static_cast<DType>(static_cast<int>(DType::kFloat32) - 1);

TILEOPS_HOST_DEVICE constexpr bool is_float(DType type) { return type >= kFirstFloat; }
constexpr bool is_narrow_float(DType type) { return is_float(type) && type <= kLastNarrowFloat; }
constexpr bool accumulates_in_float32(DType type) {
  return facts_of(type).accumulator == DType::kFloat32;
}

static_assert(
    [] {
      bool is_ordered = true;
      for (const TypeFacts& row : kTypes) {
        is_ordered &= is_float(row.type) == (row.kind == Kind::kFloat);
        is_ordered &= is_narrow_float(row.type) == (is_float(row.type) && row.width < 4);
      }
      return is_ordered;
    }(),
    "the type table must list the integers up to int64, then the floats from narrow to wide");

// Device code cannot read kTypes, so these hold a fact about all types in one word.
inline constexpr int kBitsPerWidth = 4;
inline constexpr uint64_t kAllWidths = [] {
  uint64_t widths = 0;
  for (const TypeFacts& row : kTypes)
    widths |= static_cast<uint64_t>(row.width) << kBitsPerWidth * static_cast<int>(row.type);
  return widths;
}();
inline constexpr int kFloatWidths = [] {
  int widths = 0;  // Each is a power of two, and so has a bit of its own.
  for (const TypeFacts& row : kTypes) widths |= is_float(row.type) ? row.width : 0;
  return widths;
}();

TILEOPS_HOST_DEVICE int width_of(DType type) {
  return static_cast<int>(kAllWidths >> kBitsPerWidth * static_cast<int>(type) &
                          ((1 << kBitsPerWidth) - 1));
}

template <class Bits>
inline constexpr bool kIsWidthOfAFloat = (kFloatWidths & sizeof(Bits)) != 0;

// Calls visit(T{}) with the C++ type of `type` if that is among the table's rows from kFrom to kTo,
// which are tried in that order, up or down. Calls otherwise() if not.
template <DType kFrom, DType kTo, class Visit, class Otherwise>
TILEOPS_HOST_DEVICE auto with_type_among(DType type, Visit&& visit, Otherwise&& otherwise) {
  if (type == kFrom) return visit(typename Stored<kFrom>::Element{});
  if constexpr (kFrom == kTo) {
    return otherwise();
  } else {
    constexpr auto kNext = static_cast<DType>(static_cast<int>(kFrom) + (kFrom < kTo ? 1 : -1));
    return with_type_among<kNext, kTo>(type, visit, otherwise);
  }
}

// The same for a type that is known to be among them.
template <DType kFrom, DType kTo, class Visit>
TILEOPS_HOST_DEVICE auto with_type_among(DType type, Visit&& visit) {
  if constexpr (kFrom == kTo) {
    return visit(typename Stored<kFrom>::Element{});
  } else {
    if (type == kFrom) return visit(typename Stored<kFrom>::Element{});
    constexpr auto kNext = static_cast<DType>(static_cast<int>(kFrom) + (kFrom < kTo ? 1 : -1));
    return with_type_among<kNext, kTo>(type, visit);
  }
}

template <class Visit>
TILEOPS_HOST_DEVICE auto with_narrow_float(DType type, Visit&& visit) {
  return with_type_among<kFirstFloat, kLastNarrowFloat>(type, visit);
}

// For a type that accumulates_in_float32().
template <class Visit>
TILEOPS_HOST_DEVICE auto with_float32_or_narrower(DType type, Visit&& visit) {
  return with_type_among<DType::kFloat32, kFirstFloat>(type, visit);
}

template <class Visit>
TILEOPS_HOST_DEVICE auto with_float_type(DType type, Visit&& visit) {
  return with_type_among<DType::kFloat32, kFirstFloat>(type, visit,
                                                       [&] { return visit(double{}); });
}

template <class Visit>
TILEOPS_HOST_DEVICE auto with_integer_type(DType type, Visit&& visit) {
  switch (type) {
#define TILEOPS_ROW(name, Element, ...)                                 \
  case DType::name:                                                     \
    if constexpr (DType::name < DType::kInt64) return visit(Element{}); \
    break;
    TILEOPS_TYPE_TABLE(TILEOPS_ROW)  // NOLINT(bugprone-branch-clone)
#undef TILEOPS_ROW
  }
  return visit(int64_t{});
}

// For any type that the accumulator `Value` can meet. An integer one never meets a float.
template <class Value, class Visit>
TILEOPS_HOST_DEVICE auto with_type_for(DType type, Visit&& visit) {
  if constexpr (std::is_floating_point_v<Value>) {
    return with_type_among<DType::kFloat32, kFirstFloat>(type, visit, [&] {
      if (type == DType::kFloat64) return visit(double{});
      return with_integer_type(type, visit);
    });
  } else {
    return with_integer_type(type, visit);
  }
}

// Calls visit(Bits{}) with the unsigned type of 1, 2, 4 or 8 bytes.
template <class Visit>
TILEOPS_HOST_DEVICE auto with_bits_of_width(int width, Visit&& visit) {
  if (width == 1) return visit(std::uint8_t{});
  if (width == 2) return visit(std::uint16_t{});
  if (width == 4) return visit(uint32_t{});
  return visit(uint64_t{});
}

inline bool is_signed(DType type) {
  return with_integer_type(type, [](auto element) { return std::is_signed_v<decltype(element)>; });
}

template <class To, class From>
TILEOPS_HOST_DEVICE To convert(From from) {
  if constexpr (std::is_class_v<From> || std::is_class_v<To>) {
    return static_cast<To>(static_cast<float>(from));
  } else {
    return static_cast<To>(from);
  }
}

template <class T>
struct TypedBuffer {
  T* data;

  template <class Value>
  TILEOPS_HOST_DEVICE Value load(int64_t offset) const {
    return convert<Value>(data[offset]);
  }

  template <class Value>
  TILEOPS_HOST_DEVICE void store(int64_t offset, Value value) const {
    data[offset] = convert<T>(value);
  }
};

// Memory and the type of its elements.
struct Buffer {
  void* data = nullptr;
  DType type = DType::kInt8;

  template <class T>
  TILEOPS_HOST_DEVICE T* as() const {
    return static_cast<T*>(data);
  }

  // Calls visit(TypedBuffer<T>), so that a loop switches on the type once.
  template <class Value, class Visit>
  TILEOPS_HOST_DEVICE auto typed_for(Visit visit) const {
    return with_type_for<Value>(type, [&](auto element) {
      return visit(TypedBuffer<decltype(element)>{as<decltype(element)>()});
    });
  }

  template <class Value>
  TILEOPS_HOST_DEVICE Value load(int64_t offset) const {
    return typed_for<Value>([&](auto typed) { return typed.template load<Value>(offset); });
  }

  template <class Value>
  TILEOPS_HOST_DEVICE void store(int64_t offset, Value value) const {
    typed_for<Value>([&](auto typed) { typed.store(offset, value); });
  }
};

}  // namespace torch_tileops
