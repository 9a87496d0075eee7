// From tensors to the plain description that kernels take.
#pragma once

#include "core/calls.h"
#include "ops/checks/shapes.h"

namespace torch_tileops::ops {

struct MessageOperands {
  TensorList source_index;
  Tensor weight;  // may be undefined
  TensorList gate;
  bool is_transposed = false, rectifies = false;
  Tensor constant = {};         // see Gate
  Tensor rows = {}, dots = {};  // see WeightGradient
};

// Any of them may be absent. `values` and `result` are shaped like the entries, `target` like the
// bins. With `messages`, `values` has the axes that their source index picks from.
struct Operands {
  const Tensor* values = nullptr;
  const Tensor* target = nullptr;
  const Tensor* result = nullptr;
  bool splits_complex = false;  // Whether a complex element is a row of two reals.
  bool keeps_order = false;     // Whether steps must be numbered row-major, whatever the strides.
  const MessageOperands* messages = nullptr;
};

Messages describe_messages(const Shapes& shapes, const Operands& operands);
Layout describe(const Shapes& shapes, TensorList index, const Operands& operands);

// The index by itself, as a back end's check takes it.
Layout describe_index(const Shapes& shapes, TensorList index);

// The entries of an atomic call, in row-major order. `expected` and `mask` may be undefined.
Layout describe_coordinates(const Shape& entries, const Tensor& target, TensorList index,
                            const Tensor& values, const Tensor& expected, const Tensor& mask);
TileSpace describe_tiles(const Tiling& tiling, const Tensor& target, TensorList tile_index,
                         const Tensor& tiles, const Tensor& mask);

Buffer buffer_of(const Tensor& tensor);
Numbers numbers_of(const Tensor& tensor);

}  // namespace torch_tileops::ops
