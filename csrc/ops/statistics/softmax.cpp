// Extremes with their places, and the softmax family, under the Autograd key.
#include <ATen/OpMathType.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/where.h>
#include <torch/library.h>

#include "ops/autograd/derivative.h"
#include "ops/autograd/jacobian.h"
#include "ops/declarations/ops.h"

namespace torch_tileops::ops {
namespace {

using c10::SymIntArrayRef;
using std::optional;
using std::string_view;

// One direction of a derivative: from a grouping, the one other tensor that is kept, and a vector.
using Direction = Tensor (*)(const Grouping&, const Tensor& kept, const Tensor& vector);

// Of a statistic of `src`. The directions take and give entries in its place.
template <Direction kPull, Direction kPush>
struct StatisticDerivative {
  Grouping grouping;
  const char* kept_name;
  Tensor kept;
  Shape src_shape;

  void fields(auto& archive) {
    grouping.fields(archive);
    archive.operand(kept_name, kept);
    archive.values(src_shape);
  }

  Tensors pull(const Tensor& gradient, Wanted /*wanted*/) const {
    return {grouping.from_entries(kPull(grouping, kept, gradient), src_shape)};
  }

  Tensor push(TensorList tangents) const {
    return kPush(grouping, kept, grouping.to_entries(tangents[0]));
  }
};

template <Direction kPull, Direction kPush>
Derivative derivative_in_src(const char* name, const Tensor& src, const Grouping& grouping,
                             const char* kept_name, const Tensor& kept) {
  return {name, {src}, StatisticDerivative<kPull, kPush>{grouping, kept_name, kept, shape_of(src)}};
}

struct WinnersDerivative {
  Grouping grouping;
  Tensor arg;

  void fields(auto& archive) {
    grouping.fields(archive);
    archive.operand("arg", arg);
  }

