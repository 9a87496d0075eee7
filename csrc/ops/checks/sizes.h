// Arithmetic on shapes whose sizes may be symbolic, as they are while a compiler traces.
#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <vector>

namespace torch_tileops::ops {

using at::Tensor;
using at::TensorList;
using c10::SymInt;
using c10::SymIntArrayRef;
using Tensors = std::vector<Tensor>;
using Shape = c10::SymDimVector;

inline Shape to_shape(SymIntArrayRef sizes) { return {sizes.begin(), sizes.end()}; }
inline Shape shape_of(const Tensor& tensor) { return to_shape(tensor.sym_sizes()); }

// These are false where the answer depends on data.
bool is_known_equal(const SymInt& a, const SymInt& b);
bool is_known_empty(const Tensor& tensor);

// Where the answer depends on data, these are true, and become assertions in the traced program.
bool expect(const c10::SymBool& condition);
bool expect_equal(SymIntArrayRef a, SymIntArrayRef b);

std::optional<Shape> broadcast(SymIntArrayRef a, SymIntArrayRef b);
SymInt product(SymIntArrayRef sizes);
// `shape` with `inserted` in place of `removed` axes.
Shape splice(SymIntArrayRef shape, int64_t at, size_t removed, SymIntArrayRef inserted);

// The type of a plan's tensors: int32, unless that cannot hold `highest`.
at::ScalarType type_for_positions(const SymInt& highest);

}  // namespace torch_tileops::ops
