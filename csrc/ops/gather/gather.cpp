// gather: each entry gets the value of its bin.
#include <ATen/ops/empty.h>

#include "ops/autograd/derivative.h"
#include "ops/autograd/index_maps.h"
#include "ops/declarations/public_calls.h"
#include "ops/runtime/runner.h"

namespace torch_tileops::ops {
namespace {

Tensor gather(DeviceKind kind, const GatherCall& call) {
  if (gathers_nothing(call.input, call.index, call.dim)) {
    return at::empty_symint(call.index.parts[0].sym_sizes(), call.input.options());
  }
  const Shapes shapes = shapes_of(call);
  const SymIntArrayRef shape = gathered_shape(shapes, call.index);
  if (kind == DeviceKind::kMeta) return at::empty_symint(shape, call.input.options());

  Runner runner(kind, shapes, call.index, call.out_of_range);
  Tensor result = runner.context().empty(shape, call.input.scalar_type());
  runner.gather(result, call.input, call.fill_value);
  return result;
}

struct GatherDerivative {
  IndexMaps maps;
  bool is_scalar;

  void fields(auto& archive) {
    maps.fields(archive);
    archive.values(is_scalar);
  }

  Tensors pull(const Tensor& gradient, Wanted /*wanted*/) const { return {maps.sum(gradient)}; }

  Tensor push(TensorList tangents) const {
    const Tensor entries = maps.gather(tangents[0]);
    return is_scalar ? entries.reshape({}) : entries;
  }
};

Derivative derive_gather(const GatherCall& call, const Tensor& result) {
  const char* node = "TileOpsGatherBackward";
  if (gathers_nothing(call.input, call.index, call.dim)) {
    return {node, {Tensor(), call.input}, IdleDerivative{shape_of(result), shape_of(call.input)}};
  }
  return {node, {call.input}, GatherDerivative{{call, call.input.sym_sizes()}, result.dim() == 0}};
}

Tensor plain_gather(const PlainGatherCall& call) {
  return kGather(arg::Input{call.input}, arg::Dim{call.dim}, arg::Index{{call.index}});
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(torch_tileops, m) {
  kGather.add_kernel(m, gather);
  add_derivative(m, kGather, derive_gather);
  kPlainGather.add_shortcut(m, plain_gather);
}

}  // namespace torch_tileops::ops

namespace torch_tileops {

at::Tensor gather(const at::Tensor& input, int64_t dim, const Index& index,
                  const at::Scalar& fill_value, const IndexOptions& options) {
  using namespace ops;
  return call_with(kGather, index, options, arg::Input{input}, arg::Dim{dim},
                   arg::GatherFill{fill_value});
}

}  // namespace torch_tileops
