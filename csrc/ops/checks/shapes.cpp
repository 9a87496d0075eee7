#include "ops/checks/shapes.h"

#include <optional>

namespace torch_tileops::ops {
namespace {

using c10::SymInt;
using c10::SymIntArrayRef;

bool is_one(const SymInt& size) { return TORCH_GUARD_OR_FALSE(size.sym_eq(1)); }

// Whether `a` is at most `b` on every axis but `except`.
bool expect_within(SymIntArrayRef a, SymIntArrayRef b, int64_t except = -1) {
  if (a.size() != b.size()) return false;
  for (int64_t axis = 0; axis < std::ssize(a); ++axis) {
    if (axis != except && !expect(a[axis].sym_le(b[axis]))) return false;
  }
  return true;
}

SymIntArrayRef sizes_at_least_1d(const Tensor& tensor) {
  static const SymInt one = 1;
  return tensor.dim() == 0 ? SymIntArrayRef(one) : tensor.sym_sizes();
}

std::optional<Shape> broadcast(SymIntArrayRef a, SymIntArrayRef b) {
  if (a.size() < b.size()) std::swap(a, b);
  Shape result(a.begin(), a.end());
  for (size_t axis = 0; axis < b.size(); ++axis) {
    SymInt& size = result[a.size() - b.size() + axis];
    if (is_one(size)) {
      size = b[axis];
    } else if (!is_one(b[axis]) && !expect(size.sym_eq(b[axis]))) {
      return std::nullopt;
    }
  }
  return result;
}

// `dim` as the first of `axes` consecutive axes of a tensor of rank `rank`.
int64_t wrap_dim(int64_t dim, int64_t axes, int64_t rank, const char* name) {
  TORCH_CHECK_VALUE(axes <= rank, "index needs ", axes, " axes of ", name, ", which has only ",
                    rank);
  const int64_t wrapped = dim < 0 ? dim + rank : dim;
  TORCH_CHECK_VALUE(wrapped >= 0 && wrapped + axes <= rank, "dim must be in 0..", rank - axes,
                    " (or ", -rank, "..", std::min<int64_t>(-axes, -1), ") for ", name, " of rank ",
                    rank, ", but is ", dim);
  return wrapped;
}

void check_dim_size(SymIntArrayRef dim_size, size_t parts) {
  TORCH_CHECK_VALUE(dim_size.size() == parts, "dim_size must have one size per part of index (",
                    parts, "), but is ", dim_size);
  for (const SymInt& size : dim_size) {
    TORCH_CHECK_VALUE(expect(size.sym_ge(0)), "dim_size must be 0 or more, but is ", size);
  }
}

// A plain index against a tensor of shape `sizes`. Settles all but `entries` and `bins`.
Shapes align_plain_index(SymIntArrayRef sizes, const char* name, SymIntArrayRef index,
                         int64_t dim) {
  Shapes shapes;
  const int64_t rank = std::ssize(sizes);
  shapes.dim = wrap_dim(dim, 1, rank, name);
  const int64_t index_rank = std::ssize(index);
  TORCH_CHECK_VALUE(index_rank == 1 || index_rank == shapes.dim + 1 || index_rank == rank,
                    "index must have rank 1, dim + 1 (", shapes.dim + 1, ") or that of ", name,
                    " (", rank, "), but has shape ", index);
  shapes.index_end = index_rank == rank ? rank : shapes.dim + 1;
  return shapes;
}

}  // namespace

bool is_known_empty(const Tensor& tensor) {
  return TORCH_GUARD_OR_FALSE(tensor.sym_numel().sym_eq(0));
}

bool expect(const c10::SymBool& condition) { return condition.expect_true(__FILE__, __LINE__); }

bool expect_equal(SymIntArrayRef a, SymIntArrayRef b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](const SymInt& x, const SymInt& y) { return expect(x.sym_eq(y)); });
}

Shape broadcast_parts(TensorList index, const char* name) {
  Shape shape;
  for (size_t part = 0; part < index.size(); ++part) {
    std::optional<Shape> wider = broadcast(shape, index[part].sym_sizes());
    TORCH_CHECK_VALUE(wider.has_value(), "the parts of ", name, " must broadcast together, but ",
                      name, "[", part, "] has shape ", index[part].sym_sizes(),
                      " and those before it ", SymIntArrayRef(shape));
    shape = std::move(*wider);
  }
  return shape;
}

