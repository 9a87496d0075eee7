// gather_dot, and the op behind it, which is also the gradient of a message's weight.
#include "ops/messages/dots.h"

#include <ATen/ops/empty.h>

#include "ops/messages/operands.h"
#include "ops/runtime/runner.h"

namespace torch_tileops::ops {
namespace {

Tensor message_dots(DeviceKind kind, const DotsCall& call) {
  const Tensor& src = call.src;
  const Tensor& target = call.target;
  const size_t parts = call.index.parts.size();
  const int64_t dim = call.dim;
  check_type("target", target.scalar_type(), Types::kFloats);
  TORCH_CHECK_VALUE(dim >= 0 && dim + static_cast<int64_t>(parts) <= target.dim(),
                    "dim must be an axis of target");
  const Shapes shapes =
      message_shapes(src, call.index, call.src_index, dim, target.sym_sizes().slice(dim, parts));
  const Shapes sources = source_shapes(src, call.src_index, shapes);
  TORCH_CHECK_VALUE(expect_equal(target.sym_sizes(), shapes.binned()) && call.weight_rank >= 1 &&
                        dim + call.weight_rank <= std::ssize(shapes.entries),
                    "target and weight_rank must fit src");
  Shape shape = to_shape(SymIntArrayRef(shapes.entries).slice(dim, call.weight_rank));
  for (size_t axis = 1; axis < shape.size(); ++axis) {
    if ((call.unit_axes >> axis & 1) != 0) shape[axis] = 1;
  }
  Tensor result = at::empty_symint(shape, src.options().dtype(call.dtype));
  check_weight(result, src, shapes);
  const CheckedGate gate(call.gate, src, shapes, target.scalar_type(), result);
  if (kind == DeviceKind::kMeta) return result;

  // Only gather_dot has these raise.
  Runner(kind, sources, call.src_index, call.out_of_range, Culprit::kIndexOfA).check_index();
  Runner runner(kind, shapes, call.index, call.out_of_range, Culprit::kIndexOfB);
  runner.check_index();
  write_dots(runner.context(), shapes, call.index, call.src_index, gate.values_for(src),
             gate.laid_out(target),
             {call.src_index.parts, result, gate.tensors(), call.is_transposed, call.rectifies,
              gate.constant_of(src)});
  return result;
}

void check_edge_end(const char* name, const Tensor& rows, const IndexRef& index) {
  TORCH_CHECK_VALUE(rows.dim() >= 2, name, " must have shape [N, ..., F], but has shape ",
                    rows.sym_sizes());
  TORCH_CHECK_VALUE(index.parts.size() == 1 && index.parts[0].dim() == 1, index.name,
                    " must be one 1-D tensor, a plan of one, or None");
  check_plan_fits(index, rows.sym_size(0), index.parts[0].sym_size(0));
}

Tensor gather_dot(const GatherDotCall& call) {
  const Tensor &a = call.a, &b = call.b;
  check_type("b", b.scalar_type(), Types::kFloats);
  check_edge_end("a", a, call.a_index);
  check_edge_end("b", b, call.b_index);
  const SymInt of_a = call.a_index.parts[0].sym_size(0), of_b = call.b_index.parts[0].sym_size(0);
  TORCH_CHECK_VALUE(expect(of_a.sym_eq(of_b)), "a_index and b_index must name equally many rows, ",
                    "but name ", of_a, " and ", of_b);
  const std::optional<Shape> row = broadcast(a.sym_sizes().slice(1), b.sym_sizes().slice(1));
  TORCH_CHECK_VALUE(row && a.dim() == b.dim(), "the rows of a and b must have one rank and ",
                    "broadcast together, but a has shape ", a.sym_sizes(), " and b ",
                    b.sym_sizes());
  const auto widened = [&](const Tensor& rows) {
    return rows.expand_symint(splice(rows.sym_sizes(), 1, row->size(), *row));
  };
  return kMessageDots(arg::Sources{widened(a)}, arg::Target{widened(b)}, arg::Index{call.b_index},
                      arg::SrcIndex{call.a_index}, arg::Dim{0}, arg::WeightRank{a.dim() - 1},
                      arg::ResultType{c10::promoteTypes(a.scalar_type(), b.scalar_type())},
                      arg::SkipsByDefault{call.out_of_range});
}

}  // namespace

void write_dots(CallContext& context, const Shapes& shapes, const IndexRef& index,
                const IndexRef& src_index, const Tensor& src, const Tensor& target,
                const MessageOperands& messages, const Tensor& weight, const Tensor& sums) {
  const Tensor& result = messages.weight;
  if (result.numel() == 0 || src.numel() == 0 || target.numel() == 0) {
    result.zero_();
    return;
  }
  const Operands operands = {.values = &src, .target = &target, .messages = &messages};
  // The end with fewer rows has more entries that share one. Own slices have none.
  const bool has_order = index.is_plan() && !names_own_slices(index);
  const bool follows_sources = src_index.is_plan() && !names_own_slices(src_index) &&
                               (!has_order || src.numel() < target.numel());
  const TensorList plan = follows_sources ? src_index.plan : has_order ? index.plan : TensorList();
  const auto has_own_weight = [](const Axis& axis) { return axis.stride[kWeight] != 0; };
  context.backend().dots(
      {buffer_of(src), buffer_of(target), buffer_of(result), describe_messages(shapes, operands),
       sums.defined() ? buffer_of(weight) : Buffer{}, sums.defined() ? buffer_of(sums) : Buffer{},
       plan.empty() ? Numbers{} : numbers_of(plan[0]),
       by_rows(describe(shapes, index.parts, operands), has_own_weight)},
      context);
}

int64_t unit_axes_of(const Tensor& weight) {
  int64_t axes = 0;
  for (int64_t axis = 1; axis < weight.dim(); ++axis)
    axes |= int64_t{is_known_equal(weight.sym_size(axis), 1)} << axis;
  return axes;
}

TORCH_LIBRARY_FRAGMENT(torch_tileops, m) {
  kMessageDots.add_kernel(m, message_dots);
  kGatherDot.add_steps(m, gather_dot, /*serves_vmap=*/true);
}

}  // namespace torch_tileops::ops

namespace torch_tileops {

at::Tensor gather_dot(const at::Tensor& a, const std::optional<Index>& a_index, const at::Tensor& b,
                      const std::optional<Index>& b_index, const IndexOptions& options) {
  using namespace ops;
  const Index of_a = a_index ? *a_index : own_slices_of(a, {}, 0);
  const Index of_b = b_index ? *b_index : own_slices_of(b, {}, 0);
  return kGatherDot(arg::A{a}, arg::AIndex{ref_to(of_a)}, arg::B{b}, arg::BIndex{ref_to(of_b)},
                    arg::OutOfRange{parse<OutOfRange>(options.out_of_range)},
                    arg::Deterministic{options.deterministic});
}

}  // namespace torch_tileops
