// The derivative that scatter and scatter_reduce share.
#pragma once

#include "ops/autograd/derivative.h"
#include "ops/autograd/index_maps.h"

namespace torch_tileops::ops {

inline constexpr const char* kScatterNode = "TileOpsScatterBackward";

// `input` is undefined in scatter.
Derivative reduction_derivative(IndexMaps maps, Reduce reduce, Initial initial, const Tensor& input,
                                const Tensor& src, at::ScalarType result_type);

}  // namespace torch_tileops::ops
