// The ops under the CPU, GPU and Meta keys: check the call, allocate the result, run a back end.
#include <ATen/ops/empty.h>
#include <ATen/ops/full.h>
#include <ATen/ops/zeros.h>
#include <torch/library.h>

#include "ops/checks/types.h"
#include "ops/scatter/complex_product.h"
#include "ops/runtime/in_place.h"
#include "ops/runtime/index_errors.h"
#include "ops/checks/index.h"
#include "ops/declarations/registry.h"
#include "ops/runtime/runner.h"
#include "ops/declarations/ops.h"
#include "ops/checks/storage.h"

namespace torch_tileops::ops {
namespace {

using c10::SymIntArrayRef;
using std::string_view;

void reduce_into(Runner& runner, const Tensor& values, const Tensor& target, Reduction reduction) {
  if (reduction.reduce == Reduce::kProd && target.is_complex()) {
    scatter_complex_product(runner, values, target, reduction);
  } else {
    runner.scatter(values, target, reduction);
  }
}

template <Place kPlace>
Tensor scatter(const Tensor& src, TensorList index, int64_t dim, SymIntArrayRef dim_size,
               string_view reduce_name, bool is_tuple, const std::optional<at::Scalar>& fill_value,
               std::optional<TypeCode> dtype, string_view out_of_range,
               std::optional<bool> deterministic, OptionalTensors plan) {
  const Reduce reduce = parse_reduce(reduce_name, /*target_is_operand=*/false);
  const bool raises = parse_out_of_range(out_of_range);
  check_index(index, is_tuple);
  const at::ScalarType type = check_result_type(src, reduce, type_of(dtype), fill_value);
  check_same_device("src", src, index, is_tuple);
  const Shapes shapes = scatter_shapes(src, index, dim, dim_size, is_tuple);
  check_plan_fits(plan, index, shapes, src);
  if constexpr (kPlace == Place::kMeta)
    return at::empty_symint(shapes.binned(), src.options().dtype(type));

  Runner runner(kPlace, shapes, index, raises, plan);
  Tensor result = runner.context().empty(shapes.binned(), type);
  reduce_into(runner, src, result,
              {reduce, prefill(result, fill_value, reduce), is_deterministic(deterministic)});
  return result;
}

struct ScatterReduceCall {
  Reduction reduction;
  bool raises;
  std::optional<Shapes> shapes;  // None if there is nothing to do.

