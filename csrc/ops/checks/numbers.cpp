#include "ops/checks/numbers.h"

#include <ATen/core/Formatting.h>

#include <cmath>
#include <cstring>
#include <limits>

#include "ops/checks/types.h"

namespace torch_tileops::ops {
namespace {

// Calls visit(T{}) with the C++ type of a float of 8 bits.
template <class Visit>
auto with_float8_type(at::ScalarType type, Visit visit) {
  switch (type) {
    case at::kFloat8_e4m3fn: return visit(c10::Float8_e4m3fn{});
    case at::kFloat8_e4m3fnuz: return visit(c10::Float8_e4m3fnuz{});
    case at::kFloat8_e5m2: return visit(c10::Float8_e5m2{});
    case at::kFloat8_e5m2fnuz: return visit(c10::Float8_e5m2fnuz{});
    default: return visit(c10::Float8_e8m0fnu{});
  }
}

// 0 passes even for the type of bare exponents, since it is the default `fill_value`.
bool float8_holds(double value, at::ScalarType type) {
  return value == 0 || std::isnan(value) || with_float8_type(type, [&](auto element) {
           using Limits = std::numeric_limits<decltype(element)>;
           if (std::isinf(value)) return Limits::has_infinity;
           return value >= static_cast<float>(Limits::lowest()) &&
                  value <= static_cast<float>(Limits::max());
         });
}

bool uint64_holds(const at::Scalar& value) {
  const double real = value.toComplexDouble().real();
  return real >= 0 &&
         (value.isIntegral(/*includeBool=*/true) || (real == std::floor(real) && real < 0x1p64));
}

bool float_holds(double value, DType type) {
  return !std::isfinite(value) || with_type_for<double>(type, [&](auto element) {
    if constexpr (std::is_integral_v<decltype(element)>) return false;
    return std::isfinite(convert<double>(convert<decltype(element)>(value)));
  });
}

bool integer_holds(const at::Scalar& value, at::ScalarType type) {
  int64_t whole = 0;
  if (value.isIntegral(/*includeBool=*/true)) {
    if (value.type() == at::kUInt64) return false;
    whole = value.toLong();
  } else {
    const double real = value.toComplexDouble().real();
    if (real != std::floor(real) || real < -0x1p63 || real >= 0x1p63) return false;
    whole = static_cast<int64_t>(real);
  }
  if (type == at::kBool) return whole == 0 || whole == 1;
  return with_integer_type(kernel_type(type), [&](auto element) {
    return static_cast<decltype(element)>(whole) == whole;
  });
}

bool holds(at::ScalarType type, const at::Scalar& value) {
  const c10::complex<double> number = value.toComplexDouble();
  if (number.imag() != 0 && !at::isComplexType(type)) return false;
  if (type == at::kUInt64) return uint64_holds(value);
  if (c10::isFloat8Type(type)) return float8_holds(number.real(), type);
  const DType element = kernel_type(type);
  if (!is_float(element)) return integer_holds(value, type);
  return float_holds(number.real(), element) && float_holds(number.imag(), element);
}

template <class T>
Bits128 bytes_of(T value) {
  Bits128 bits = {};
  std::memcpy(&bits, &value, sizeof(value));
  return bits;
}

}  // namespace

void check_number(std::string_view name, const at::Scalar& value, at::ScalarType type) {
  // A symbolic one is checked when the traced program runs, and a wrong type by the op.
  if (value.isSymbolic() || !is_among(type, Types::kMovable)) return;
  TORCH_CHECK_VALUE(holds(type, value), name, " must be a number that ", name_of(type),
                    " can hold, but is ", value);
}

Bits128 bits_of(const at::Scalar& value, at::ScalarType type) {
  const c10::complex<double> number = value.toComplexDouble();
  if (type == at::kComplexDouble) return bytes_of(number);
  if (type == at::kComplexFloat) return bytes_of(c10::complex<float>(number));
  if (type == at::kComplexHalf)
    return bytes_of(c10::complex<c10::Half>(c10::complex<float>(number)));
  if (type == at::kUInt64) return bytes_of(value.toUInt64());
  if (c10::isFloat8Type(type)) {
    const auto real = static_cast<float>(number.real());
    return with_float8_type(type, [&](auto element) { return bytes_of(decltype(element)(real)); });
  }
  const DType element = kernel_type(type);
  Bits128 bits = {};
  const Buffer buffer = {&bits, element};
  if (value.isIntegral(/*includeBool=*/true) && !is_float(element)) {
    buffer.store(0, value.toLong());
  } else {
    buffer.store(0, number.real());
  }
  return bits;
}

}  // namespace torch_tileops::ops
