// Extremes with their places, and the softmax family, under the CPU, GPU and Meta keys.
#include <ATen/OpMathType.h>
#include <ATen/ops/empty.h>

#include "ops/checks/types.h"
#include "ops/checks/index.h"
#include "ops/declarations/registry.h"
#include "ops/runtime/runner.h"
#include "ops/checks/storage.h"

namespace torch_tileops::ops {
namespace {

using c10::SymIntArrayRef;
using std::optional;
using std::string_view;

Shapes checked_shapes(const Tensor& src, TensorList index, int64_t dim, SymIntArrayRef dim_size,
                      bool is_tuple, OptionalTensors plan) {
  check_index(index, is_tuple);
  check_same_device("src", src, index, is_tuple);
  Shapes shapes = scatter_shapes(src, index, dim, dim_size, is_tuple);
  check_plan_fits(plan, index, shapes, src);
  return shapes;
}

template <Place kPlace, Reduce kReduce>
std::tuple<Tensor, Tensor> scatter_extreme(const Tensor& src, TensorList index, int64_t dim,
                                           SymIntArrayRef dim_size, bool is_tuple,
                                           const optional<at::Scalar>& fill_value,
                                           string_view out_of_range, OptionalTensors plan) {
  const bool raises = parse_out_of_range(out_of_range);
  check_result_type(src, kReduce, std::nullopt, fill_value);
  const Shapes shapes = checked_shapes(src, index, dim, dim_size, is_tuple, plan);
  Tensor values = at::empty_symint(shapes.binned(), src.options());
  Tensor arg = at::empty_symint(shapes.binned(), src.options().dtype(at::kLong));
  if constexpr (kPlace != Place::kMeta) {
    Runner runner(kPlace, shapes, index, raises, plan);
    runner.scatter(src, values, {kReduce, prefill(values, fill_value, kReduce)}, arg);
  }
  return {values, arg};
}

// Each entry gets its bin's element of `input` if it is the one that `arg` names, and else 0.
template <Place kPlace>
Tensor gather_winners(const Tensor& input, const Tensor& arg, int64_t dim, TensorList index,
                      bool is_tuple, OptionalTensors plan) {
  check_index(index, is_tuple);
  check_float_type("input", input);
  check_same_device("input", input, index, is_tuple);
  check_on_device_of("input", input, "arg", arg);
  TORCH_CHECK_VALUE(
      arg.scalar_type() == at::kLong && expect_equal(arg.sym_sizes(), input.sym_sizes()),
      "arg must be int64, and have the shape of input");
  const Shapes shapes = gather_shapes(input, index, dim, is_tuple);
  check_plan_fits(plan, index, shapes);
  Tensor result = at::empty_symint(shapes.entries, input.options());
  if constexpr (kPlace != Place::kMeta) {
    Runner(kPlace, shapes, index, /*raises=*/false, plan)
        .gather(result, input.contiguous(), 0, arg.contiguous());
  }
  return result;
}

template <Place kPlace>
Tensor scatter_logsumexp(const Tensor& src, TensorList index, int64_t dim, SymIntArrayRef dim_size,
                         bool is_tuple, string_view out_of_range, optional<bool> /*deterministic*/,
                         OptionalTensors plan) {
  const bool raises = parse_out_of_range(out_of_range);
  check_float_type("src", src);
  const Shapes shapes = checked_shapes(src, index, dim, dim_size, is_tuple, plan);
  Tensor result = at::empty_symint(shapes.binned(), src.options());
  if constexpr (kPlace != Place::kMeta) {
    Runner(kPlace, shapes, index, raises, plan).scatter(src, result, {Reduce::kLogSumExp});
  }
  return result;
}

template <Place kPlace, bool kIsLog>
Tensor scatter_softmax(const Tensor& src, TensorList index, int64_t dim, SymIntArrayRef dim_size,
                       bool is_tuple, string_view out_of_range, optional<bool> /*deterministic*/,
                       OptionalTensors plan) {
  const bool raises = parse_out_of_range(out_of_range);
  check_float_type("src", src);
  const Shapes shapes = checked_shapes(src, index, dim, dim_size, is_tuple, plan);
  const bool is_scalar = src.dim() == 0 && index[0].dim() == 0;
  Tensor result = at::empty_symint(is_scalar ? SymIntArrayRef() : shapes.entries, src.options());
  if constexpr (kPlace == Place::kMeta) return result;

  Runner runner(kPlace, shapes, index, raises, plan);
  CallContext& context = runner.context();
  const at::ScalarType wide = at::toOpMathType(src.scalar_type());
  const Tensor highest = context.empty(shapes.binned(), wide);
  const Tensor totals = context.empty(shapes.binned(), wide);
  runner.scatter(src, highest, {Reduce::kLogSumExp}, totals);
  if (result.numel() == 0) return result;
  context.backend().normalize(
      {buffer_of(src), buffer_of(result), buffer_of(highest), totals.const_data_ptr(), kIsLog,
       describe(shapes, index, {.values = &src, .target = &highest, .result = &result})},
      context);
  return result;
}

const Registration kStatisticsKernels = [](torch::Library& m, auto place) {
  constexpr Place kPlace = decltype(place)::value;
  add_kernel<scatter_extreme<kPlace, Reduce::kMax>>(m, "scatter_max");
  add_kernel<scatter_extreme<kPlace, Reduce::kMin>>(m, "scatter_min");
  add_kernel<gather_winners<kPlace>>(m, "_gather_winners");
  add_kernel<scatter_logsumexp<kPlace>>(m, "scatter_logsumexp");
  add_kernel<scatter_softmax<kPlace, false>>(m, "scatter_softmax");
  add_kernel<scatter_softmax<kPlace, true>>(m, "scatter_log_softmax");
};

}  // namespace
}  // namespace torch_tileops::ops
