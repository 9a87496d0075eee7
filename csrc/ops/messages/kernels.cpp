// The kernels of the ops on messages, which are never stored.
#include <ATen/ops/arange.h>
#include <ATen/ops/empty.h>

#include "ops/declarations/ops.h"
#include "ops/runtime/runner.h"

namespace torch_tileops::ops {
namespace {

void check_weight(const Tensor& weight, const Tensor& src, const Shapes& shapes) {
  TORCH_CHECK_TYPE(is_among(weight.scalar_type(), Types::kFloats),
                   "weight must be a float tensor, but is ", name_of(weight.scalar_type()));
  TORCH_CHECK_TYPE(is_among(src.scalar_type(), Types::kFloats),
                   "weight needs a float src, but src is ", name_of(src.scalar_type()));
  check_on_device_of("src", src, "weight", weight);
  const SymIntArrayRef longest = SymIntArrayRef(shapes.entries).slice(shapes.dim);
  TORCH_CHECK_VALUE(weight.dim() >= 1 && weight.dim() <= std::ssize(longest) &&
                        expect_equal(weight.sym_sizes(), longest.slice(0, weight.dim())),
                    "weight must have the first axes of ", longest, ", but has shape ",
                    weight.sym_sizes());
}

// A gate holds a tensor like `src`, one like the target and, optionally, one like the weight.
// Kernels read each with the strides of its counterpart, so both are made contiguous.
class CheckedGate {
 public:
  CheckedGate(TensorList gate, const Tensor& src, const Shapes& shapes,
              at::ScalarType target_type) {
    if (gate.empty()) return;
    const auto fits = [&](const Tensor& tensor, SymIntArrayRef shape) {
      return tensor.scalar_type() == src.scalar_type() && tensor.device() == src.device() &&
             expect_equal(tensor.sym_sizes(), shape);
    };
    TORCH_CHECK_VALUE((gate.size() == 2 || gate.size() == 3) && target_type == src.scalar_type() &&
                          (target_type == at::kFloat || target_type == at::kDouble) &&
                          fits(gate[0], src.sym_sizes()) && fits(gate[1], shapes.binned()),
                      "gate must hold float32 or float64 tensors like src and the target");
    if (gate.size() == 3) check_weight(gate[2], src, shapes);
    for (const Tensor& tensor : gate) tensors_.push_back(tensor.contiguous());
  }

  TensorList tensors() const { return tensors_; }

  Tensor laid_out(const Tensor& operand) const {
    return tensors_.empty() || !operand.defined() ? operand : operand.contiguous();
  }

  void check_weight_shape(const Tensor& weight) const {
    TORCH_CHECK_VALUE(tensors_.size() < 3 || !weight.defined() ||
                          expect_equal(weight.sym_sizes(), tensors_[2].sym_sizes()),
                      "the weight of gate must have the shape of weight");
  }

 private:
  c10::SmallVector<Tensor, 3> tensors_;
};

Tensor scatter_messages(DeviceKind kind, const MessagesCall& call) {
  const Tensor& src = call.src;
  const Reduce reduce = call.reduce;
  TORCH_CHECK_VALUE(
      reduce != Reduce::kProd && (call.gate.empty() || reduce == Reduce::kSum),
      "with src_index or weight, reduce must be 'sum', 'mean', 'amax' or 'amin', but is '",
      word_for(reduce), "'");
  const at::ScalarType type = result_type_of(call);
  const Shapes shapes = message_shapes(src, call.index, call.src_index, call.dim, call.dim_size);
  const Shapes sources = source_shapes(src, call.src_index, shapes);
  if (call.weight.defined()) check_weight(call.weight, src, shapes);
  const CheckedGate gate(call.gate, src, shapes, type);
  gate.check_weight_shape(call.weight);
  if (kind == DeviceKind::kMeta)
    return at::empty_symint(shapes.binned(), src.options().dtype(type));

  Runner runner(kind, shapes, call.index, call.out_of_range);
  Runner(kind, sources, call.src_index, call.out_of_range, Culprit::kSourceIndex).check_index();
  Tensor result = runner.context().empty(shapes.binned(), type);
  const MessageOperands messages = {call.src_index.parts, gate.laid_out(call.weight),
                                    gate.tensors(), call.is_transposed};
  runner.scatter(gate.laid_out(src), result, {reduce, prefill(result, call.fill_value, reduce)}, {},
                 &messages);
  return result;
}

// For each edge, the dot product of its source's row and its target's.
Tensor message_dots(DeviceKind kind, const DotsCall& call) {
  const Tensor& src = call.src;
  const Tensor& target = call.target;
  const TensorList index = call.index.parts;
  const int64_t dim = call.dim;
  check_type("target", target.scalar_type(), Types::kFloats);
  TORCH_CHECK_VALUE(dim >= 0 && dim + std::ssize(index) <= target.dim(),
                    "dim must be an axis of target");
  const Shapes shapes = message_shapes(src, call.index, call.src_index, dim,
                                       target.sym_sizes().slice(dim, index.size()));
  TORCH_CHECK_VALUE(expect_equal(target.sym_sizes(), shapes.binned()) && call.weight_rank >= 1 &&
                        dim + call.weight_rank <= std::ssize(shapes.entries),
                    "target and weight_rank must fit src");
  Tensor result = at::empty_symint(SymIntArrayRef(shapes.entries).slice(dim, call.weight_rank),
                                   src.options().dtype(call.dtype));
  check_weight(result, src, shapes);
  const CheckedGate gate(call.gate, src, shapes, target.scalar_type());
  gate.check_weight_shape(result);
  if (kind == DeviceKind::kMeta) return result;

  CallContext context(kind, src.device());
  if (result.numel() == 0 || src.numel() == 0 || target.numel() == 0) return result.zero_();
  const Tensor values = gate.laid_out(src);
  const Tensor rows = gate.laid_out(target);
  const MessageOperands messages = {call.src_index.parts, result, gate.tensors(),
                                    call.is_transposed};
  const Operands operands = {.values = &values, .target = &rows, .messages = &messages};
  const auto has_own_weight = [](const Axis& axis) { return axis.stride[kWeight] != 0; };
  context.backend().dots(
      {buffer_of(values), buffer_of(rows), buffer_of(result), describe_messages(shapes, operands),
       by_rows(describe(shapes, index, operands), has_own_weight)},
      context);
  return result;
}

// With a `weight` but no `src_index`, each entry brings the slice at its own position. These are
// the offsets of that index's plan, 0 to the length; all but the last are also its index and order.
Tensor own_slices(const OwnSlicesCall& call) {
  const Tensor& src = call.src;
  const SymInt length = call.index.sym_numel();
  // Any other fault is left to the op.
  if (call.index.dim() == 1 && call.dim >= -src.dim() && call.dim < src.dim()) {
    TORCH_CHECK_VALUE(expect(src.sym_size(call.dim).sym_eq(length)), "index must have shape [",
                      src.sym_size(call.dim), "] for src of shape ", src.sym_sizes(), " and dim ",
                      call.dim, ", but has shape ", call.index.sym_sizes());
  }
  return at::arange(length + 1, call.index.options().dtype(type_for_positions(length + 1)));
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(torch_tileops, m) {
  kScatterMessages.add_kernel(m, scatter_messages);
  kMessageDots.add_kernel(m, message_dots);
  kOwnSlices.add_shortcut(m, own_slices, /*reads_sizes=*/true);
}

}  // namespace torch_tileops::ops
