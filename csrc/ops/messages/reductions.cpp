// The kernels of the ops that reduce messages, which are never stored.
#include <ATen/ops/empty.h>

#include "ops/messages/dots.h"
#include "ops/messages/operands.h"
#include "ops/runtime/in_place.h"
#include "ops/runtime/runner.h"

namespace torch_tileops::ops {
namespace {

void check_sources(DeviceKind kind, const auto& call, const Shapes& shapes) {
  Runner(kind, source_shapes(call.src, call.src_index, shapes), call.src_index, call.out_of_range,
         Culprit::kSourceIndex)
      .check_index();
}

Tensor scatter_messages(DeviceKind kind, const MessagesCall& call) {
  const Tensor& src = call.src;
  TORCH_CHECK_VALUE(call.gate.empty() || call.reduce == Reduce::kSum, "a gate needs reduce='sum'");
  const at::ScalarType type = result_type_of(call);
  const Shapes shapes = checked_message_shapes(call, call.reduce, call.dim_size);
  const CheckedGate gate(call.gate, src, shapes, type, call.weight);
  if (kind == DeviceKind::kMeta)
    return at::empty_symint(shapes.binned(), src.options().dtype(type));

  Runner runner(kind, shapes, call.index, call.out_of_range);
  check_sources(kind, call, shapes);
  Tensor result = runner.context().empty(shapes.binned(), type);
  const MessageOperands messages = {call.src_index.parts, gate.laid_out(call.weight),
                                    gate.tensors(),       call.is_transposed,
                                    call.rectifies,       gate.constant_of(src)};
  runner.scatter(gate.values_for(src), result,
                 Reduction::of(call, prefill(result, call.fill_value, call.reduce)), {}, &messages);
  return result;
}

Tensor reduce_messages(DeviceKind kind, const ReduceMessagesCall& call) {
  const Shapes shapes = shapes_into(call, call.reduce, "input", call.input);
  Tensor result = at::empty_symint(call.input.sym_sizes(), call.input.options());
  if (kind == DeviceKind::kMeta) return result;
  Runner runner(kind, shapes, call.index, call.out_of_range);
  check_sources(kind, call, shapes);
  const MessageOperands messages = {call.src_index.parts, call.weight};
  runner.scatter(call.src, result.copy_(call.input), Reduction::onto_input(call), {}, &messages);
  return result;
}

void reduce_messages_in_place(DeviceKind kind, const ReduceMessagesInPlaceCall& call) {
  const Shapes shapes = shapes_into(call, call.reduce, "input", call.input);
  if (kind == DeviceKind::kMeta) return;
  const InPlace written("input", call.input);
  const Tensor values = written.read("src", call.src);
  const auto parts = written.read(call.index), sources = written.read(call.src_index);
  for (const Tensor& numbers : call.index.plan) written.read("the plan", numbers);
  const MessageOperands messages = {sources, written.read("weight", call.weight)};
  Runner runner(kind, shapes, {parts, call.index.is_tuple, call.index.plan}, call.out_of_range);
  runner.check_before_writing();
  check_sources(kind, call, shapes);
  written.update([&](const Tensor& plain) {
    runner.scatter(values, plain, Reduction::onto_input(call), {}, &messages);
  });
}

TwoTensors message_gradients(DeviceKind kind, const MessageGradientsCall& call) {
  TORCH_CHECK_VALUE(call.weight.defined(), "weight must be given");
  check_type("target", call.target.scalar_type(), Types::kFloats);
  const Shapes shapes = shapes_into(call, Reduce::kSum, "target", call.target);
  const CheckedGate gate(call.gate, call.src, shapes, call.target.scalar_type(), call.weight);
  if (kind == DeviceKind::kMeta) {
    return {at::empty_symint(shapes.binned(), call.src.options()),
            at::empty_symint(call.weight.sym_sizes(), call.weight.options())};
  }

  Runner runner(kind, shapes, call.index, OutOfRange::kSkip);
  Tensor sums = runner.context().empty(shapes.binned(), call.src.scalar_type());
  Tensor dots = runner.context().empty(call.weight.sym_sizes(), call.weight.scalar_type());
  const Tensor values = gate.laid_out(call.src), rows = call.target.contiguous();
  // A kernel computes at the width of its values.
  const bool fuses = rows.scalar_type() != at::kDouble || values.scalar_type() == at::kDouble;
  const Tensor weight = call.weight.contiguous();
  const MessageOperands to_dots = {call.src_index.parts, dots, gate.tensors(), call.is_transposed,
                                   call.rectifies};
  // With one entry a bin nothing is summed, and the dot products' kernel writes the messages.
  const bool has_whole_rows = values.numel() > 0 && values.stride(-1) == 1 && values.size(-1) > 1 &&
                              shapes.dim + weight.dim() < std::ssize(shapes.entries);
  if (names_own_slices(call.index) && call.gate.empty() && has_whole_rows) {
    write_dots(runner.context(), shapes, call.index, call.src_index, values, rows, to_dots, weight,
               sums);
    return {sums, dots};
  }
  const MessageOperands messages = {
      call.src_index.parts, weight, gate.tensors(),          call.is_transposed,
      call.rectifies,       {},     fuses ? rows : Tensor(), dots};
  runner.scatter(values, sums, {.is_deterministic = true}, {}, &messages);
  if (!runner.wrote_weight_gradient())
    write_dots(runner.context(), shapes, call.index, call.src_index, values, rows, to_dots);
  return {sums, dots};
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(torch_tileops, m) {
  kScatterMessages.add_kernel(m, scatter_messages);
  kReduceMessages.add_kernel(m, reduce_messages);
  kReduceMessagesInPlace.add_kernel(m, reduce_messages_in_place);
  kMessageGradients.add_kernel(m, message_gradients);
}

}  // namespace torch_tileops::ops
