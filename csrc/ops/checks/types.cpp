#include "ops/checks/types.h"

#include <ATen/Context.h>
#include <ATen/core/Formatting.h>

#include <cmath>
#include <cstring>
#include <limits>
#include <optional>
#include <utility>

#include "ops/checks/shapes.h"

namespace torch_tileops::ops {
namespace {

constexpr std::pair<std::string_view, Reduce> kReductions[] = {
    {"sum", Reduce::kSum},   {"add", Reduce::kSum},  {"mean", Reduce::kMean},
    {"prod", Reduce::kProd}, {"mul", Reduce::kProd}, {"amax", Reduce::kMax},
    {"max", Reduce::kMax},   {"amin", Reduce::kMin}, {"min", Reduce::kMin},
    {"sub", Reduce::kSub},   {"div", Reduce::kDiv},
};

std::string_view spelling_of(Reduce reduce) {
  for (const auto& [name, known] : kReductions) {
    if (known == reduce) return name;
  }
  return "";
}

std::optional<DType> find_kernel_type(at::ScalarType type) {
  switch (type) {
    case at::kChar: return DType::kInt8;
    case at::kBool:
    case at::kByte: return DType::kUInt8;
    case at::kShort: return DType::kInt16;
    case at::kUInt16: return DType::kUInt16;
    case at::kInt: return DType::kInt32;
    case at::kUInt32: return DType::kUInt32;
    case at::kLong: return DType::kInt64;
    case at::kComplexHalf:
    case at::kHalf: return DType::kFloat16;
    case at::kBFloat16: return DType::kBFloat16;
    case at::kComplexFloat:
    case at::kFloat: return DType::kFloat32;
    case at::kComplexDouble:
    case at::kDouble: return DType::kFloat64;
    default: return std::nullopt;
  }
}

bool is_value_type(at::ScalarType type) {
  return find_kernel_type(type) && type != at::kUInt16 && type != at::kUInt32;
}

constexpr const char* kValueTypes =
    "float16, bfloat16, float32, float64, int8, uint8, int16, int32, int64, bool, complex32, "
    "complex64 or complex128";

bool is_movable_type(at::ScalarType type) {
  return find_kernel_type(type) || type == at::kUInt64 || c10::isFloat8Type(type);
}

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

void check_is_wider(at::ScalarType dtype, at::ScalarType src) {
  TORCH_CHECK_TYPE(is_value_type(dtype), "dtype must be ", kValueTypes, ", but is ",
                   name_of(dtype));
  TORCH_CHECK_TYPE(
      c10::promoteTypes(src, dtype) == dtype && at::isComplexType(src) == at::isComplexType(dtype),
      "dtype must be src's type (", name_of(src),
      ") or a wider one, and complex only if src is, but is ", name_of(dtype));
}

}  // namespace

Reduce parse_reduce(std::string_view name, bool target_is_operand) {
  for (const auto& [known, reduce] : kReductions) {
    if (known != name) continue;
    TORCH_CHECK_VALUE(target_is_operand || (reduce != Reduce::kSub && reduce != Reduce::kDiv),
                      "reduce='", name, "' works only in scatter_reduce with include_self=True; ",
                      "elsewhere reduce is 'sum', 'mean', 'prod', 'amax' or 'amin'");
    return reduce;
  }
  C10_THROW_ERROR(
      ValueError,
      c10::str("reduce must be 'sum' ('add'), 'mean', 'prod' ('mul'), 'amax' ('max')",
               target_is_operand ? ", 'amin' ('min'), 'sub' or 'div'" : " or 'amin' ('min')",
               ", but is '", name, "'"));
}

bool parse_out_of_range(std::string_view name) {
  TORCH_CHECK_VALUE(name == "raise" || name == "skip",
                    "out_of_range must be 'raise' or 'skip', but is '", name, "'");
  return name == "raise";
}

bool is_deterministic(std::optional<bool> deterministic) {
  return deterministic.value_or(at::globalContext().deterministicAlgorithms());
}

std::string name_of(at::ScalarType type) {
  return c10::str("torch.", c10::getDtypeNames(type).first);
}

std::string name_of_part(size_t part, bool is_tuple, const char* name) {
  return is_tuple ? std::string(name) + '[' + std::to_string(part) + ']' : name;
}

DType kernel_type(at::ScalarType type) {
  const std::optional<DType> found = find_kernel_type(type);
  TORCH_INTERNAL_ASSERT(found.has_value());
  return *found;
}

bool is_index_type(at::ScalarType type) {
  return find_kernel_type(type) && at::isIntegralType(type, /*includeBool=*/false);
}

bool is_float_type(at::ScalarType type) {
  return find_kernel_type(type) && at::isFloatingType(type);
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

void check_index(TensorList index, bool is_tuple, const char* name) {
  const size_t most = is_tuple ? kMaxParts : 1;
  TORCH_CHECK_VALUE(!index.empty() && index.size() <= most, name, " must have ",
                    is_tuple ? c10::str("1 to ", most, " parts") : "one part unless it is a tuple",
                    ", but has ", index.size());
  for (size_t part = 0; part < index.size(); ++part) {
    const at::ScalarType type = index[part].scalar_type();
    TORCH_CHECK_TYPE(
        is_index_type(type) || (!is_tuple && is_value_type(type) && is_known_empty(index[part])),
        name_of_part(part, is_tuple, name),
        " must be int8, uint8, int16, uint16, int32, uint32 or int64, but is ", name_of(type));
  }
  if (index.size() == 1) return;
  check_same_device(name_of_part(0, is_tuple, name).c_str(), index[0], index, is_tuple, name);
}

void check_value_type(const char* name, const Tensor& values) {
  TORCH_CHECK_TYPE(is_value_type(values.scalar_type()), name, " must be ", kValueTypes, ", but is ",
                   name_of(values.scalar_type()));
}

void check_movable_type(const char* name, const Tensor& values) {
  TORCH_CHECK_TYPE(is_movable_type(values.scalar_type()), name,
                   " must hold one float, complex number, integer or bool per element, but is ",
                   name_of(values.scalar_type()));
}

void check_float_type(const char* name, const Tensor& values) {
  TORCH_CHECK_TYPE(is_float_type(values.scalar_type()), name,
                   " must be float16, bfloat16, float32 or float64, but is ",
                   name_of(values.scalar_type()));
}

void check_reduce_takes(Reduce reduce, at::ScalarType type) {
  const auto require = [&](bool is_accepted, const char* accepted) {
    TORCH_CHECK_TYPE(is_accepted, "reduce='", spelling_of(reduce), "' takes ", accepted,
                     ", but src is ", name_of(type));
  };
  if (reduce == Reduce::kDiv) require(at::isFloatingType(type), "real floats");
  if (reduce == Reduce::kMean || reduce == Reduce::kSub) require(type != at::kBool, "numbers");
  if (reduce == Reduce::kMax || reduce == Reduce::kMin) {
    require(!at::isComplexType(type), "real numbers or bool");
  }
}

at::ScalarType check_result_type(const Tensor& src, Reduce reduce,
                                 std::optional<at::ScalarType> dtype,
                                 const std::optional<at::Scalar>& fill_value) {
  check_value_type("src", src);
  if (dtype) check_is_wider(*dtype, src.scalar_type());
  const at::ScalarType type = dtype.value_or(src.scalar_type());
  check_reduce_takes(reduce, type);
  if (fill_value) check_number("fill_value", *fill_value, type);
  return type;
}

void check_number(std::string_view name, const at::Scalar& value, at::ScalarType type) {
  // A symbolic one is checked when the traced program runs, and a wrong type by the op.
  if (value.isSymbolic() || !is_movable_type(type)) return;
  TORCH_CHECK_VALUE(holds(type, value), name, " must be a number that ", name_of(type),
                    " can hold, but is ", value);
}

void check_on_device_of(const char* name, const Tensor& tensor, const char* other_name,
                        const Tensor& other) {
  TORCH_CHECK_VALUE(other.device() == tensor.device(), other_name, " must be on the device of ",
                    name, " (", tensor.device(), "), but is on ", other.device());
}

void check_same_device(const char* name, const Tensor& tensor, TensorList index, bool is_tuple,
                       const char* index_name) {
  for (size_t part = 0; part < index.size(); ++part) {
    if (index[part].device() == tensor.device()) continue;
    check_on_device_of(name, tensor, name_of_part(part, is_tuple, index_name).c_str(), index[part]);
  }
}

Initial prefill(const Tensor& result, const std::optional<at::Scalar>& fill_value, Reduce reduce) {
  if (!fill_value) return Initial::kNothing;
  const c10::complex<double> number = fill_value->toComplexDouble();
  if (number == (reduce == Reduce::kProd ? 1.0 : 0.0) && !std::signbit(number.real())) {
    return Initial::kNothing;
  }
  result.fill_(*fill_value);
  return Initial::kFallback;
}

}  // namespace torch_tileops::ops
