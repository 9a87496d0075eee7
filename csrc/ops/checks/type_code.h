// A dtype in a schema. It is an `int` there, because AOTInductor 2.11 turns a `ScalarType` argument
// into the next one: float32 into float64. Python takes a torch.dtype for an `int` too.
#pragma once

#include <c10/core/ScalarType.h>

#include <optional>

namespace torch_tileops::ops {

using TypeCode = int64_t;

inline TypeCode code_of(c10::ScalarType type) { return static_cast<TypeCode>(type); }

inline std::optional<TypeCode> code_of(std::optional<c10::ScalarType> type) {
  return type ? std::optional(code_of(*type)) : std::nullopt;
}

inline c10::ScalarType type_of(TypeCode code) {
  TORCH_CHECK_TYPE(code >= 0 && code < code_of(c10::ScalarType::Undefined),
                   "dtype must be a torch.dtype, but is ", code);
  return static_cast<c10::ScalarType>(code);
}

inline std::optional<c10::ScalarType> type_of(std::optional<TypeCode> code) {
  return code ? std::optional(type_of(*code)) : std::nullopt;
}

}  // namespace torch_tileops::ops
