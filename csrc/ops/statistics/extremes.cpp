// scatter_max and scatter_min: each bin's extreme, and the position of the entry that won.
#include <ATen/ops/empty.h>

#include "ops/declarations/public_calls.h"
#include "ops/runtime/runner.h"
#include "ops/statistics/derivative.h"

namespace torch_tileops::ops {
namespace {

template <Reduce kReduce>
TwoTensors scatter_extreme(DeviceKind kind, const ExtremeCall& call) {
  check_reduce_takes(kReduce, call.src.scalar_type(), /*includes_input=*/false);
  const Shapes shapes = shapes_of(call);
  Tensor values = at::empty_symint(shapes.binned(), call.src.options());
  Tensor arg = at::empty_symint(shapes.binned(), call.src.options().dtype(at::kLong));
  if (kind != DeviceKind::kMeta) {
    Runner runner(kind, shapes, call.index, call.out_of_range);
    runner.scatter(call.src, values, {kReduce, prefill(values, call.fill_value, kReduce)}, arg);
  }
  return {values, arg};
}

Tensor to_winners(const IndexMaps& maps, const Tensor& arg, const Tensor& bins) {
  return maps.gather_winners(bins, arg);
}

Tensor from_winners(const IndexMaps& maps, const Tensor& arg, const Tensor& entries) {
  return maps.pick_winners(entries, arg);
}

Derivative derive_extreme(const ExtremeCall& call, const TwoTensors& results) {
  const auto& [values, arg] = results;
  return {"TileOpsScatterExtremeBackward",
          {call.src},
          StatisticDerivative<to_winners, from_winners>{
              {call, values.sym_sizes()}, "arg", arg, shape_of(call.src)}};
}

// Each entry gets its bin's element of `input` if it is the one that `arg` names, and else 0.
Tensor gather_winners(DeviceKind kind, const WinnersCall& call) {
  TORCH_CHECK_VALUE(call.arg.scalar_type() == at::kLong &&
                        expect_equal(call.arg.sym_sizes(), call.input.sym_sizes()),
                    "arg must be int64, and have the shape of input");
  const Shapes shapes = shapes_of(call);
  Tensor result = at::empty_symint(shapes.entries, call.input.options());
  if (kind != DeviceKind::kMeta) {
    Runner(kind, shapes, call.index, OutOfRange::kSkip)
        .gather(result, call.input.contiguous(), 0, call.arg.contiguous());
  }
  return result;
}

struct WinnersDerivative {
  IndexMaps maps;
  Tensor arg;

  void fields(auto& archive) {
    maps.fields(archive);
    archive.operand("arg", arg);
  }

  Tensors pull(const Tensor& gradient, Wanted /*wanted*/) const {
    return {maps.pick_winners(gradient, arg)};
  }
  Tensor push(TensorList tangents) const { return maps.gather_winners(tangents[0], arg); }
};

Derivative derive_winners(const WinnersCall& call, const Tensor& /*result*/) {
  return {"TileOpsGatherWinnersBackward",
          {call.input},
          WinnersDerivative{{call, call.input.sym_sizes()}, call.arg}};
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(torch_tileops, m) {
  kScatterMax.add_kernel(m, scatter_extreme<Reduce::kMax>);
  add_derivative(m, kScatterMax, derive_extreme);
  kScatterMin.add_kernel(m, scatter_extreme<Reduce::kMin>);
  add_derivative(m, kScatterMin, derive_extreme);
  kGatherWinners.add_kernel(m, gather_winners);
  add_derivative(m, kGatherWinners, derive_winners);
}

}  // namespace torch_tileops::ops

namespace torch_tileops {

ValuesAndArg scatter_max(const at::Tensor& src, const Index& index, int64_t dim, DimSize dim_size,
                         const std::optional<at::Scalar>& fill_value, const IndexOptions& options) {
  return ops::call_on_entries(ops::kScatterMax, src, index, dim, dim_size, options,
                              ops::arg::FillValue{fill_value});
}

ValuesAndArg scatter_min(const at::Tensor& src, const Index& index, int64_t dim, DimSize dim_size,
                         const std::optional<at::Scalar>& fill_value, const IndexOptions& options) {
  return ops::call_on_entries(ops::kScatterMin, src, index, dim, dim_size, options,
                              ops::arg::FillValue{fill_value});
}

}  // namespace torch_tileops
