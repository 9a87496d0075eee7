#include "ops/checks/shapes.h"

#include <optional>

namespace torch_tileops::ops {
namespace {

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

Shapes fit_to_entries(const Tensor& src, const IndexRef& index, int64_t dim,
                      SymIntArrayRef dim_size) {
  check_dim_size(dim_size, index.parts.size());
  const Shape bins(dim_size.begin(), dim_size.end());
  if (index.is_tuple) {
    const Shape common = index.shape();
    const int64_t axes = std::ssize(common);
    const int64_t first = wrap_dim(dim, axes, src.dim(), "src");
    const SymIntArrayRef sizes = src.sym_sizes();
    TORCH_CHECK_VALUE(expect_equal(sizes.slice(first, axes), common),
                      "src must have the shape of index (", SymIntArrayRef(common), ") from dim ",
                      first, " on, but has shape ", sizes);
    return {to_shape(sizes), bins, first, axes, first + axes, true};
  }

  const SymIntArrayRef sizes = sizes_at_least_1d(src);
  const SymIntArrayRef index_sizes = sizes_at_least_1d(index.parts[0]);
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

Shapes fit_to_bins(const Tensor& input, const IndexRef& index, int64_t dim) {
  if (index.is_tuple) {
    const Shape common = index.shape();
    const int64_t axes = std::ssize(common);
    const int64_t first = wrap_dim(dim, std::ssize(index.parts), input.dim(), "input");
    const SymIntArrayRef bins = input.sym_sizes().slice(first, index.parts.size());
    return {splice(input.sym_sizes(), first, index.parts.size(), common),
            to_shape(bins),
            first,
            axes,
            first + axes,
            true};
  }

  const SymIntArrayRef sizes = sizes_at_least_1d(input);
  const SymIntArrayRef index_sizes = sizes_at_least_1d(index.parts[0]);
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

// `src`, if it is defined, must have an element for each of the plan's entries.
void check_plan_fits(const IndexRef& index, const Shapes& shapes, const Tensor& src = {}) {
  if (!index.is_plan()) return;
  if (index.is_shaped_plan()) return check_plan_fits(index, shapes.bins, 0);
  const bool is_measured = src.defined() && src.dim() > shapes.dim;
  TORCH_CHECK_VALUE(shapes.entry_axes == 1, "a plan needs a 1-D index");
  check_plan_fits(index, shapes.bins,
                  is_measured ? src.sym_size(shapes.dim) : shapes.entries[shapes.dim]);
}

}  // namespace

Shape Shapes::binned() const { return splice(entries, dim, entry_axes, bins); }

Shapes scatter_shapes(const Tensor& src, const IndexRef& index, int64_t dim,
                      SymIntArrayRef dim_size) {
  Shapes shapes = fit_to_entries(src, index, dim, dim_size);
  check_plan_fits(index, shapes, src);
  return shapes;
}

Shapes gather_shapes(const Tensor& input, const IndexRef& index, int64_t dim) {
  Shapes shapes = fit_to_bins(input, index, dim);
  check_plan_fits(index, shapes);
  return shapes;
}

Shapes scatter_reduce_shapes(const Tensor& input, const IndexRef& index, int64_t dim,
                             const Tensor& src) {
  Shapes shapes = fit_to_bins(input, index, dim);
  const SymIntArrayRef sizes = index.is_tuple ? src.sym_sizes() : sizes_at_least_1d(src);
  const SymIntArrayRef entries = shapes.entries;
  if (!index.is_tuple && sizes_at_least_1d(index.parts[0]).size() == entries.size()) {
    TORCH_CHECK_VALUE(expect_within(entries, sizes), "src must have the rank of index (shape ",
                      entries, ") and be no smaller, but has shape ", sizes);
  } else {
    TORCH_CHECK_VALUE(expect_equal(entries, sizes), "src must have shape ", entries,
                      " for this index and input of shape ", input.sym_sizes(), ", but has shape ",
                      sizes);
  }
  check_plan_fits(index, shapes, src);
  return shapes;
}

bool scatters_nothing(const Tensor& input, const IndexRef& index, int64_t dim) {
  if (index.is_tuple || !is_known_empty(index.parts[0]) || index.is_plan()) return false;
  wrap_dim(dim, 1, std::ssize(sizes_at_least_1d(input)), "input");
  return true;
}

bool gathers_nothing(const Tensor& input, const IndexRef& index, int64_t dim) {
  if (!scatters_nothing(input, index, dim) || index.parts[0].dim() == 1) return false;
  const int64_t batch_axes = dim < 0 ? dim + input.dim() : dim;
  if (index.parts[0].dim() != batch_axes + 1) return true;
  return index.parts[0].sym_sizes().slice(0, batch_axes) != input.sym_sizes().slice(0, batch_axes);
}

Shapes count_shapes(const IndexRef& index, SymIntArrayRef dim_size) {
  check_dim_size(dim_size, index.parts.size());
  const Shape common = index.shape();
  const int64_t axes = std::ssize(common);
  Shapes shapes = {common, to_shape(dim_size), 0, axes, axes, true};
  check_plan_fits(index, shapes);
  return shapes;
}

Shapes message_shapes(const Tensor& src, const IndexRef& index, const IndexRef& src_index,
                      int64_t dim, SymIntArrayRef dim_size) {
  check_dim_size(dim_size, index.parts.size());
  const SymIntArrayRef edges = index.parts[0].sym_sizes();
  for (const Tensor& part : index.parts) {
    TORCH_CHECK_VALUE(part.dim() == 1 && expect_equal(part.sym_sizes(), edges),
                      "with src_index or weight, index must be 1-D, but has shape ",
                      part.sym_sizes());
  }
  for (const Tensor& part : src_index.parts) {
    TORCH_CHECK_VALUE(expect_equal(part.sym_sizes(), edges),
                      "src_index must have the shape of index (", edges, "), but has shape ",
                      part.sym_sizes());
  }
  const int64_t first = wrap_dim(dim, std::ssize(src_index.parts), src.dim(), "src");
  check_plan_fits(index, dim_size, edges[0]);
  return {splice(src.sym_sizes(), first, src_index.parts.size(), edges),
          to_shape(dim_size),
          first,
          1,
          first + 1,
          true};
}

Shapes source_shapes(const Tensor& src, const IndexRef& src_index, const Shapes& messages) {
  return count_shapes(src_index, src.sym_sizes().slice(messages.dim, src_index.parts.size()));
}

SymIntArrayRef gathered_shape(const Shapes& shapes, const IndexRef& index) {
  const bool is_scalar =
      !shapes.is_tuple && index.parts[0].dim() == 0 && shapes.entries.size() == 1;
  return is_scalar ? SymIntArrayRef() : SymIntArrayRef(shapes.entries);
}

}  // namespace torch_tileops::ops
