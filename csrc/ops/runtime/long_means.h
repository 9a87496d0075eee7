// Means whose sum can overflow even a 64-bit cell, above all those of int64 and float64 values.
// They are put together from several scatters.
#pragma once

#include <ATen/core/Tensor.h>

#include <functional>

#include "core/calls.h"

namespace torch_tileops::ops {

// Scatters `values` by the call's index.
using ScatterPass =
    std::function<void(const at::Tensor& values, const at::Tensor& target, Reduce, Initial)>;

// No bin gets more than `longest` entries.
bool may_overflow_cells(const at::Tensor& values, const at::Tensor& target, int64_t longest);

// `target` changes only once nothing can fail.
void reduce_long_mean(const at::Tensor& values, const at::Tensor& target, Initial initial,
                      int64_t longest, const ScatterPass& scatter);

}  // namespace torch_tileops::ops