void check_broadcasts_to(const char* name, const Tensor& operand, const char* index_name,
                         SymIntArrayRef shape) {
  const std::optional<Shape> both = broadcast(operand.sym_sizes(), shape);
  TORCH_CHECK_VALUE(both && expect_equal(*both, shape), name, " must broadcast to the shape of ",
                    index_name, " (", shape, "), but has shape ", operand.sym_sizes());
}

Shape Shapes::binned() const { return splice(entries, dim, entry_axes, bins); }

Shapes scatter_shapes(const Tensor& src, TensorList index, int64_t dim, SymIntArrayRef dim_size,
                      bool is_tuple) {
  check_dim_size(dim_size, index.size());
  const Shape bins(dim_size.begin(), dim_size.end());
  if (is_tuple) {
    const Shape common = broadcast_parts(index);
    const int64_t axes = std::ssize(common);
    const int64_t first = wrap_dim(dim, axes, src.dim(), "src");
    const SymIntArrayRef sizes = src.sym_sizes();
    TORCH_CHECK_VALUE(expect_equal(sizes.slice(first, axes), common),
                      "src must have the shape of index (", SymIntArrayRef(common), ") from dim ",
                      first, " on, but has shape ", sizes);
    return {Shape(sizes.begin(), sizes.end()), bins, first, axes, first + axes, true};
  }

  const SymIntArrayRef sizes = sizes_at_least_1d(src);
  const SymIntArrayRef index_sizes = sizes_at_least_1d(index[0]);
  Shapes shapes = align_plain_index(sizes, "src", index_sizes, dim);
  shapes.bins = bins;
  if (index_sizes.size() == sizes.size()) {
    std::optional<Shape> entries = broadcast(sizes, index_sizes);
    TORCH_CHECK_VALUE(entries.has_value(), "index must broadcast with src (", sizes,
                      "), but has shape ", index_sizes);
    shapes.entries = std::move(*entries);
  } else {
    const SymIntArrayRef wanted =
        sizes.slice(0, shapes.index_end).slice(shapes.index_end - index_sizes.size());
    TORCH_CHECK_VALUE(expect_equal(index_sizes, wanted), "index must have shape ", wanted,
                      " for src of shape ", sizes, " and dim ", shapes.dim, ", but has shape ",
                      index_sizes);
    shapes.entries.assign(sizes.begin(), sizes.end());
  }
  return shapes;
}

Shapes gather_shapes(const Tensor& input, TensorList index, int64_t dim, bool is_tuple) {
  if (is_tuple) {
    const Shape common = broadcast_parts(index);
    const int64_t axes = std::ssize(common);
    const int64_t first = wrap_dim(dim, std::ssize(index), input.dim(), "input");
    const SymIntArrayRef bins = input.sym_sizes().slice(first, index.size());
    return {splice(input.sym_sizes(), first, index.size(), common),
            Shape(bins.begin(), bins.end()),
            first,
            axes,
            first + axes,
            true};
  }

  const SymIntArrayRef sizes = sizes_at_least_1d(input);
  const SymIntArrayRef index_sizes = sizes_at_least_1d(index[0]);
  Shapes shapes = align_plain_index(sizes, "input", index_sizes, dim);
  shapes.bins = {sizes[shapes.dim]};
  if (index_sizes.size() == sizes.size()) {
    TORCH_CHECK_VALUE(expect_within(index_sizes, sizes, shapes.dim),
                      "index must be no larger than input (", sizes, ") outside dim ", shapes.dim,
                      ", but has shape ", index_sizes);
    shapes.entries.assign(index_sizes.begin(), index_sizes.end());
  } else {
    const size_t batch_axes = index_sizes.size() - 1;
    TORCH_CHECK_VALUE(expect_equal(index_sizes.slice(0, batch_axes), sizes.slice(0, batch_axes)),
                      "index must have the sizes of input (", sizes, ") before dim ", shapes.dim,
                      ", but has shape ", index_sizes);
    shapes.entries = splice(sizes, shapes.dim, 1, index_sizes.back());
  }
  return shapes;
}

