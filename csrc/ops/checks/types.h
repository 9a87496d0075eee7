// Which element types an operand may have, and what kernels call them.
#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <string>

#include "core/calls.h"

namespace torch_tileops::ops {

// The sets of types that ops take.
enum class Types : std::uint8_t {
  kAny,
  kMovable,  // For an op that only copies elements: every type of number.
  kValues,
  kFloats,
  kIntegers,
  kIntegersAndFloats,
  kIndex,  // Integers, but see check_index.
};

bool is_among(at::ScalarType type, Types types);
// Such as "float16, bfloat16, float32 or float64".
std::string list_of(Types types);
// As Python spells it: "torch.int8".
std::string name_of(at::ScalarType type);

// The type that kernels see: bool is a byte to them, and a complex number two reals.
DType kernel_type(at::ScalarType type);

void check_type(std::string_view name, at::ScalarType type, Types types);
void check_operand_type(const char* op, const char* name, at::ScalarType type, Types types);
void check_same_type(const char* name, const at::Tensor& tensor, const char* other_name,
                     const at::Tensor& other);
void check_is_wider(at::ScalarType dtype, at::ScalarType src);
void check_reduce_takes(Reduce reduce, at::ScalarType type, bool includes_input);

}  // namespace torch_tileops::ops
