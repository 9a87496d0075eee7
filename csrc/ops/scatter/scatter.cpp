// scatter: entries into new bins.
#include <ATen/ops/empty.h>

#include "ops/declarations/public_calls.h"
#include "ops/messages/operands.h"
#include "ops/scatter/derivative.h"
#include "ops/scatter/reduce_into.h"

namespace torch_tileops::ops {
namespace {

Tensor scatter(DeviceKind kind, const ScatterCall& call) {
  const Shapes shapes = shapes_of(call);
  const at::ScalarType type = result_type_of(call);
  if (kind == DeviceKind::kMeta)
    return at::empty_symint(shapes.binned(), call.src.options().dtype(type));

  Runner runner(kind, shapes, call.index, call.out_of_range);
  Tensor result = runner.context().empty(shapes.binned(), type);
  const Initial initial = prefill(result, call.fill_value, call.reduce);
  reduce_into(runner, call.src, result, Reduction::of(call, initial));
  return result;
}

Derivative derive_scatter(const ScatterCall& call, const Tensor& result) {
  return reduction_derivative({call, result.sym_sizes()}, call.reduce, Initial::kNothing, {},
                              call.src, result.scalar_type());
}

Tensor plain_scatter(const PlainScatterCall& call) {
  const SymInt bins = call.dim_size;
  return kScatter(arg::Src{call.src}, arg::Index{{call.index}}, arg::Dim{call.dim},
                  arg::DimSize{bins}, arg::Reduce{call.reduce});
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(torch_tileops, m) {
  kScatter.add_kernel(m, scatter);
  add_derivative(m, kScatter, derive_scatter);
  kPlainScatter.add_shortcut(m, plain_scatter);
}

}  // namespace torch_tileops::ops

namespace torch_tileops {

at::Tensor scatter(const at::Tensor& src, const Index& index, int64_t dim, DimSize dim_size,
                   std::string_view reduce, const ScatterOptions& options) {
  using namespace ops;
  const Shape sizes = sizes_for(index, dim_size);
  const auto call = [&](const auto& op, auto... operands) {
    return call_with(op, index, options, arg::Dim{dim}, arg::DimSize{sizes},
                     arg::Reduce{parse<Reduce>(reduce)}, arg::FillValue{options.fill_value},
                     arg::Dtype{options.dtype}, operands...);
  };
  if (!options.src_index && !options.weight) return call(kScatter, arg::Src{src});

  const Index sources =
      options.src_index ? *options.src_index : own_slices_of(src, index.parts.at(0), dim);
  return call(kScatterMessages, arg::Sources{src}, arg::SrcIndex{ref_to(sources)},
              arg::Weight{per_edge(options.weight, index)});
}

}  // namespace torch_tileops
