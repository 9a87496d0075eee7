// scatter_reduce and scatter_reduce_: entries into the bins of `input`.
#include <ATen/ops/empty.h>

#include "ops/declarations/public_calls.h"
#include "ops/messages/operands.h"
#include "ops/runtime/in_place.h"
#include "ops/scatter/derivative.h"
#include "ops/scatter/reduce_into.h"

namespace torch_tileops::ops {
namespace {

bool is_idle(const auto& call) { return scatters_nothing(call.input, call.index, call.dim); }

Tensor scatter_reduce(DeviceKind kind, const ScatterReduceCall& call) {
  const std::optional<Shapes> shapes =
      is_idle(call) ? std::nullopt : std::optional(shapes_of(call));
  Tensor result = at::empty_symint(call.input.sym_sizes(), call.input.options());
  if (kind == DeviceKind::kMeta) return result;
  if (!shapes) return result.copy_(call.input);
  Runner runner(kind, *shapes, call.index, call.out_of_range);
  reduce_into(runner, call.src, result.copy_(call.input), Reduction::onto_input(call));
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
  written.update([&](const Tensor& plain) {
    reduce_into(runner, values, plain, Reduction::onto_input(call));
  });
}

Derivative derive_scatter_reduce(const auto& call) {
  if (is_idle(call)) {
    return {kScatterNode,
            {call.input, call.src},
            IdleDerivative{shape_of(call.input), shape_of(call.src)}};
  }
  return reduction_derivative({call, call.input.sym_sizes()}, call.reduce,
                              Reduction::onto_input(call).initial, call.input, call.src,
                              call.input.scalar_type());
}

void plain_in_place(const PlainInPlaceCall& call) {
  kScatterReduceInPlace(arg::WrittenInput{call.input}, arg::Dim{call.dim}, arg::Index{{call.index}},
                        arg::Src{call.src}, arg::Reduce{call.reduce});
}

Tensor for_entries(const ForEntriesCall& call) {
  check_index(call.index);
  if (call.index.parts[0].dim() != 1 && is_idle(call)) return call.src.alias();
  const Shape entries = gather_shapes(call.input, call.index, call.dim).entries;
  // The gradient of an expansion is PyTorch's sum, which is not exact, and lacks some types.
  // Under vmap, nothing tells whether there will be one.
  const bool is_batched = call.src.key_set().has(c10::DispatchKey::FuncTorchBatched);
  if (call.exact && (is_batched || is_differentiated(call.src))) {
    const Tensor zeros = call.index.parts[0].new_zeros({}, at::kChar).expand_symint(entries);
    return kGather(arg::Input{call.src.view(1)}, arg::Dim{0}, arg::Index{{zeros, true}},
                   arg::Exact{true});
  }
  return is_known_equal(product(entries), 1) ? call.src.view_symint(entries)
                                             : call.src.expand_symint(entries);
}

auto call_reduce_into(const auto& op, const auto& on_messages, auto input, int64_t dim,
                      const Index& index, Tensor src, std::string_view reduce, bool include_self,
                      const ReduceOptions& options) {
  const auto call = [&](const auto& chosen, auto... operands) {
    return call_with(chosen, index, options, input, arg::Dim{dim},
                     arg::Reduce{parse<Reduce>(reduce)}, arg::IncludeSelf{include_self},
                     operands...);
  };
  if (src.dim() == 0 && !options.src_index)
    src = kForEntries(arg::Input{input.input}, arg::Dim{dim}, arg::Index{ref_to(index)},
                      arg::Src{src}, arg::Exact{options.exact});
  if (!options.src_index && !options.weight) return call(op, arg::Src{src});
  const Index sources =
      options.src_index ? *options.src_index : own_slices_of(src, index.parts.at(0), dim);
  return call(on_messages, arg::Sources{src}, arg::SrcIndex{ref_to(sources)},
              arg::Weight{per_edge(options.weight, index)});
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
  kForEntries.add_shortcut(m, for_entries, /*reads_sizes=*/true);
  kPlainInPlace.add_shortcut(m, plain_in_place);
}

}  // namespace torch_tileops::ops

namespace torch_tileops {

at::Tensor scatter_reduce(const at::Tensor& input, int64_t dim, const Index& index,
                          const at::Tensor& src, std::string_view reduce, bool include_self,
                          const ReduceOptions& options) {
  return ops::call_reduce_into(ops::kScatterReduce, ops::kReduceMessages, ops::arg::Input{input},
                               dim, index, src, reduce, include_self, options);
}

at::Tensor& scatter_reduce_(at::Tensor& input, int64_t dim, const Index& index,
                            const at::Tensor& src, std::string_view reduce, bool include_self,
                            const ReduceOptions& options) {
  ops::call_reduce_into(ops::kScatterReduceInPlace, ops::kReduceMessagesInPlace,
                        ops::arg::WrittenInput{input}, dim, index, src, reduce, include_self,
                        options);
  return input;
}

}  // namespace torch_tileops
