// For each edge, the dot products of its source's row and its target's.
#pragma once

#include "ops/runtime/context.h"
#include "ops/runtime/describe.h"

namespace torch_tileops::ops {

// They go to the weight of `messages`, and sum over the axes that it lacks. For `weight` and
// `sums`, see Dots.
void write_dots(CallContext& context, const Shapes& shapes, const IndexRef& index,
                const IndexRef& src_index, const Tensor& src, const Tensor& target,
                const MessageOperands& messages, const Tensor& weight = {},
                const Tensor& sums = {});

// The `unit_axes` of a result like `weight`: a bit for each axis of size 1, but for the first.
int64_t unit_axes_of(const Tensor& weight);

}  // namespace torch_tileops::ops
