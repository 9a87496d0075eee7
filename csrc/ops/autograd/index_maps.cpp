#include "ops/autograd/index_maps.h"

#include <ATen/ops/constant_pad_nd.h>

#include "ops/checks/types.h"
#include "ops/declarations/ops.h"

namespace torch_tileops::ops {
namespace {

using c10::SymIntArrayRef;

bool is_same(const c10::SymInt& a, const c10::SymInt& b) {
  return TORCH_GUARD_OR_FALSE(a.sym_eq(b));
}

Tensor at_least_1d(const Tensor& tensor) {
  return tensor.dim() == 0 ? tensor.unsqueeze(0) : tensor;
}

// Extends each axis that is too short. A 0-d `shape` stands for one element.
Tensor pad_to(const Tensor& tensor, SymIntArrayRef shape, int fill) {
  if (shape.empty()) return tensor.dim() == 0 ? tensor : tensor.squeeze(0);
  std::vector<c10::SymInt> padding;
  bool is_short = false;
  for (int64_t axis = tensor.dim() - 1; axis >= 0; --axis) {
    is_short = is_short || !is_same(tensor.sym_size(axis), shape[axis]);
    padding.insert(padding.end(), {0, shape[axis] - tensor.sym_size(axis)});
  }
  return is_short ? at::constant_pad_nd_symint(tensor, padding, fill) : tensor;
}

}  // namespace

Grouping::Grouping(Shapes shapes, TensorList index, OptionalTensors plan,
                   SymIntArrayRef target_shape, std::optional<bool> deterministic)
    : shapes_(std::move(shapes)),
      index_(index.vec()),
      plan_(tensors_of(plan).vec()),
      target_shape_(target_shape.begin(), target_shape.end()),
      // The global flag counts if it is set for either the forward or the backward pass.
      deterministic_(is_deterministic(deterministic) ? true : deterministic),
      is_per_element_(!shapes_.is_tuple &&
                      std::max<int64_t>(index[0].dim(), 1) == std::ssize(shapes_.entries)) {}

std::vector<Tensor> Grouping::spread_index() const {
  if (shapes_.is_tuple) return index_;
  return {is_per_element_ ? index_[0].expand_symint(shapes_.entries) : at_least_1d(index_[0])};
}

Tensor Grouping::reduce(const Tensor& entries, std::string_view reduce,
                        std::optional<at::ScalarType> dtype) const {
  return pad_to(reduce_unpadded(entries, reduce, dtype), target_shape_, reduce == "prod" ? 1 : 0);
}

Tensor Grouping::reduce_unpadded(const Tensor& entries, std::string_view reduce,
                                 std::optional<at::ScalarType> dtype) const {
  return scatter_op().call(entries, spread_index(), shapes_.dim, shapes_.bins, reduce,
                           shapes_.is_tuple, std::nullopt, code_of(dtype), "skip", deterministic_,
                           plan_);
}

Tensor Grouping::gather(const Tensor& target) const {
  return gather_op().call(target, shapes_.dim, spread_index(), shapes_.is_tuple, 0, "skip",
                          deterministic_, plan_);
}

Tensor Grouping::pick_winners(const Tensor& entries, const Tensor& arg) const {
  const auto flattened = [&](const Tensor& tensor, size_t axes) {
    const c10::SymInt size = product(tensor.sym_sizes().slice(shapes_.dim, axes));
    return tensor.reshape_symint(splice(tensor.sym_sizes(), shapes_.dim, axes, size));
  };
  return gather_op()
      .call(flattened(entries, shapes_.entry_axes), shapes_.dim,
            flattened(arg, shapes_.bins.size()), false, 0, "skip", std::nullopt, {})
      .view_symint(arg.sym_sizes());
}

Tensor Grouping::gather_winners(const Tensor& target, const Tensor& arg) const {
  return gather_winners_op().call(target, arg, shapes_.dim, spread_index(), shapes_.is_tuple,
                                  plan_);
}

Tensor Grouping::softmax(const Tensor& src) const {
  return softmax_op<Softmax::kPlain>().call(to_entries(src), spread_index(), shapes_.dim,
                                            shapes_.bins, shapes_.is_tuple, "skip", deterministic_,
                                            plan_);
}

Tensor Grouping::is_kept() const {
  return gather(index_[0].new_ones({}, at::TensorOptions(at::kBool)).expand_symint(target_shape_));
}

Tensor Grouping::counts() const {
  const Tensor one = index_[0].new_ones({}, at::TensorOptions(at::kByte));
  if (is_per_element_) return reduce(one.expand_symint(shapes_.entries), "sum", at::kLong);
  Shape shape = shapes_.entries;
  const int64_t index_begin =
      shapes_.is_tuple ? shapes_.dim : shapes_.index_end - std::max<int64_t>(index_[0].dim(), 1);
  std::fill(shape.begin(), shape.begin() + index_begin, 1);
  std::fill(shape.begin() + shapes_.index_end, shape.end(), 1);
  return reduce_unpadded(one.expand_symint(shape), "sum", at::kLong);
}

Tensor Grouping::to_entries(const Tensor& src) const {
  if (!is_per_element_) return src;
  Tensor entries = at_least_1d(src);
  for (int64_t axis = 0; axis < entries.dim(); ++axis) {
    const c10::SymInt size = entries.sym_size(axis);
    if (!is_same(size, 1) && !is_same(size, shapes_.entries[axis])) {
      entries = entries.narrow_symint(axis, 0, shapes_.entries[axis]);
    }
  }
  return entries.expand_symint(shapes_.entries);
}

Tensor Grouping::from_entries(const Tensor& entries, SymIntArrayRef src_shape) const {
  if (!is_per_element_) return entries;
  Shape summed = shapes_.entries;
  for (size_t axis = 0; axis < summed.size(); ++axis) {
    if (src_shape.empty() || is_same(src_shape[axis], 1)) summed[axis] = 1;
  }
  return pad_to(at_least_1d(entries).sum_to_size_symint(summed), src_shape, 0);
}

}  // namespace torch_tileops::ops
