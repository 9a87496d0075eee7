#include "ops/checks/types.h"

#include <algorithm>
#include <optional>
#include <tuple>
#include <vector>

#include "ops/checks/options.h"

namespace torch_tileops::ops {
namespace {

std::optional<DType> find_kernel_type(at::ScalarType type) {
#define TILEOPS_CASE(name, Element, accumulator, kind, exponent_bits, scalar_type, text) \
  case at::ScalarType::scalar_type: return DType::name;
  switch (type == at::kBool ? at::kByte : c10::toRealValueType(type)) {
    TILEOPS_TYPE_TABLE(TILEOPS_CASE)
    default: return std::nullopt;
  }
#undef TILEOPS_CASE
}

}  // namespace

bool is_among(at::ScalarType type, Types types) {
  const std::optional<DType> found = find_kernel_type(type);
  const bool has_kernels = found.has_value();
  const bool is_integer = at::isIntegralType(type, /*includeBool=*/false);
  switch (types) {
    case Types::kAny: return true;
    case Types::kMovable: return has_kernels || type == at::kUInt64 || c10::isFloat8Type(type);
    case Types::kValues: return found && facts_of(*found).kind != Kind::kIndexOnly;
    case Types::kFloats: return has_kernels && at::isFloatingType(type);
    case Types::kIndex:
    case Types::kIntegers: return has_kernels && is_integer;
    case Types::kIntegersAndFloats: return has_kernels && (is_integer || at::isFloatingType(type));
  }
  return false;
}

std::string list_of(Types types) {
  std::vector<at::ScalarType> members;
  for (int code = 0; code < static_cast<int>(at::ScalarType::Undefined); ++code) {
    const auto type = static_cast<at::ScalarType>(code);
    if (is_among(type, types)) members.push_back(type);
  }
  // Floats, then integers, then the rest, each by width.
  std::ranges::stable_sort(members, {}, [](at::ScalarType type) {
    return std::tuple(type == at::kBool || at::isComplexType(type), !at::isFloatingType(type),
                      c10::elementSize(type), !c10::isSignedType(type));
  });
  std::string list;
  for (const at::ScalarType type : members) {
    list += list.empty() ? "" : type == members.back() ? " or " : ", ";
    list += c10::getDtypeNames(type).first;
  }
  return list;
}

std::string name_of(at::ScalarType type) {
  return c10::str("torch.", c10::getDtypeNames(type).first);
}

DType kernel_type(at::ScalarType type) {
  const std::optional<DType> found = find_kernel_type(type);
  TORCH_INTERNAL_ASSERT(found.has_value());
  return *found;
}

void check_type(std::string_view name, at::ScalarType type, Types types) {
  TORCH_CHECK_TYPE(is_among(type, types), name, " must be ", list_of(types), ", but is ",
                   name_of(type));
}

void check_operand_type(const char* op, const char* name, at::ScalarType type, Types types) {
  if (is_among(type, types)) return;
  TORCH_CHECK_TYPE(types != Types::kMovable, name,
                   " must hold one float, complex number, integer or bool per element, but is ",
                   name_of(type));
  // The atomics differ in what they take, so their error names the op.
  TORCH_CHECK_TYPE(types != Types::kIntegers && types != Types::kIntegersAndFloats, op, " needs a ",
                   name, " of ", list_of(types), ", but it is ", name_of(type));
  check_type(name, type, types);
}

void check_same_type(const char* name, const at::Tensor& tensor, const char* other_name,
                     const at::Tensor& other) {
  TORCH_CHECK_TYPE(other.scalar_type() == tensor.scalar_type(), other_name,
                   " must have the type of ", name, " (", name_of(tensor.scalar_type()),
                   "), but is ", name_of(other.scalar_type()));
}

void check_is_wider(at::ScalarType dtype, at::ScalarType src) {
  check_type("dtype", dtype, Types::kValues);
  TORCH_CHECK_TYPE(
      c10::promoteTypes(src, dtype) == dtype && at::isComplexType(src) == at::isComplexType(dtype),
      "dtype must be src's type (", name_of(src),
      ") or a wider one, and complex only if src is, but is ", name_of(dtype));
}

void check_reduce_takes(Reduce reduce, at::ScalarType type, bool includes_input) {
  TORCH_CHECK_VALUE(includes_input || (reduce != Reduce::kSub && reduce != Reduce::kDiv),
                    "reduce='", word_for(reduce),
                    "' works only in scatter_reduce with include_self=True; ",
                    "elsewhere reduce is 'sum', 'mean', 'prod', 'amax' or 'amin'");
  const auto require = [&](bool is_accepted, const char* accepted) {
    TORCH_CHECK_TYPE(is_accepted, "reduce='", word_for(reduce), "' takes ", accepted,
                     ", but src is ", name_of(type));
  };
  if (reduce == Reduce::kDiv) require(at::isFloatingType(type), "real floats");
  if (reduce == Reduce::kMean || reduce == Reduce::kSub) require(type != at::kBool, "numbers");
  if (reduce == Reduce::kMax || reduce == Reduce::kMin) {
    require(!at::isComplexType(type), "real numbers or bool");
  }
}

}  // namespace torch_tileops::ops
