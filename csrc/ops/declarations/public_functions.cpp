// The functions of <torch_tileops/ops.h>. Like Python's, they only shape arguments for a schema.
#include <ATen/ops/arange.h>
#include <torch_tileops/ops.h>

#include "ops/runtime/index_errors.h"
#include "ops/declarations/ops.h"

namespace torch_tileops {
namespace {

using at::Tensor;
using at::TensorList;
using ops::Shape;
using ops::Softmax;
using std::optional;
using std::string_view;

Shape sizes_for(const Index& index, DimSize given) {
  if (given.has_value()) return {given->begin(), given->end()};
  if (!index.plan.empty()) return {index.plan[1].sym_numel() - 1};
  Shape sizes;
  for (const Tensor& part : index.parts) sizes.push_back(ops::infer_dim_size_op().call(part));
  return sizes;
}

at::OptionalSymIntArrayRef steps_of(at::OptionalIntArrayRef step) {
  if (!step.has_value()) return std::nullopt;
  return c10::fromIntArrayRefSlow(*step);
}

// The `src_index` by which each entry brings the slice at its own position.
Index own_slices(const Tensor& src, int64_t dim, const Tensor& index) {
  TORCH_CHECK_VALUE(src.size(dim) == index.numel(), "index must have shape [", src.size(dim),
                    "] for src of shape ", src.sizes(), " and dim ", dim, ", but has shape ",
                    index.sizes());
  const Tensor steps = at::arange(index.numel() + 1, index.options().dtype(at::kLong));
  return Plan{steps.slice(0, 0, -1), steps.slice(0, 0, -1), steps};
}

// `extra` is what the op's schema has between `is_tuple` and `out_of_range`.
template <class Op, class... Extra>
Tensor statistic(const Op& op, const Tensor& src, const Index& index, int64_t dim, DimSize dim_size,
                 const IndexOptions& options, Extra... extra) {
  return op.call(src, index.parts, dim, sizes_for(index, dim_size), index.is_tuple, extra...,
                 options.out_of_range, options.deterministic, index.plan);
}

template <Reduce kReduce>
ValuesAndArg extreme(const Tensor& src, const Index& index, int64_t dim, DimSize dim_size,
                     const optional<at::Scalar>& fill_value, const IndexOptions& options) {
  return ops::scatter_extreme_op<kReduce>().call(src, index.parts, dim, sizes_for(index, dim_size),
                                                 index.is_tuple, fill_value, options.out_of_range,
                                                 index.plan);
}

}  // namespace

Tensor scatter(const Tensor& src, const Index& index, int64_t dim, DimSize dim_size,
               string_view reduce, const ScatterOptions& options) {
  const Shape sizes = sizes_for(index, dim_size);
  if (!options.src_index && !options.weight) {
    return ops::scatter_op().call(src, index.parts, dim, sizes, reduce, index.is_tuple,
                                  options.fill_value, ops::code_of(options.dtype),
                                  options.out_of_range, options.deterministic, index.plan);
  }
  const Index sources =
      options.src_index ? *options.src_index : own_slices(src, dim, index.parts.at(0));
  return ops::scatter_messages_op().call(
      src, index.parts, sources.parts, options.weight, dim, sizes, reduce, options.fill_value,
      ops::code_of(options.dtype), options.out_of_range, options.deterministic, index.plan,
      sources.plan, std::nullopt, false);
}

Tensor scatter_reduce(const Tensor& input, int64_t dim, const Index& index, const Tensor& src,
                      string_view reduce, bool include_self, const IndexOptions& options) {
  return ops::scatter_reduce_op().call(input, dim, index.parts, src, reduce, index.is_tuple,
                                       include_self, options.out_of_range, options.deterministic,
                                       index.plan);
}

Tensor& scatter_reduce_(Tensor& input, int64_t dim, const Index& index, const Tensor& src,
                        string_view reduce, bool include_self, const IndexOptions& options) {
  ops::scatter_reduce_in_place_op().call(input, dim, index.parts, src, reduce, index.is_tuple,
                                         include_self, options.out_of_range, options.deterministic,
                                         index.plan);
  return input;
}

Tensor gather(const Tensor& input, int64_t dim, const Index& index, const at::Scalar& fill_value,
              const IndexOptions& options) {
  return ops::gather_op().call(input, dim, index.parts, index.is_tuple, fill_value,
                               options.out_of_range, options.deterministic, index.plan);
}

Tensor bincount(const Index& index, DimSize dim_size, const IndexOptions& options) {
  const Shape sizes = sizes_for(index, dim_size);
  if (index.plan.empty()) return ops::bincount_op().call(index.parts, sizes, options.out_of_range);
  TORCH_CHECK_VALUE(sizes == sizes_for(index, {}), "dim_size must be the plan's, ",
                    index.plan[1].numel() - 1, ", but is ", c10::SymIntArrayRef(sizes));
  return ops::bincount_op().call(index.parts, sizes, "skip");
}

Plan plan(const Tensor& index, optional<int64_t> dim_size, const IndexOptions& options) {
  const c10::SymInt size = dim_size ? *dim_size : ops::infer_dim_size_op().call(index);
  auto [order, offsets] = ops::plan_op().call(index, size, options.out_of_range);
  return {index.clone(), std::move(order), std::move(offsets)};
}

Plan plan_from_offsets(const Tensor& offsets, int64_t length) {
  auto [index, order, checked] = ops::plan_from_offsets_op().call(offsets, length);
  return {std::move(index), std::move(order), std::move(checked)};
}

void synchronize(optional<at::Device> device) { ops::synchronize(device); }

ValuesAndArg scatter_max(const Tensor& src, const Index& index, int64_t dim, DimSize dim_size,
                         const optional<at::Scalar>& fill_value, const IndexOptions& options) {
  return extreme<Reduce::kMax>(src, index, dim, dim_size, fill_value, options);
}

ValuesAndArg scatter_min(const Tensor& src, const Index& index, int64_t dim, DimSize dim_size,
                         const optional<at::Scalar>& fill_value, const IndexOptions& options) {
  return extreme<Reduce::kMin>(src, index, dim, dim_size, fill_value, options);
}

Tensor scatter_softmax(const Tensor& src, const Index& index, int64_t dim, DimSize dim_size,
                       const IndexOptions& options) {
  return statistic(ops::softmax_op<Softmax::kPlain>(), src, index, dim, dim_size, options);
}

Tensor scatter_log_softmax(const Tensor& src, const Index& index, int64_t dim, DimSize dim_size,
                           const IndexOptions& options) {
  return statistic(ops::softmax_op<Softmax::kLog>(), src, index, dim, dim_size, options);
}

Tensor scatter_logsumexp(const Tensor& src, const Index& index, int64_t dim, DimSize dim_size,
                         const IndexOptions& options) {
  return statistic(ops::softmax_op<Softmax::kLogSumExp>(), src, index, dim, dim_size, options);
}

Tensor scatter_var(const Tensor& src, const Index& index, int64_t dim, DimSize dim_size,
                   double correction, const IndexOptions& options) {
  return statistic(ops::variance_op<false>(), src, index, dim, dim_size, options, correction);
}

Tensor scatter_std(const Tensor& src, const Index& index, int64_t dim, DimSize dim_size,
                   double correction, const IndexOptions& options) {
  return statistic(ops::variance_op<true>(), src, index, dim, dim_size, options, correction);
}

Tensor AtomicOp::operator()(Tensor target, TensorList index, const Tensor& value,
                            const AtomicOptions& options) const {
  return ops::look_up<ops::AtomicSignature>(name_).call(target, index, value, options.mask,
                                                        options.memory_order, options.memory_scope,
                                                        options.deterministic);
}

void TileAtomicOp::operator()(Tensor target, TensorList tile_index, const Tensor& tiles,
                              const TileOptions& options) const {
  const auto step = options.step ? steps_of(*options.step) : std::nullopt;
  ops::look_up<ops::TileAtomicSignature>(name_).call(target, tile_index, tiles, step, options.mask,
                                                     options.deterministic);
}

Tensor atomic_cas(Tensor target, TensorList index, const Tensor& expected, const Tensor& desired,
                  const AtomicOptions& options) {
  return ops::atomic_cas_op().call(target, index, expected, desired, options.mask,
                                   options.memory_order, options.memory_scope,
                                   options.deterministic);
}

Tensor gather_tiles(const Tensor& source, TensorList tile_index, at::IntArrayRef tile_shape,
                    at::OptionalIntArrayRef step, const at::Scalar& fill_value,
                    optional<bool> deterministic) {
  return ops::gather_tiles_op().call(source, tile_index, c10::fromIntArrayRefSlow(tile_shape),
                                     steps_of(step), fill_value, deterministic);
}

}  // namespace torch_tileops
