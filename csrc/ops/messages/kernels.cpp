// The ops on messages that are never stored, under the CPU, GPU and Meta keys.
#include <ATen/ops/empty.h>

#include "ops/checks/types.h"
#include "ops/checks/index.h"
#include "ops/declarations/registry.h"
#include "ops/runtime/runner.h"
#include "ops/checks/storage.h"
#include "ops/checks/type_code.h"

namespace torch_tileops::ops {
namespace {

using c10::SymIntArrayRef;
using std::optional;
using std::string_view;

void check_edges(const Tensor& src, TensorList index, TensorList src_index) {
  for (const auto& [name, parts] : {std::pair("index", index), std::pair("src_index", src_index)}) {
    check_index(parts, parts.size() != 1, name);
    check_same_device("src", src, parts, parts.size() != 1, name);
  }
}

void check_weight(const Tensor& weight, const Tensor& src, const Shapes& shapes) {
  TORCH_CHECK_TYPE(is_float_type(weight.scalar_type()), "weight must be a float tensor, but is ",
                   name_of(weight.scalar_type()));
  TORCH_CHECK_TYPE(is_float_type(src.scalar_type()), "weight needs a float src, but src is ",
                   name_of(src.scalar_type()));
  check_on_device_of("src", src, "weight", weight);
  const SymIntArrayRef longest = SymIntArrayRef(shapes.entries).slice(shapes.dim);
  TORCH_CHECK_VALUE(weight.dim() >= 1 && weight.dim() <= std::ssize(longest) &&
                        expect_equal(weight.sym_sizes(), longest.slice(0, weight.dim())),
                    "weight must have the first axes of ", longest, ", but has shape ",
                    weight.sym_sizes());
}

// A gate is [like src, like the target] and, optionally, a weight. The kernels read it with the
// strides of those operands, and in the type that they compute in.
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

template <Place kPlace>
Tensor scatter_messages(const Tensor& src, TensorList index, TensorList src_index,
                        const optional<Tensor>& given_weight, int64_t dim, SymIntArrayRef dim_size,
                        string_view reduce_name, const optional<at::Scalar>& fill_value,
                        optional<TypeCode> dtype, string_view out_of_range,
                        optional<bool> /*deterministic*/, OptionalTensors plan,
                        OptionalTensors src_plan, OptionalTensors gate, bool is_transposed) {
  const Reduce reduce = parse_reduce(reduce_name, /*target_is_operand=*/false);
  TORCH_CHECK_VALUE(
      reduce != Reduce::kProd && (tensors_of(gate).empty() || reduce == Reduce::kSum),
      "with src_index or weight, reduce must be 'sum', 'mean', 'amax' or 'amin', but is '",
      reduce_name, "'");
  const bool raises = parse_out_of_range(out_of_range);
  const at::ScalarType type = check_result_type(src, reduce, type_of(dtype), fill_value);
  check_edges(src, index, src_index);
  const Shapes shapes = message_shapes(src, index, src_index, dim, dim_size);
  const Shapes sources = source_shapes(src, src_index, shapes);
  const Tensor weight = given_weight.value_or(Tensor());
  if (weight.defined()) check_weight(weight, src, shapes);
  check_plan_fits(plan, index, shapes);
  check_plan_fits("src_index", src_plan, src_index, sources.bins[0], sources.entries[0]);
  const CheckedGate checked(tensors_of(gate), src, shapes, type);
  checked.check_weight_shape(weight);
  if constexpr (kPlace == Place::kMeta)
    return at::empty_symint(shapes.binned(), src.options().dtype(type));

  Runner runner(kPlace, shapes, index, raises, plan);
  Runner(kPlace, sources, src_index, raises, src_plan, Culprit::kSourceIndex).check_index();
  Tensor result = runner.context().empty(shapes.binned(), type);
  const MessageOperands messages = {src_index, checked.laid_out(weight), checked.tensors(),
                                    is_transposed};
  runner.scatter(checked.laid_out(src), result, {reduce, prefill(result, fill_value, reduce)}, {},
                 &messages);
  return result;
}

template <Place kPlace>
Tensor message_dots(const Tensor& src, const Tensor& target, TensorList index, TensorList src_index,
                    int64_t dim, int64_t weight_rank, TypeCode dtype, OptionalTensors gate,
                    bool is_transposed) {
  check_edges(src, index, src_index);
  check_on_device_of("src", src, "target", target);
  TORCH_CHECK_TYPE(is_float_type(target.scalar_type()), "target must be a float tensor");
  TORCH_CHECK_VALUE(dim >= 0 && dim + std::ssize(index) <= target.dim(),
                    "dim must be an axis of target");
  const Shapes shapes =
      message_shapes(src, index, src_index, dim, target.sym_sizes().slice(dim, index.size()));
  TORCH_CHECK_VALUE(expect_equal(target.sym_sizes(), shapes.binned()) && weight_rank >= 1 &&
                        dim + weight_rank <= std::ssize(shapes.entries),
                    "target and weight_rank must fit src");
  Tensor result = at::empty_symint(SymIntArrayRef(shapes.entries).slice(dim, weight_rank),
                                   src.options().dtype(type_of(dtype)));
  check_weight(result, src, shapes);
  const CheckedGate checked(tensors_of(gate), src, shapes, target.scalar_type());
  checked.check_weight_shape(result);
  if constexpr (kPlace == Place::kMeta) return result;

  CallContext context(kPlace, src.device());
  if (result.numel() == 0 || src.numel() == 0 || target.numel() == 0) return result.zero_();
  const Tensor values = checked.laid_out(src);
  const Tensor rows = checked.laid_out(target);
  const MessageOperands messages = {src_index, result, checked.tensors(), is_transposed};
  const Operands operands = {.values = &values, .target = &rows, .messages = &messages};
  const auto has_own_weight = [](const Axis& axis) { return axis.stride[kWeight] != 0; };
  context.backend().dots(
      {buffer_of(values), buffer_of(rows), buffer_of(result), describe_messages(shapes, operands),
       by_rows(describe(shapes, index, operands), has_own_weight)},
      context);
  return result;
}

const Registration kMessageKernels = [](torch::Library& m, auto place) {
  constexpr Place kPlace = decltype(place)::value;
  add_kernel<scatter_messages<kPlace>>(m, "scatter_messages");
  add_kernel<message_dots<kPlace>>(m, "_message_dots");
};

}  // namespace
}  // namespace torch_tileops::ops
