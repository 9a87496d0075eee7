// Element types as run-time values. A switch on one is uniform over a wave or a chunk, which costs
// far less than a kernel per type.
#pragma once

#include <tileops/bits.h>
#include <tileops/half.h>

#include <cstdint>
#include <type_traits>

namespace torch_tileops {

using std::int64_t;
using std::uint32_t;
using std::uint64_t;
using tileops::BFloat16;
using tileops::bit_cast;
using tileops::Float16;

// bool travels as kUInt8, and a complex number as two reals.
enum class DType : std::uint8_t {
  kInt8,
  kUInt8,
  kInt16,
  kUInt16,
  kInt32,
  kUInt32,
  kInt64,
  kFloat16,
  kBFloat16,
  kFloat32,
  kFloat64,
};

// Calls visit(T{}) with the C++ type of an integer `type`.
template <class Visit>
TILEOPS_HOST_DEVICE auto with_integer_type(DType type, Visit&& visit) {
  switch (type) {
    case DType::kInt8: return visit(std::int8_t{});
    case DType::kUInt8: return visit(std::uint8_t{});
    case DType::kInt16: return visit(std::int16_t{});
    case DType::kUInt16: return visit(std::uint16_t{});
    case DType::kInt32: return visit(std::int32_t{});
    case DType::kUInt32: return visit(std::uint32_t{});
    default: return visit(std::int64_t{});
  }
}

// The same for any type that `Value` can meet: an integer accumulator never meets a float.
template <class Value, class Visit>
TILEOPS_HOST_DEVICE auto with_type_for(DType type, Visit&& visit) {
  if constexpr (std::is_floating_point_v<Value>) {
    if (type == DType::kFloat32) return visit(float{});
    if (type == DType::kBFloat16) return visit(BFloat16{});
    if (type == DType::kFloat16) return visit(Float16{});
    if (type == DType::kFloat64) return visit(double{});
  }
  return with_integer_type(type, visit);
}

// Calls visit(Bits{}) with the unsigned type of 1, 2, 4 or 8 bytes.
template <class Visit>
TILEOPS_HOST_DEVICE auto with_bits_of_width(int width, Visit&& visit) {
  if (width == 1) return visit(std::uint8_t{});
  if (width == 2) return visit(std::uint16_t{});
  if (width == 4) return visit(uint32_t{});
  return visit(uint64_t{});
}

TILEOPS_HOST_DEVICE bool is_float(DType type) { return type >= DType::kFloat16; }

inline bool is_signed(DType type) {
  return with_integer_type(type, [](auto element) { return std::is_signed_v<decltype(element)>; });
}

TILEOPS_HOST_DEVICE int width_of(DType type) {
  constexpr uint64_t kWidths = 0x84228442211;  // a hex digit per type, the first type last
  return static_cast<int>(kWidths >> 4 * static_cast<int>(type) & 0xf);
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
