#include "ops/messages/operands.h"

#include <ATen/ops/arange.h>

namespace torch_tileops::ops {
namespace {

// The offsets of the plan of own_slices_of(), 0 to the length. All but the last are also its index
// and its order.
Tensor own_slices(const OwnSlicesCall& call) {
  const Tensor &src = call.src, &index = call.index;
  // Any other fault is left to the op.
  const bool has_axis = call.dim >= -src.dim() && call.dim < src.dim();
  const SymInt slices = has_axis ? src.sym_size(call.dim) : 0;
  const SymInt length = index.defined() ? index.sym_numel() : slices;
  if (index.defined() && index.dim() == 1 && has_axis) {
    TORCH_CHECK_VALUE(expect(slices.sym_eq(length)), "index must have shape [", slices,
                      "] for src of shape ", src.sym_sizes(), " and dim ", call.dim,
                      ", but has shape ", index.sym_sizes());
  }
  return at::arange(
      length + 1, (index.defined() ? index : src).options().dtype(type_for_positions(length + 1)));
}

}  // namespace

void check_weight(const Tensor& weight, const Tensor& src, const Shapes& shapes) {
  TORCH_CHECK_TYPE(is_among(weight.scalar_type(), Types::kFloats),
                   "weight must be a float tensor, but is ", name_of(weight.scalar_type()));
  TORCH_CHECK_TYPE(is_among(src.scalar_type(), Types::kFloats),
                   "weight needs a float src, but src is ", name_of(src.scalar_type()));
  check_on_device_of("src", src, "weight", weight);
  const SymIntArrayRef longest = SymIntArrayRef(shapes.entries).slice(shapes.dim);
  bool fits = weight.dim() >= 1 && weight.dim() <= std::ssize(longest);
  for (int64_t axis = 0; fits && axis < weight.dim(); ++axis) {
    const SymInt size = weight.sym_size(axis);
    fits = (axis > 0 && is_known_equal(size, 1)) || expect(size.sym_eq(longest[axis]));
  }
  TORCH_CHECK_VALUE(fits, "weight must have the first axes of ", longest,
                    ", or 1 for any of them, but has shape ", weight.sym_sizes());
}

CheckedGate::CheckedGate(TensorList gate, const Tensor& src, const Shapes& shapes,
                         at::ScalarType target_type, const Tensor& weight) {
  if (gate.empty()) return;
  const auto fits = [&](const Tensor& tensor, SymIntArrayRef shape) {
    return tensor.scalar_type() == src.scalar_type() && tensor.device() == src.device() &&
           expect_equal(tensor.sym_sizes(), shape);
  };
  TORCH_CHECK_VALUE((gate.size() == 2 || gate.size() == 3) && target_type == src.scalar_type() &&
                        (target_type == at::kFloat || target_type == at::kDouble) &&
                        fits(gate[0], src.sym_sizes()) && fits(gate[1], shapes.binned()),
                    "gate must hold float32 or float64 tensors like src and the target");
  if (gate.size() == 3) {
    check_weight(gate[2], src, shapes);
    TORCH_CHECK_VALUE(!weight.defined() || expect_equal(weight.sym_sizes(), gate[2].sym_sizes()),
                      "the weight of gate must have the shape of weight");
  }
  for (const Tensor& tensor : gate) tensors_.push_back(tensor.contiguous());
}

Tensor CheckedGate::constant_of(const Tensor& src) const {
  bool repeats = !tensors_.empty() && src.numel() > 0;
  for (int64_t axis = 0; repeats && axis < src.dim(); ++axis)
    repeats = src.size(axis) == 1 || src.stride(axis) == 0;
  return repeats ? src : Tensor();
}

Index own_slices_of(const Tensor& src, const Tensor& index, int64_t dim) {
  const Tensor steps = kOwnSlices(arg::Sources{src}, arg::AnyIndex{index}, arg::Dim{dim});
  return Plan{steps.slice(0, 0, -1), steps.slice(0, 0, -1), steps};
}

// An index that is its own order is a permutation.
bool names_own_slices(const IndexRef& index) {
  if (index.plan.size() != 2) return false;
  const Tensor &part = index.parts[0], &order = index.plan[0];
  return part.const_data_ptr() == order.const_data_ptr() && part.is_contiguous() &&
         part.scalar_type() == order.scalar_type() && index.plan[1].numel() == order.numel() + 1;
}

Tensor per_edge(const std::optional<Tensor>& weight, const Index& index) {
  if (!weight || (weight->dim() > 0 && weight->sym_size(0) != 1)) return weight.value_or(Tensor());
  const SymInt edges = index.parts.at(0).sym_numel();
  return weight->expand_symint(splice(weight->sym_sizes(), 0, weight->dim() > 0 ? 1 : 0, edges));
}

TORCH_LIBRARY_FRAGMENT(torch_tileops, m) {
  kOwnSlices.add_shortcut(m, own_slices, /*reads_sizes=*/true);
}

}  // namespace torch_tileops::ops
