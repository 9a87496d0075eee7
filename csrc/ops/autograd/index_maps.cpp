#include "ops/autograd/index_maps.h"

#include <ATen/ops/constant_pad_nd.h>

#include "ops/checks/options.h"
#include "ops/declarations/ops.h"

namespace torch_tileops::ops {
namespace {

Tensor at_least_1d(const Tensor& tensor) {
  return tensor.dim() == 0 ? tensor.unsqueeze(0) : tensor;
}

// Extends each axis that is too short. A 0-d `shape` stands for one element.
Tensor pad_to(const Tensor& tensor, SymIntArrayRef shape, int fill) {
  if (shape.empty()) return tensor.dim() == 0 ? tensor : tensor.squeeze(0);
  std::vector<c10::SymInt> padding;
  bool is_short = false;
  for (int64_t axis = tensor.dim() - 1; axis >= 0; --axis) {
    is_short = is_short || !is_known_equal(tensor.sym_size(axis), shape[axis]);
    padding.insert(padding.end(), {0, shape[axis] - tensor.sym_size(axis)});
  }
  return is_short ? at::constant_pad_nd_symint(tensor, padding, fill) : tensor;
}

}  // namespace

Tensor sum_to_shape(const Tensor& terms, SymIntArrayRef shape, bool is_exact) {
  if (!is_exact) return terms.sum_to_size_symint(shape);
  const int64_t added = terms.dim() - std::ssize(shape);
  std::vector<int64_t> summed, in_front;
  Shape walk;
  for (int64_t axis = 0; axis < terms.dim(); ++axis) {
    if (axis >= added && !is_known_equal(shape[axis - added], 1)) continue;
    in_front.push_back(std::ssize(summed));
    summed.push_back(axis);
    walk.push_back(terms.sym_size(axis));
  }
  if (is_known_equal(product(walk), 1)) return terms.reshape_symint(shape);
  const Tensor zeros = terms.new_zeros({}, at::kChar).expand_symint(walk);
  const SymInt one_bin = 1;
  return kScatter(arg::Src{terms.movedim(summed, in_front)}, arg::Index{{zeros, true}}, arg::Dim{0},
                  arg::DimSize{one_bin}, arg::Exact{true})
      .view_symint(shape);
}

IndexMaps::IndexMaps(Shapes shapes, const IndexRef& index, SymIntArrayRef target_shape,
                     std::optional<bool> deterministic, bool is_exact)
    : shapes_(std::move(shapes)),
      index_(index),
      target_shape_(to_shape(target_shape)),
      // The global flag counts if it is set for either the forward or the backward pass.
      deterministic_(is_deterministic(deterministic) ? true : deterministic),
      is_exact_(is_exact),
      is_per_element_(!index.is_tuple &&
                      std::max<int64_t>(index.parts[0].dim(), 1) == std::ssize(shapes_.entries)) {}

KeptIndex IndexMaps::spread_index() const {
  KeptIndex spread = index_;
  Tensor& part = spread.parts[0];
  if (spread.ref().is_shaped_plan() && is_per_element_ &&
      !is_known_equal(part.sym_numel(), product(shapes_.entries)))
    spread.plan.clear();
  if (!spread.is_tuple)
    part = is_per_element_ ? part.expand_symint(shapes_.entries) : at_least_1d(part);
  return spread;
}

Tensor IndexMaps::reduce(const Tensor& entries, Reduce reduce,
                         std::optional<at::ScalarType> dtype) const {
  return pad_to(reduce_unpadded(entries, reduce, dtype), target_shape_,
                reduce == Reduce::kProd ? 1 : 0);
}

Tensor IndexMaps::reduce_unpadded(const Tensor& entries, Reduce reduce,
                                  std::optional<at::ScalarType> dtype) const {
  return kScatter(arg::Src{entries}, arg::Index{spread_index().ref()}, arg::Dim{shapes_.dim},
                  arg::DimSize{shapes_.bins}, arg::Reduce{reduce}, arg::Dtype{dtype}, arg::kSkip,
                  arg::Deterministic{deterministic_}, arg::Exact{is_exact_});
}

Tensor IndexMaps::gather(const Tensor& target) const {
  return kGather(arg::Input{target}, arg::Dim{shapes_.dim}, arg::Index{spread_index().ref()},
                 arg::kSkip, arg::Deterministic{deterministic_}, arg::Exact{is_exact_});
}

Tensor IndexMaps::pick_winners(const Tensor& entries, const Tensor& arg) const {
  const auto flattened = [&](const Tensor& tensor, size_t axes) {
    const c10::SymInt size = product(tensor.sym_sizes().slice(shapes_.dim, axes));
    return tensor.reshape_symint(splice(tensor.sym_sizes(), shapes_.dim, axes, size));
  };
  const Tensor positions = flattened(arg, shapes_.bins.size());
  return kGather(arg::Input{flattened(entries, shapes_.entry_axes)}, arg::Dim{shapes_.dim},
                 arg::Index{{positions}}, arg::kSkip)
      .view_symint(arg.sym_sizes());
}

Tensor IndexMaps::gather_winners(const Tensor& target, const Tensor& arg) const {
  return kGatherWinners(arg::Input{target}, arg::Arg{arg}, arg::Dim{shapes_.dim},
                        arg::Index{spread_index().ref()});
}

Tensor IndexMaps::softmax(const Tensor& src) const {
  return kScatterSoftmax(arg::Src{to_entries(src)}, arg::Index{spread_index().ref()},
                         arg::Dim{shapes_.dim}, arg::DimSize{shapes_.bins}, arg::kSkip,
                         arg::Deterministic{deterministic_});
}

Tensor IndexMaps::is_kept() const {
  return gather(
      index_.parts[0].new_ones({}, at::TensorOptions(at::kBool)).expand_symint(target_shape_));
}

Tensor IndexMaps::counts() const {
  const Tensor one = index_.parts[0].new_ones({}, at::TensorOptions(at::kByte));
  if (is_per_element_) return reduce(one.expand_symint(shapes_.entries), Reduce::kSum, at::kLong);
  Shape shape = shapes_.entries;
  const int64_t index_begin = shapes_.is_tuple
                                  ? shapes_.dim
                                  : shapes_.index_end - std::max<int64_t>(index_.parts[0].dim(), 1);
  std::fill(shape.begin(), shape.begin() + index_begin, 1);
  std::fill(shape.begin() + shapes_.index_end, shape.end(), 1);
  return reduce_unpadded(one.expand_symint(shape), Reduce::kSum, at::kLong);
}

Tensor IndexMaps::to_entries(const Tensor& src) const {
  if (!is_per_element_) return src;
  Tensor entries = at_least_1d(src);
  for (int64_t axis = 0; axis < entries.dim(); ++axis) {
    const c10::SymInt size = entries.sym_size(axis);
    if (!is_known_equal(size, 1) && !is_known_equal(size, shapes_.entries[axis])) {
      entries = entries.narrow_symint(axis, 0, shapes_.entries[axis]);
    }
  }
  return entries.expand_symint(shapes_.entries);
}

Tensor IndexMaps::from_entries(const Tensor& entries, SymIntArrayRef src_shape) const {
  if (!is_per_element_) return entries;
  Shape summed = shapes_.entries;
  for (size_t axis = 0; axis < summed.size(); ++axis) {
    if (src_shape.empty() || is_known_equal(src_shape[axis], 1)) summed[axis] = 1;
  }
  return pad_to(sum_to_shape(at_least_1d(entries), summed, is_exact_), src_shape, 0);
}

}  // namespace torch_tileops::ops
