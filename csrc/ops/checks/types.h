// Checks of single arguments: options, types, devices and Python numbers.
#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <string>
#include <string_view>

#include "core/calls.h"

namespace torch_tileops::ops {

using at::Tensor;
using at::TensorList;

// "sub" and "div" are accepted only where the target is an operand.
Reduce parse_reduce(std::string_view name, bool target_is_operand);
// Whether a bad index is an error.
bool parse_out_of_range(std::string_view name);

// None follows PyTorch's global setting.
bool is_deterministic(std::optional<bool> deterministic);

// As Python spells it: "torch.int8".
std::string name_of(at::ScalarType type);
// "index", or "index[1]" in a tuple.
std::string name_of_part(size_t part, bool is_tuple, const char* name = "index");

// The type that kernels see.
DType kernel_type(at::ScalarType type);
bool is_index_type(at::ScalarType type);
bool is_float_type(at::ScalarType type);
// Of a number that check_number has passed.
Bits128 bits_of(const at::Scalar& value, at::ScalarType type);

// As in PyTorch, an empty plain index may be of any type: `torch.tensor([])` is a float.
void check_index(TensorList index, bool is_tuple, const char* name = "index");
void check_value_type(const char* name, const Tensor& values);
// For an op that only copies elements, which takes every type of number.
void check_movable_type(const char* name, const Tensor& values);
void check_float_type(const char* name, const Tensor& values);
void check_reduce_takes(Reduce reduce, at::ScalarType type);
// The type of a scatter's result.
at::ScalarType check_result_type(const Tensor& src, Reduce reduce,
                                 std::optional<at::ScalarType> dtype,
                                 const std::optional<at::Scalar>& fill_value);
void check_number(std::string_view name, const at::Scalar& value, at::ScalarType type);
void check_on_device_of(const char* name, const Tensor& tensor, const char* other_name,
                        const Tensor& other);
void check_same_device(const char* name, const Tensor& tensor, TensorList index, bool is_tuple,
                       const char* index_name = "index");

// Fills a scatter's result, unless the kernels would give empty bins that value anyway.
Initial prefill(const Tensor& result, const std::optional<at::Scalar>& fill_value, Reduce reduce);

}  // namespace torch_tileops::ops
