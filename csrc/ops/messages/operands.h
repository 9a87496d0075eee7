// The checks that the ops on messages share, and the operands that their front ends fill in.
#pragma once

#include "ops/declarations/public_calls.h"

namespace torch_tileops::ops {

// It has an axis of edges. Any other axis may be 1.
void check_weight(const Tensor& weight, const Tensor& src, const Shapes& shapes);

Shapes checked_message_shapes(const auto& call, Reduce reduce, SymIntArrayRef dim_size) {
  TORCH_CHECK_VALUE(
      !multiplies(reduce),
      "with src_index or weight, reduce must be 'sum', 'mean', 'amax' or 'amin', but is '",
      word_for(reduce), "'");
  Shapes shapes = message_shapes(call.src, call.index, call.src_index, call.dim, dim_size);
  source_shapes(call.src, call.src_index, shapes);
  if (call.weight.defined()) check_weight(call.weight, call.src, shapes);
  return shapes;
}

// For a call whose bins are those of `target`, an argument of this name.
Shapes shapes_into(const auto& call, Reduce reduce, const char* name, const Tensor& target) {
  const int64_t parts = std::ssize(call.index.parts);
  const int64_t dim = call.dim < 0 ? call.dim + call.src.dim() : call.dim;
  TORCH_CHECK_VALUE(dim >= 0 && dim + parts <= target.dim(), "dim must be an axis of src and ",
                    name, ", but is ", call.dim);
  Shapes shapes = checked_message_shapes(call, reduce, target.sym_sizes().slice(dim, parts));
  TORCH_CHECK_VALUE(expect_equal(target.sym_sizes(), shapes.binned()), name, " must have shape ",
                    SymIntArrayRef(shapes.binned()), " for src of shape ", call.src.sym_sizes(),
                    ", but has shape ", target.sym_sizes());
  return shapes;
}

// A gate holds a tensor like `src`, one like the target and, optionally, one like the weight.
// Kernels read each with the strides of its counterpart, so both are made contiguous.
class CheckedGate {
 public:
  CheckedGate(TensorList gate, const Tensor& src, const Shapes& shapes, at::ScalarType target_type,
              const Tensor& weight);

  TensorList tensors() const { return tensors_; }

  Tensor laid_out(const Tensor& operand) const {
    return tensors_.empty() || !operand.defined() ? operand : operand.contiguous();
  }

  // A gated `src` that repeats one element is never stored: the gate's own stands for its layout.
  Tensor constant_of(const Tensor& src) const;
  Tensor values_for(const Tensor& src) const {
    return constant_of(src).defined() ? tensors_[0] : laid_out(src);
  }

 private:
  c10::SmallVector<Tensor, 3> tensors_;
};

// The `src_index` by which each entry brings the slice at its own position. `index` may be
// undefined.
Index own_slices_of(const Tensor& src, const Tensor& index, int64_t dim);
// Whether it is such a plan, in which each bin has exactly one entry. It needs real tensors.
bool names_own_slices(const IndexRef& index);
// `weight` with one element per edge, where it has one for all.
Tensor per_edge(const std::optional<Tensor>& weight, const Index& index);

}  // namespace torch_tileops::ops
