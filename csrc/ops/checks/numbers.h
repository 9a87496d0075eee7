// Python numbers, such as a `fill_value`, as elements of a tensor.
#pragma once

#include <c10/core/Scalar.h>

#include <string_view>

#include "core/calls.h"

namespace torch_tileops::ops {

// Refuses a number that the type cannot hold.
void check_number(std::string_view name, const c10::Scalar& value, c10::ScalarType type);

// Of a number that has passed that check.
Bits128 bits_of(const c10::Scalar& value, c10::ScalarType type);

}  // namespace torch_tileops::ops
