// The shape rules of every index form. Sizes are symbolic, so that the same rules and messages
// serve real tensors, traced ones and the derivatives.
#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

namespace torch_tileops::ops {

using at::Tensor;
using at::TensorList;
using Shape = c10::SymDimVector;
// A plan's order and offsets, or a gate. An empty list is none either.
using OptionalTensors = std::optional<TensorList>;

inline TensorList tensors_of(OptionalTensors given) { return given.value_or(TensorList()); }

inline Shape shape_of(const Tensor& tensor) {
  const c10::SymIntArrayRef sizes = tensor.sym_sizes();
  return {sizes.begin(), sizes.end()};
}

// False where that depends on data.
bool is_known_empty(const Tensor& tensor);

// On a size that depends on data, these become assertions in the traced program.
bool expect(const c10::SymBool& condition);
bool expect_equal(c10::SymIntArrayRef a, c10::SymIntArrayRef b);

Shape broadcast_parts(TensorList index, const char* name = "index");
void check_broadcasts_to(const char* name, const Tensor& operand, const char* index_name,
                         c10::SymIntArrayRef shape);

// How entries map to bins: `entry_axes` axes of `entries`, from `dim` on, give way to one axis of
// bins per index part. A 0-d tensor counts as one element along one axis, except under a tuple.
struct Shapes {
  Shape entries;
  Shape bins;  // The size of each part.
  int64_t dim = 0;
  int64_t entry_axes = 1;
  int64_t index_end = 0;  // The index's axes line up with those of `entries` that end here.
  bool is_tuple = false;

  // `entries`, with the bins in place of the axes that they replace.
  Shape binned() const;
  bool is_reduced(int64_t axis) const { return axis >= dim && axis < dim + entry_axes; }
};

Shapes scatter_shapes(const Tensor& src, TensorList index, int64_t dim,
                      c10::SymIntArrayRef dim_size, bool is_tuple);
Shapes gather_shapes(const Tensor& input, TensorList index, int64_t dim, bool is_tuple);
Shapes scatter_reduce_shapes(const Tensor& input, TensorList index, int64_t dim, const Tensor& src,
                             bool is_tuple);
// PyTorch's gather and scatter_reduce take an empty index of any shape, and then any `src`. These
// tell such a call, to which the rules above do not apply. In gather, an index that names slices
// keeps its own rule.
bool scatters_nothing(const Tensor& input, TensorList index, int64_t dim, bool is_tuple,
                      OptionalTensors plan);
bool gathers_nothing(const Tensor& input, TensorList index, int64_t dim, bool is_tuple,
                     OptionalTensors plan);

// Every element of the index is an entry.
Shapes count_shapes(TensorList index, c10::SymIntArrayRef dim_size);

// The entries are the messages: `src` with one axis of edges in place of those that `src_index`
// picks.
Shapes message_shapes(const Tensor& src, TensorList index, TensorList src_index, int64_t dim,
                      c10::SymIntArrayRef dim_size);
// `src_index` by itself, against those axes.
Shapes source_shapes(const Tensor& src, TensorList src_index, const Shapes& messages);

c10::SymInt product(c10::SymIntArrayRef sizes);
// `shape` with `inserted` in place of `removed` axes.
Shape splice(c10::SymIntArrayRef shape, int64_t at, size_t removed, c10::SymIntArrayRef inserted);

// The shape of gather's result: that of the entries, but 0-d for a 0-d index.
c10::SymIntArrayRef gathered_shape(const Shapes& shapes, TensorList index);

}  // namespace torch_tileops::ops
