// The ops that make and check plans, under the CPU, GPU and Meta keys.
#include <ATen/ops/empty.h>

#include <limits>

#include "ops/checks/types.h"
#include "ops/checks/index.h"
#include "ops/declarations/registry.h"
#include "ops/runtime/runner.h"
#include "ops/checks/storage.h"

namespace torch_tileops::ops {
namespace {

using c10::SymInt;

Tensor new_numbers(const Tensor& like, const SymInt& count, const SymInt& highest) {
  const bool is_wide = TORCH_GUARD_OR_FALSE(highest.sym_gt(std::numeric_limits<int32_t>::max()));
  return at::empty_symint({count}, like.options().dtype(is_wide ? at::kLong : at::kInt));
}

Shapes plan_shapes(const Tensor& index, const SymInt& dim_size) {
  check_index(index, /*is_tuple=*/false);
  TORCH_CHECK_VALUE(index.dim() == 1, "a plan needs a 1-D index, but it has shape ",
                    index.sym_sizes());
  return count_shapes(index, dim_size);
}

// The dispatcher passes a SymInt only by value.
// NOLINTBEGIN(performance-unnecessary-value-param)
template <Place kPlace>
std::tuple<Tensor, Tensor> plan(const Tensor& index, SymInt dim_size,
                                std::string_view out_of_range) {
  const bool raises = parse_out_of_range(out_of_range);
  const Shapes shapes = plan_shapes(index, dim_size);
  TORCH_CHECK_VALUE(!TORCH_GUARD_OR_FALSE(dim_size.sym_eq(std::numeric_limits<int64_t>::max())),
                    "dim_size must be less than 2^63 - 1");
  const SymInt length = index.sym_size(0);
  Tensor order = new_numbers(index, length, length);
  Tensor offsets = new_numbers(index, dim_size + 1, length);
  if constexpr (kPlace != Place::kMeta) Runner(kPlace, shapes, index, raises).group(order, offsets);
  return {order, offsets};
}

template <Place kPlace>
std::tuple<Tensor, Tensor, Tensor> plan_from_offsets(const Tensor& given, SymInt length) {
  check_index(given, /*is_tuple=*/false, "offsets");
  TORCH_CHECK_VALUE(
      given.dim() == 1 && expect(given.sym_size(0).sym_ge(1)),
      "offsets must be 1-D, with one element more than there are bins, but has shape ",
      given.sym_sizes());
  TORCH_CHECK_VALUE(expect(length.sym_ge(0)), "length must be 0 or more, but is ", length);
  Tensor index = new_numbers(given, length, given.sym_size(0));
  Tensor order = new_numbers(given, length, length);
  Tensor offsets = new_numbers(given, given.sym_size(0), length);
  if constexpr (kPlace != Place::kMeta) {
    CallContext context(kPlace, given.device());
    const OffsetExpansion call = {buffer_of(given),  given.stride(0),
                                  given.size(0) - 1, length.expect_int(),
                                  numbers_of(index), {numbers_of(order), numbers_of(offsets)}};
    context.run_check([&] { return context.backend().expand(call, context); });
  }
  return {index, order, offsets};
}
// NOLINTEND(performance-unnecessary-value-param)

template <Place kPlace>
void check_plan(const Tensor& index, const Tensor& order, const Tensor& offsets) {
  const Shapes shapes = plan_shapes(index, (offsets.sym_numel() - 1).max(0));
  check_plan_fits("index", TensorList{order, offsets}, index, shapes.bins[0], index.sym_size(0));
  if constexpr (kPlace != Place::kMeta) {
    CallContext context(kPlace, index.device());
    const PlanCheck call = {{numbers_of(order), numbers_of(offsets)}, describe(shapes, index, {})};
    context.run_check([&] { return context.backend().check_plan(call, context); });
  }
}

const Registration kPlanKernels = [](torch::Library& m, auto place) {
  constexpr Place kPlace = decltype(place)::value;
  add_kernel<plan<kPlace>>(m, "plan");
  add_kernel<plan_from_offsets<kPlace>>(m, "plan_from_offsets");
  add_kernel<check_plan<kPlace>>(m, "_check_plan");
};

}  // namespace

void check_plan_fits(const char* name, OptionalTensors given, TensorList index, const SymInt& bins,
                     const SymInt& length) {
  const TensorList plan = tensors_of(given);
  if (plan.empty()) return;
  TORCH_CHECK_VALUE(plan.size() == 2 && index.size() == 1 && index[0].dim() == 1, "the plan for ",
                    name, " must be [order, offsets], beside an index with one axis");
  for (const Tensor& numbers : plan) {
    const at::ScalarType type = numbers.scalar_type();
    TORCH_CHECK_VALUE((type == at::kInt || type == at::kLong) && numbers.dim() == 1 &&
                          numbers.is_contiguous_or_false(),
                      "the plan for ", name, " is damaged: its order and offsets must be 1-D, ",
                      "contiguous, and int32 or int64");
    check_on_device_of("its index", index[0], "all of a plan", numbers);
  }
  TORCH_CHECK_VALUE(expect(plan[0].sym_size(0).sym_eq(index[0].sym_size(0))), "the plan for ", name,
                    " is damaged: its index has ", index[0].sym_size(0), " entries, but its order ",
                    plan[0].sym_size(0));
  TORCH_CHECK_VALUE(expect(plan[0].sym_size(0).sym_eq(length)), "the plan for ", name, " has ",
                    plan[0].sym_size(0), " entries, but the call has ", length);
  TORCH_CHECK_VALUE(expect(plan[1].sym_size(0).sym_eq(bins + 1)), "the plan for ", name,
                    " has dim_size ", plan[1].sym_size(0) - 1, ", but the call has ", bins,
                    " bins");
}

void check_plan_fits(OptionalTensors plan, TensorList index, const Shapes& shapes,
                     const Tensor& src) {
  if (tensors_of(plan).empty()) return;
  const bool is_measured = src.defined() && src.dim() > shapes.dim;
  TORCH_CHECK_VALUE(shapes.entry_axes == 1, "a plan needs a 1-D index");
  check_plan_fits("index", plan, index, shapes.bins[0],
                  is_measured ? src.sym_size(shapes.dim) : shapes.entries[shapes.dim]);
}

TORCH_LIBRARY_IMPL(torch_tileops, Autograd, m) {
  for (const char* name : {"plan", "plan_from_offsets", "_check_plan"}) {
    m.impl(name, torch::CppFunction::makeFallthrough());
  }
}

}  // namespace torch_tileops::ops
