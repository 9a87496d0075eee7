// The shape rules of every index form. Sizes are symbolic, so that the same rules and messages
// serve real tensors, traced ones and the derivatives.
#pragma once

#include "ops/checks/index.h"

namespace torch_tileops::ops {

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

// These also check that a plan fits.
Shapes scatter_shapes(const Tensor& src, const IndexRef& index, int64_t dim,
                      SymIntArrayRef dim_size);
Shapes gather_shapes(const Tensor& input, const IndexRef& index, int64_t dim);
Shapes scatter_reduce_shapes(const Tensor& input, const IndexRef& index, int64_t dim,
                             const Tensor& src);
// Every element of the index is an entry.
Shapes count_shapes(const IndexRef& index, SymIntArrayRef dim_size);
// The entries are the messages: `src` with one axis of edges in place of those that `src_index`
// picks.
Shapes message_shapes(const Tensor& src, const IndexRef& index, const IndexRef& src_index,
                      int64_t dim, SymIntArrayRef dim_size);
// `src_index` by itself, against those axes.
Shapes source_shapes(const Tensor& src, const IndexRef& src_index, const Shapes& messages);

// PyTorch's gather and scatter_reduce take an empty index of any shape, and then any `src`. These
// tell such a call, to which the rules above do not apply. In gather, an index that names slices
// keeps its own rule.
bool scatters_nothing(const Tensor& input, const IndexRef& index, int64_t dim);
bool gathers_nothing(const Tensor& input, const IndexRef& index, int64_t dim);

// The shape of a result with an element per entry: 0-d for a 0-d index into a vector.
SymIntArrayRef gathered_shape(const Shapes& shapes, const IndexRef& index);

// The shapes of a call in tile space.
struct Tiling {
  Shape batch;  // That of the tile index.
  Shape tile;
  Shape step;

  Shape tiles() const { return splice(batch, std::ssize(batch), 0, tile); }
};

}  // namespace torch_tileops::ops
