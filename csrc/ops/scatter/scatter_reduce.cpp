// scatter_reduce and scatter_reduce_: entries into the bins of `input`.
#include <ATen/ops/empty.h>

#include "ops/declarations/public_calls.h"
#include "ops/runtime/in_place.h"
#include "ops/scatter/derivative.h"
#include "ops/scatter/reduce_into.h"

namespace torch_tileops::ops {
namespace {

bool is_idle(const auto& call) { return scatters_nothing(call.input, call.index, call.dim); }

Reduction reduction_of(const auto& call) {
  return {call.reduce, call.include_self ? Initial::kOperand : Initial::kFallback,
          is_deterministic(call.deterministic)};
}

Tensor scatter_reduce(DeviceKind kind, const ScatterReduceCall& call) {
  const std::optional<Shapes> shapes =
      is_idle(call) ? std::nullopt : std::optional(shapes_of(call));
  Tensor result = at::empty_symint(call.input.sym_sizes(), call.input.options());
  if (kind == DeviceKind::kMeta) return result;
  if (!shapes) return result.copy_(call.input);
  Runner runner(kind, *shapes, call.index, call.out_of_range);
  reduce_into(runner, call.src, result.copy_(call.input), reduction_of(call));
  return result;
}

void scatter_reduce_in_place(DeviceKind kind, const ScatterReduceInPlaceCall& call) {
  const std::optional<Shapes> shapes =
      is_idle(call) ? std::nullopt : std::optional(shapes_of(call));
  if (kind == DeviceKind::kMeta) return;
  const InPlace written("input", call.input);
  const Tensor values = written.read("src", call.src);
  const auto parts = written.read(call.index);
  for (const Tensor& numbers : call.index.plan) written.read("the plan", numbers);
  if (!shapes) return;
  Runner runner(kind, *shapes, {parts, call.index.is_tuple, call.index.plan}, call.out_of_range);
  runner.check_before_writing();
  written.update(
      [&](const Tensor& plain) { reduce_into(runner, values, plain, reduction_of(call)); });
}

Derivative derive_scatter_reduce(const auto& call) {
  if (is_idle(call)) {
    return {kScatterNode,
            {call.input, call.src},
            IdleDerivative{shape_of(call.input), shape_of(call.src)}};
  }
  return reduction_derivative({call, call.input.sym_sizes()}, call.reduce,
                              reduction_of(call).initial, call.input, call.src,
                              call.input.scalar_type());
}

void plain_in_place(const PlainInPlaceCall& call) {
  kScatterReduceInPlace(arg::WrittenInput{call.input}, arg::Dim{call.dim}, arg::Index{{call.index}},
                        arg::Src{call.src}, arg::Reduce{call.reduce});
}

auto call_reduce_into(const auto& op, auto input, int64_t dim, const Index& index,
                      const Tensor& src, std::string_view reduce, bool include_self,
                      const IndexOptions& options) {
  return call_with(op, index, options, std::move(input), arg::Dim{dim}, arg::Src{src},
                   arg::Reduce{parse<Reduce>(reduce)}, arg::IncludeSelf{include_self});
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(torch_tileops, m) {
  kScatterReduce.add_kernel(m, scatter_reduce);
  add_derivative(m, kScatterReduce, [](const auto& call, const Tensor& /*result*/) {
    return derive_scatter_reduce(call);
  });
  kScatterReduceInPlace.add_kernel(m, scatter_reduce_in_place);
  add_derivative_in_place(m, kScatterReduceInPlace,
                          derive_scatter_reduce<ScatterReduceInPlaceCall>);
  kPlainInPlace.add_shortcut(m, plain_in_place);
}

}  // namespace torch_tileops::ops

namespace torch_tileops {

at::Tensor scatter_reduce(const at::Tensor& input, int64_t dim, const Index& index,
                          const at::Tensor& src, std::string_view reduce, bool include_self,
                          const IndexOptions& options) {
  return ops::call_reduce_into(ops::kScatterReduce, ops::arg::Input{input}, dim, index, src, reduce,
                               include_self, options);
}

at::Tensor& scatter_reduce_(at::Tensor& input, int64_t dim, const Index& index,
                            const at::Tensor& src, std::string_view reduce, bool include_self,
                            const IndexOptions& options) {
  ops::call_reduce_into(ops::kScatterReduceInPlace, ops::arg::WrittenInput{input}, dim, index, src,
                        reduce, include_self, options);
  return input;
}

}  // namespace torch_tileops