  ScatterReduceCall(const Tensor& input, int64_t dim, TensorList index, const Tensor& src,
                    string_view reduce, bool is_tuple, bool include_self, string_view out_of_range,
                    std::optional<bool> deterministic, OptionalTensors plan)
      : reduction{parse_reduce(reduce, include_self),
                  include_self ? Initial::kOperand : Initial::kFallback,
                  is_deterministic(deterministic)},
        raises(parse_out_of_range(out_of_range)) {
    check_index(index, is_tuple);
    check_value_type("input", input);
    TORCH_CHECK_TYPE(src.scalar_type() == input.scalar_type(), "src must have the type of input (",
                     name_of(input.scalar_type()), "), but is ", name_of(src.scalar_type()));
    check_reduce_takes(reduction.reduce, src.scalar_type());
    check_on_device_of("input", input, "src", src);
    check_same_device("input", input, index, is_tuple);
    if (scatters_nothing(input, index, dim, is_tuple, plan)) return;
    shapes = scatter_reduce_shapes(input, index, dim, src, is_tuple);
    check_plan_fits(plan, index, *shapes, src);
  }
};

template <Place kPlace>
Tensor scatter_reduce(const Tensor& input, int64_t dim, TensorList index, const Tensor& src,
                      string_view reduce, bool is_tuple, bool include_self,
                      string_view out_of_range, std::optional<bool> deterministic,
                      OptionalTensors plan) {
  const ScatterReduceCall call(input, dim, index, src, reduce, is_tuple, include_self, out_of_range,
                               deterministic, plan);
  Tensor result = at::empty_symint(input.sym_sizes(), input.options());
  if constexpr (kPlace != Place::kMeta) {
    if (!call.shapes) return result.copy_(input);
    Runner runner(kPlace, *call.shapes, index, call.raises, plan);
    reduce_into(runner, src, result.copy_(input), call.reduction);
  }
  return result;
}

template <Place kPlace>
void scatter_reduce_(Tensor& input, int64_t dim, TensorList index, const Tensor& src,
                     string_view reduce, bool is_tuple, bool include_self, string_view out_of_range,
                     std::optional<bool> deterministic, OptionalTensors plan) {
  const ScatterReduceCall call(input, dim, index, src, reduce, is_tuple, include_self, out_of_range,
                               deterministic, plan);
  if constexpr (kPlace != Place::kMeta) {
    const InPlace written("input", input);
    const Tensor values = written.read("src", src);
    const auto parts = written.read("index", index, is_tuple);
    for (const Tensor& numbers : tensors_of(plan)) written.read("the plan", numbers);
    if (!call.shapes) return;
    Runner runner(kPlace, *call.shapes, parts, call.raises, plan);
    runner.check_before_writing();
    written.update(
        [&](const Tensor& plain) { reduce_into(runner, values, plain, call.reduction); });
  }
}

template <Place kPlace>
Tensor gather(const Tensor& input, int64_t dim, TensorList index, bool is_tuple,
              const at::Scalar& fill_value, string_view out_of_range,
              std::optional<bool> /*deterministic*/, OptionalTensors plan) {
  const bool raises = parse_out_of_range(out_of_range);
  check_index(index, is_tuple);
  check_movable_type("input", input);
  check_number("fill_value", fill_value, input.scalar_type());
  check_same_device("input", input, index, is_tuple);
  if (gathers_nothing(input, index, dim, is_tuple, plan)) {
    return at::empty_symint(index[0].sym_sizes(), input.options());
  }
  const Shapes shapes = gather_shapes(input, index, dim, is_tuple);
  check_plan_fits(plan, index, shapes);
  const SymIntArrayRef shape = gathered_shape(shapes, index);
  if constexpr (kPlace == Place::kMeta) return at::empty_symint(shape, input.options());

  Runner runner(kPlace, shapes, index, raises, plan);
  Tensor result = runner.context().empty(shape, input.scalar_type());
  runner.gather(result, input, fill_value);
  return result;
}

template <Place kPlace>
Tensor bincount(TensorList index, SymIntArrayRef dim_size, string_view out_of_range) {
  const bool raises = parse_out_of_range(out_of_range);
  check_index(index, /*is_tuple=*/index.size() != 1);
  const Shapes shapes = count_shapes(index, dim_size);

  Tensor result = at::empty_symint(dim_size, index[0].options().dtype(at::kLong));
  if constexpr (kPlace != Place::kMeta) {
    Runner(kPlace, shapes, index, raises).scatter({}, result, {});
  }
  return result;
}

// The largest index is a scatter too: of the index as values, all into one bin.
template <Place kPlace>
Tensor size_for(const Tensor& index) {
  check_index(index, /*is_tuple=*/false);
  const at::TensorOptions longs = index.options().dtype(at::kLong);
  if constexpr (kPlace == Place::kMeta) return at::empty({1}, longs);
  const Tensor bin = at::zeros({}, index.options().dtype(at::kByte)).expand(index.sizes());
  const Shapes shapes = count_shapes(bin, c10::SymInt(1));
  const Tensor largest = at::full({1}, -1, longs);
  Runner(kPlace, shapes, bin, /*raises=*/false)
      .scatter(index, largest, {Reduce::kMax, Initial::kOperand});
  return largest.add_(1);
}

// Through item(), which is the one way to a data-dependent size that every compiler knows.
c10::SymInt infer_dim_size(const Tensor& index) {
  TORCH_CHECK_VALUE(!index.is_meta() || index.key_set().has(c10::DispatchKey::Python),
                    "dim_size must be given for an index on the meta device, which has no values");
  c10::SymInt size = size_for_op().call(index).item().toSymInt();
  TORCH_CHECK_VALUE(expect(size.sym_ge(0)), "index holds ", std::numeric_limits<int64_t>::max(),
                    ", so dim_size would be 2^63; it must be less");
  return size;
}

const Registration kScatterKernels = [](torch::Library& m, auto place) {
  constexpr Place kPlace = decltype(place)::value;
  add_kernel<scatter<kPlace>>(m, "scatter");
  add_kernel<scatter_reduce<kPlace>>(m, "scatter_reduce");
  add_kernel<scatter_reduce_<kPlace>>(m, "scatter_reduce_");
  add_kernel<gather<kPlace>>(m, "gather");
  add_kernel<bincount<kPlace>>(m, "bincount");
  add_kernel<size_for<kPlace>>(m, "_size_for");
  if constexpr (kPlace != Place::kMeta) m.impl("synchronize", TORCH_FN(synchronize));
};

}  // namespace

TORCH_LIBRARY_IMPL(torch_tileops, CompositeImplicitAutograd, m) {
  m.impl("infer_dim_size", TORCH_FN(infer_dim_size));
}

// With no tensor among its arguments, it is reached through no device's key.
TORCH_LIBRARY_IMPL(torch_tileops, CompositeExplicitAutograd, m) {
  m.impl("synchronize", TORCH_FN(synchronize));
}

}  // namespace torch_tileops::ops
