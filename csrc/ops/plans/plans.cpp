// plan and plan_from_offsets, and the check of a plan that was loaded or altered.
#include <ATen/ops/empty.h>

#include "ops/declarations/public_calls.h"
#include "ops/runtime/runner.h"

namespace torch_tileops::ops {
namespace {

Tensor new_positions(const Tensor& like, const SymInt& count, const SymInt& highest) {
  return at::empty_symint({count}, like.options().dtype(type_for_positions(highest)));
}

Shapes plan_shapes(const IndexRef& index, const SymInt& dim_size) {
  TORCH_CHECK_VALUE(index.parts[0].dim() == 1, "a plan needs a 1-D index, but it has shape ",
                    index.parts[0].sym_sizes());
  return count_shapes(index, dim_size);
}

TwoTensors plan(DeviceKind kind, const PlanCall& call) {
  const IndexRef index = {call.index};
  const Shapes shapes = plan_shapes(index, call.dim_size);
  TORCH_CHECK_VALUE(!is_known_equal(call.dim_size, std::numeric_limits<int64_t>::max()),
                    "dim_size must be less than 2^63 - 1");
  const SymInt length = call.index.sym_size(0);
  Tensor order = new_positions(call.index, length, length);
  Tensor offsets = new_positions(call.index, call.dim_size + 1, length);
  if (kind != DeviceKind::kMeta)
    Runner(kind, shapes, index, call.out_of_range).group(order, offsets);
  return {order, offsets};
}

ThreeTensors plan_from_offsets(DeviceKind kind, const FromOffsetsCall& call) {
  const Tensor& given = call.offsets;
  const SymInt& length = call.length;
  TORCH_CHECK_VALUE(
      given.dim() == 1 && expect(given.sym_size(0).sym_ge(1)),
      "offsets must be 1-D, with one element more than there are bins, but has shape ",
      given.sym_sizes());
  TORCH_CHECK_VALUE(expect(length.sym_ge(0)), "length must be 0 or more, but is ", length);
  Tensor index = new_positions(given, length, given.sym_size(0));
  Tensor order = new_positions(given, length, length);
  Tensor offsets = new_positions(given, given.sym_size(0), length);
  if (kind != DeviceKind::kMeta) {
    CallContext context(kind, given.device());
    const OffsetExpansion expansion = {buffer_of(given),  given.stride(0),
                                       given.size(0) - 1, length.expect_int(),
                                       numbers_of(index), {numbers_of(order), numbers_of(offsets)}};
    context.run_check([&] { return context.backend().expand(expansion, context); });
  }
  return {index, order, offsets};
}

// A plain index is grouped along its last axis.
Shapes shaped_plan_shapes(const IndexRef& index, SymIntArrayRef dim_size) {
  return index.is_tuple ? count_shapes(index, dim_size)
                        : scatter_shapes(index.parts[0], index, -1, dim_size);
}

// Its rows have groups of their own, even where it only repeats one.
Tensors with_own_rows(const IndexRef& index) {
  return index.is_tuple ? index.parts.vec() : Tensors{index.parts[0].contiguous()};
}

ThreeTensors shaped_plan(DeviceKind kind, const ShapedPlanCall& call) {
  const Shapes shapes = shaped_plan_shapes(call.index, call.dim_size);
  const Tensor& like = call.index.parts[0];
  const Tensor bins =
      at::empty_symint(splice(call.dim_size, 0, 0, SymInt(0)), like.options().dtype(at::kByte));
  const auto known = [](const SymInt& size) {
    return static_cast<double>(size.maybe_as_int().value_or(1));
  };
  double groups = known(call.index.groups(SymInt(1)));
  for (const SymInt& size : call.dim_size) groups *= known(size);
  TORCH_CHECK_VALUE(groups < 0x1p62, "index and dim_size must describe fewer than 2^62 groups");
  const SymInt length = product(shapes.entries);
  Tensor order = new_positions(like, length, length);
  Tensor offsets = new_positions(like, call.index.groups(call.dim_size) + 1, length);
  if (kind != DeviceKind::kMeta) {
    const Tensors parts = with_own_rows(call.index);
    Runner(kind, shapes, {parts, call.index.is_tuple}, call.out_of_range).group(order, offsets);
  }
  return {order, offsets, bins};
}

void check_groups(DeviceKind kind, const Shapes& shapes, const IndexRef& index) {
  if (kind == DeviceKind::kMeta) return;
  CallContext context(kind, index.parts[0].device());
  const Tensors parts = with_own_rows(index);
  const PlanCheck check = {{numbers_of(index.plan[0]), numbers_of(index.plan[1])},
                           by_rows(describe(shapes, parts, {.keeps_order = true}))};
  context.run_check([&] { return context.backend().check_plan(check, context); });
}

void check_plan(DeviceKind kind, const CheckPlanCall& call) {
  const std::array plan = {call.order, call.offsets};
  const IndexRef index = {.parts = call.index, .plan = plan};
  check_groups(kind, plan_shapes(index, (call.offsets.sym_numel() - 1).max(0)), index);
}

void check_shaped_plan(DeviceKind kind, const CheckShapedPlanCall& call) {
  const Shapes shapes = shaped_plan_shapes(call.index, call.index.plan_bins());
  if (!is_known_equal(product(shapes.entries), 0)) check_groups(kind, shapes, call.index);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(torch_tileops, m) {
  kPlan.add_kernel(m, plan);
  kPlanFromOffsets.add_kernel(m, plan_from_offsets);
  kShapedPlan.add_kernel(m, shaped_plan);
  kCheckShapedPlan.add_kernel(m, check_shaped_plan);
  kCheckPlan.add_kernel(m, check_plan);
}

}  // namespace torch_tileops::ops

namespace torch_tileops {

Plan plan(const at::Tensor& index, std::optional<int64_t> dim_size, const IndexOptions& options) {
  using namespace ops;
  const SymInt size = dim_size ? *dim_size : kInferDimSize(arg::PlainIndex{index});
  auto [order, offsets] = kPlan(arg::PlainIndex{index}, arg::Bins{size},
                                arg::OutOfRange{parse<OutOfRange>(options.out_of_range)});
  return {index.clone(), std::move(order), std::move(offsets)};
}

Index planned(const Index& index, DimSize dim_size, const IndexOptions& options) {
  using namespace ops;
  Index result = index;
  result.plan.clear();
  for (Tensor& part : result.parts) part = part.clone();
  auto [order, offsets, bins] =
      call_with(kShapedPlan, result, options, arg::DimSize{sizes_for(index, dim_size)});
  result.plan = {std::move(order), std::move(offsets), std::move(bins)};
  return result;
}

Plan plan_from_offsets(const at::Tensor& offsets, int64_t length) {
  auto [index, order, checked] =
      ops::kPlanFromOffsets(ops::arg::Offsets{offsets}, ops::arg::Length{length});
  return {std::move(index), std::move(order), std::move(checked)};
}

}  // namespace torch_tileops