  Tensors pull(const Tensor& gradient, Wanted /*wanted*/) const {
    return {grouping.pick_winners(gradient, arg)};
  }
  Tensor push(TensorList tangents) const { return grouping.gather_winners(tangents[0], arg); }
};

Tensor to_winners(const Grouping& g, const Tensor& arg, const Tensor& bins) {
  return g.gather_winners(bins, arg);
}

Tensor from_winners(const Grouping& g, const Tensor& arg, const Tensor& entries) {
  return g.pick_winners(entries, arg);
}

template <Reduce kReduce>
std::tuple<Tensor, Tensor> scatter_extreme(DispatchKeySet keys, const Tensor& src, TensorList index,
                                           int64_t dim, SymIntArrayRef dim_size, bool is_tuple,
                                           const optional<at::Scalar>& fill_value,
                                           string_view out_of_range, OptionalTensors plan) {
  auto results = below_autograd(scatter_extreme_op<kReduce>(), keys, src, index, dim, dim_size,
                                is_tuple, fill_value, out_of_range, plan);
  if (!is_differentiated(src)) return results;
  const auto& [values, arg] = results;
  const Grouping grouping(scatter_shapes(src, index, dim, dim_size, is_tuple), index, plan,
                          values.sym_sizes(), std::nullopt);
  derivative_in_src<to_winners, from_winners>("TileOpsScatterExtremeBackward", src, grouping, "arg",
                                              arg)
      .attach_to(values);
  return results;
}

Tensor gather_winners(DispatchKeySet keys, const Tensor& input, const Tensor& arg, int64_t dim,
                      TensorList index, bool is_tuple, OptionalTensors plan) {
  Tensor result = below_autograd(gather_winners_op(), keys, input, arg, dim, index, is_tuple, plan);
  if (!is_differentiated(input)) return result;
  const Grouping grouping(gather_shapes(input, index, dim, is_tuple), index, plan,
                          input.sym_sizes(), std::nullopt);
  Derivative("TileOpsGatherWinnersBackward", {input}, WinnersDerivative{grouping, arg})
      .attach_to(result);
  return result;
}

Tensor widened(const Tensor& x) { return x.to(at::toOpMathType(x.scalar_type())); }

// Where a share is 0, even a NaN or an infinity has no effect.
Tensor weighted(const Tensor& shares, const Tensor& x) {
  return at::where(shares == 0, 0, x) * shares;
}

// Whether an entry has a bin that holds more than -inf.
Tensor is_live(const Grouping& g, const Tensor& shares) {
  return g.gather(g.sum(shares.detach())) != 0;
}

// A softmax's Jacobian is symmetric.
Tensor through_softmax(const Grouping& g, const Tensor& result, const Tensor& v) {
  const Tensor shares = widened(g.to_entries(result));
  const Tensor terms = weighted(shares, widened(g.to_entries(v)));
  return (terms - shares * g.gather(g.sum(terms))).to(result.scalar_type()).view_as(result);
}

Tensor pull_log_softmax(const Grouping& g, const Tensor& result, const Tensor& gradient) {
  const Tensor shares = widened(g.to_entries(result)).exp();
  const Tensor live = at::where(is_live(g, shares), widened(g.to_entries(gradient)), 0);
  // A bin whose total overflows counts in a larger unit.
  const Tensor total = g.sum(live);
  const Tensor fits = total.isfinite();
  const Tensor in_units = at::where(fits, total, g.sum(live / kMostTerms));
  const Tensor unit = at::where(fits, 1, kMostTerms).to(total.scalar_type());
  return live.addcmul(shares * g.gather(in_units), g.gather(unit), -1);
}

Tensor push_log_softmax(const Grouping& g, const Tensor& result, const Tensor& tangent) {
  const Tensor shares = widened(g.to_entries(result)).exp();
  const Tensor mean = g.gather(g.sum(weighted(shares, widened(tangent))));
  return at::where(is_live(g, shares), tangent - mean, 0).to(result.scalar_type()).view_as(result);
}

Tensor pull_logsumexp(const Grouping& g, const Tensor& src, const Tensor& gradient) {
  return weighted(g.softmax(widened(src)), g.gather(widened(gradient)));
}

Tensor push_logsumexp(const Grouping& g, const Tensor& src, const Tensor& tangent) {
  return g.sum(weighted(g.softmax(widened(src)), widened(tangent))).to(src.scalar_type());
}

template <Softmax kForm>
Tensor softmax(DispatchKeySet keys, const Tensor& src, TensorList index, int64_t dim,
               SymIntArrayRef dim_size, bool is_tuple, string_view out_of_range,
               optional<bool> deterministic, OptionalTensors plan) {
  Tensor result = below_autograd(softmax_op<kForm>(), keys, src, index, dim, dim_size, is_tuple,
                                 out_of_range, deterministic, plan);
  if (!is_differentiated(src)) return result;
  const Shapes shapes = scatter_shapes(src, index, dim, dim_size, is_tuple);
  const Grouping grouping(shapes, index, plan, shapes.binned(), deterministic);
  if constexpr (kForm == Softmax::kPlain) {
    derivative_in_src<through_softmax, through_softmax>("TileOpsSoftmaxBackward", src, grouping,
                                                        "the result", result)
        .attach_to(result);
  } else if constexpr (kForm == Softmax::kLog) {
    derivative_in_src<pull_log_softmax, push_log_softmax>("TileOpsLogSoftmaxBackward", src,
                                                          grouping, "the result", result)
        .attach_to(result);
  } else {
    derivative_in_src<pull_logsumexp, push_logsumexp>("TileOpsLogSumExpBackward", src, grouping,
                                                      "src", src)
        .attach_to(result);
  }
  return result;
}

}  // namespace

TORCH_LIBRARY_IMPL(torch_tileops, Autograd, m) {
  m.impl("scatter_max", TORCH_FN(scatter_extreme<Reduce::kMax>));
  m.impl("scatter_min", TORCH_FN(scatter_extreme<Reduce::kMin>));
  m.impl("_gather_winners", TORCH_FN(gather_winners));
  m.impl("scatter_softmax", TORCH_FN(softmax<Softmax::kPlain>));
  m.impl("scatter_log_softmax", TORCH_FN(softmax<Softmax::kLog>));
  m.impl("scatter_logsumexp", TORCH_FN(softmax<Softmax::kLogSumExp>));
}

}  // namespace torch_tileops::ops