Shapes scatter_reduce_shapes(const Tensor& input, TensorList index, int64_t dim, const Tensor& src,
                             bool is_tuple) {
  Shapes shapes = gather_shapes(input, index, dim, is_tuple);
  const SymIntArrayRef sizes = is_tuple ? src.sym_sizes() : sizes_at_least_1d(src);
  const SymIntArrayRef entries = shapes.entries;
  if (!is_tuple && sizes_at_least_1d(index[0]).size() == entries.size()) {
    TORCH_CHECK_VALUE(expect_within(entries, sizes), "src must have the rank of index (shape ",
                      entries, ") and be no smaller, but has shape ", sizes);
  } else {
    TORCH_CHECK_VALUE(expect_equal(entries, sizes), "src must have shape ", entries,
                      " for this index and input of shape ", input.sym_sizes(), ", but has shape ",
                      sizes);
  }
  return shapes;
}

bool scatters_nothing(const Tensor& input, TensorList index, int64_t dim, bool is_tuple,
                      OptionalTensors plan) {
  if (is_tuple || !is_known_empty(index[0]) || !tensors_of(plan).empty()) return false;
  wrap_dim(dim, 1, std::ssize(sizes_at_least_1d(input)), "input");
  return true;
}

bool gathers_nothing(const Tensor& input, TensorList index, int64_t dim, bool is_tuple,
                     OptionalTensors plan) {
  if (!scatters_nothing(input, index, dim, is_tuple, plan) || index[0].dim() == 1) return false;
  const int64_t batch_axes = dim < 0 ? dim + input.dim() : dim;
  if (index[0].dim() != batch_axes + 1) return true;
  return index[0].sym_sizes().slice(0, batch_axes) != input.sym_sizes().slice(0, batch_axes);
}

Shapes count_shapes(TensorList index, SymIntArrayRef dim_size) {
  check_dim_size(dim_size, index.size());
  const Shape common = broadcast_parts(index);
  const int64_t axes = std::ssize(common);
  return {common, Shape(dim_size.begin(), dim_size.end()), 0, axes, axes, true};
}

Shapes message_shapes(const Tensor& src, TensorList index, TensorList src_index, int64_t dim,
                      SymIntArrayRef dim_size) {
  check_dim_size(dim_size, index.size());
  const SymIntArrayRef edges = index[0].sym_sizes();
  for (const Tensor& part : index) {
    TORCH_CHECK_VALUE(part.dim() == 1 && expect_equal(part.sym_sizes(), edges),
                      "with src_index or weight, index must be 1-D, but has shape ",
                      part.sym_sizes());
  }
  for (const Tensor& part : src_index) {
    TORCH_CHECK_VALUE(expect_equal(part.sym_sizes(), edges),
                      "src_index must have the shape of index (", edges, "), but has shape ",
                      part.sym_sizes());
  }
  const int64_t first = wrap_dim(dim, std::ssize(src_index), src.dim(), "src");
  return {splice(src.sym_sizes(), first, src_index.size(), edges),
          Shape(dim_size.begin(), dim_size.end()),
          first,
          1,
          first + 1,
          true};
}

Shapes source_shapes(const Tensor& src, TensorList src_index, const Shapes& messages) {
  return count_shapes(src_index, src.sym_sizes().slice(messages.dim, src_index.size()));
}

SymInt product(SymIntArrayRef sizes) {
  SymInt result = 1;
  for (const SymInt& size : sizes) result *= size;
  return result;
}

Shape splice(SymIntArrayRef shape, int64_t at, size_t removed, SymIntArrayRef inserted) {
  Shape result(shape.begin(), shape.begin() + at);
  result.append(inserted.begin(), inserted.end());
  result.append(shape.begin() + at + removed, shape.end());
  return result;
}

SymIntArrayRef gathered_shape(const Shapes& shapes, TensorList index) {
  const bool is_scalar = !shapes.is_tuple && index[0].dim() == 0 && shapes.entries.size() == 1;
  return is_scalar ? SymIntArrayRef() : SymIntArrayRef(shapes.entries);
}

}  // namespace torch_tileops::ops
