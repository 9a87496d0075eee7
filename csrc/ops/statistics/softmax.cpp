// scatter_softmax, scatter_log_softmax and scatter_logsumexp.
#include <ATen/OpMathType.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/where.h>

#include "ops/autograd/jacobian.h"
#include "ops/declarations/public_calls.h"
#include "ops/runtime/runner.h"
#include "ops/statistics/derivative.h"

namespace torch_tileops::ops {
namespace {

Tensor scatter_logsumexp(DeviceKind kind, const SoftmaxCall& call) {
  const Shapes shapes = shapes_of(call);
  Tensor result = at::empty_symint(shapes.binned(), call.src.options());
  if (kind != DeviceKind::kMeta) {
    Runner(kind, shapes, call.index, call.out_of_range)
        .scatter(call.src, result, {Reduce::kLogSumExp});
  }
  return result;
}

// One pass finds each bin's maximum and its sum of exponentials. A second normalises the entries.
template <bool kIsLog>
Tensor scatter_softmax(DeviceKind kind, const SoftmaxCall& call) {
  const Tensor& src = call.src;
  const Shapes shapes = shapes_of(call);
  const bool is_scalar = src.dim() == 0 && call.index.parts[0].dim() == 0;
  Tensor result = at::empty_symint(is_scalar ? SymIntArrayRef() : shapes.entries, src.options());
  if (kind == DeviceKind::kMeta) return result;

  Runner runner(kind, shapes, call.index, call.out_of_range);
  CallContext& context = runner.context();
  const at::ScalarType wide = at::toOpMathType(src.scalar_type());
  const Tensor highest = context.empty(shapes.binned(), wide);
  const Tensor totals = context.empty(shapes.binned(), wide);
  runner.scatter(src, highest, {Reduce::kLogSumExp}, totals);
  if (result.numel() == 0) return result;
  context.backend().normalize(
      {buffer_of(src), buffer_of(result), buffer_of(highest), totals.const_data_ptr(), kIsLog,
       describe(shapes, call.index.parts, {.values = &src, .target = &highest, .result = &result})},
      context);
  return result;
}

Tensor widened(const Tensor& x) { return x.to(at::toOpMathType(x.scalar_type())); }

// Where a share is 0, even a NaN or an infinity has no effect.
Tensor weighted(const Tensor& shares, const Tensor& x) {
  return at::where(shares == 0, 0, x) * shares;
}

// Whether an entry has a bin that holds more than -inf.
Tensor is_live(const IndexMaps& maps, const Tensor& shares) {
  return maps.gather(maps.sum(shares.detach())) != 0;
}

// A softmax's Jacobian is symmetric.
Tensor through_softmax(const IndexMaps& maps, const Tensor& result, const Tensor& v) {
  const Tensor shares = widened(maps.to_entries(result));
  const Tensor terms = weighted(shares, widened(maps.to_entries(v)));
  return (terms - shares * maps.gather(maps.sum(terms))).to(result.scalar_type()).view_as(result);
}

Tensor pull_log_softmax(const IndexMaps& maps, const Tensor& result, const Tensor& gradient) {
  const Tensor shares = widened(maps.to_entries(result)).exp();
  const Tensor live = at::where(is_live(maps, shares), widened(maps.to_entries(gradient)), 0);
  // A bin whose total overflows counts in a larger unit.
  const Tensor total = maps.sum(live);
  const Tensor fits = total.isfinite();
  const Tensor in_units = at::where(fits, total, maps.sum(live / kMostTerms));
  const Tensor unit = at::where(fits, 1, kMostTerms).to(total.scalar_type());
  return live.addcmul(shares * maps.gather(in_units), maps.gather(unit), -1);
}

Tensor push_log_softmax(const IndexMaps& maps, const Tensor& result, const Tensor& tangent) {
  const Tensor shares = widened(maps.to_entries(result)).exp();
  const Tensor mean = maps.gather(maps.sum(weighted(shares, widened(tangent))));
  return at::where(is_live(maps, shares), tangent - mean, 0)
      .to(result.scalar_type())
      .view_as(result);
}

Tensor pull_logsumexp(const IndexMaps& maps, const Tensor& src, const Tensor& gradient) {
  return weighted(maps.softmax(widened(src)), maps.gather(widened(gradient)));
}

Tensor push_logsumexp(const IndexMaps& maps, const Tensor& src, const Tensor& tangent) {
  return maps.sum(weighted(maps.softmax(widened(src)), widened(tangent))).to(src.scalar_type());
}

template <Direction kPull, Direction kPush>
Derivative softmax_derivative(const char* node, const SoftmaxCall& call, const char* kept_name,
                              const Tensor& kept) {
  return {node,
          {call.src},
          StatisticDerivative<kPull, kPush>{
              {call, shapes_of(call).binned()}, kept_name, kept, shape_of(call.src)}};
}

Derivative derive_softmax(const SoftmaxCall& call, const Tensor& result) {
  return softmax_derivative<through_softmax, through_softmax>("TileOpsSoftmaxBackward", call,
                                                              "the result", result);
}

Derivative derive_log_softmax(const SoftmaxCall& call, const Tensor& result) {
  return softmax_derivative<pull_log_softmax, push_log_softmax>("TileOpsLogSoftmaxBackward", call,
                                                                "the result", result);
}

Derivative derive_logsumexp(const SoftmaxCall& call, const Tensor& /*result*/) {
  return softmax_derivative<pull_logsumexp, push_logsumexp>("TileOpsLogSumExpBackward", call, "src",
                                                            call.src);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(torch_tileops, m) {
  kScatterSoftmax.add_kernel(m, scatter_softmax<false>);
  add_derivative(m, kScatterSoftmax, derive_softmax);
  kScatterLogSoftmax.add_kernel(m, scatter_softmax<true>);
  add_derivative(m, kScatterLogSoftmax, derive_log_softmax);
  kScatterLogSumExp.add_kernel(m, scatter_logsumexp);
  add_derivative(m, kScatterLogSumExp, derive_logsumexp);
}

}  // namespace torch_tileops::ops

namespace torch_tileops {

at::Tensor scatter_softmax(const at::Tensor& src, const Index& index, int64_t dim, DimSize dim_size,
                           const IndexOptions& options) {
  return ops::call_on_entries(ops::kScatterSoftmax, src, index, dim, dim_size, options);
}

at::Tensor scatter_log_softmax(const at::Tensor& src, const Index& index, int64_t dim,
                               DimSize dim_size, const IndexOptions& options) {
  return ops::call_on_entries(ops::kScatterLogSoftmax, src, index, dim, dim_size, options);
}

at::Tensor scatter_logsumexp(const at::Tensor& src, const Index& index, int64_t dim,
                             DimSize dim_size, const IndexOptions& options) {
  return ops::call_on_entries(ops::kScatterLogSumExp, src, index, dim, dim_size, options);
}

}  // namespace torch_tileops
