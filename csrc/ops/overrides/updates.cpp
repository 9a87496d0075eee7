// The stock ops that reduce values into their first argument, or a copy of it.
#include <ATen/ExpandUtils.h>
#include <ATen/ops/scalar_tensor.h>

#include "ops/checks/types.h"
#include "ops/overrides/gains.h"
#include "ops/overrides/offers.h"

namespace torch_tileops::ops::overrides {
namespace {

// What they all come to. `src` has a value for each entry.
struct Update {
  Stock stock;
  Reduction reduction;
  int64_t dim;
  c10::SmallVector<Tensor, 2> index;
  Tensor src;
  int64_t width;
  bool wraps = false;
  at::Scalar alpha = 1;
};

Reduction reduction_named(std::string_view word, bool includes_input) {
  const Reduce reduce = word == "sum"    ? Reduce::kSum
                        : word == "mean" ? Reduce::kMean
                        : word == "prod" ? Reduce::kProd
                        : word == "amax" ? Reduce::kMax
                        : word == "amin" ? Reduce::kMin
                                         : Reduce::kDiv;  // which has_kernel() refuses
  return {reduce, includes_input ? Initial::kOperand : Initial::kFallback};
}

// The largest of equal values is that value.
constexpr Reduction kFill = {Reduce::kMax, Initial::kFallback};

// A stock mean of integers wraps, and ours does not.
bool has_kernel(Reduce reduce, at::ScalarType type) {
  if (type == at::kBool || at::isComplexType(type))
    return reduce == Reduce::kSum && type != at::kComplexHalf;
  if (!is_among(type, Types::kValues) || reduce == Reduce::kDiv) return false;
  return reduce != Reduce::kMean || at::isFloatingType(type);
}

Offer offer_update(const StockCall& call, Update update) {
  const Tensor& input = call.tensor(0);
  Reduction& reduction = update.reduction;
  if (!has_kernel(reduction.reduce, input.scalar_type())) return Verdict::kType;
  if (update.src.scalar_type() != input.scalar_type() || !call.fits_out(input.sizes()) ||
      (reduction.reduce == Reduce::kProd && call.must_be_deterministic_on_gpu()))
    return Verdict::kUnusual;
  if (!gains(call,
             {update.stock, update.src.numel(), update.width, input.numel(), reduction.reduce}))
    return Verdict::kNoGain;
  reduction.is_deterministic |= is_deterministic({});
  return [&call, &input, update = std::move(update)] {
    const IndexRef index = {update.index, update.stock == Stock::kIndexPut};
    const auto reached = [&](const Tensor& target) {
      return index.is_tuple ? target : corner_of(target, update.src.sizes(), update.dim);
    };
    const Shapes shapes = scatter_reduce_shapes(reached(input), index, update.dim, update.src);
    return with_runner(call, shapes, index, update.wraps, [&](Runner& runner) {
      Tensor result = call.is_in_place ? input : call.result(input.sizes()).copy_(input);
      const Tensor src = update.alpha.equal(1) ? update.src : update.src.mul(update.alpha);
      runner.scatter(src, reached(result), update.reduction);
      return result;
    });
  };
}

// For (self, dim, index, src) with an index per element. `src` may be a number.
Offer by_element(const StockCall& call, Reduction reduction) {
  const Tensor &input = call.tensor(0), &index = call.tensor(2);
  const int64_t dim = axis_of(input, call.integer(1));
  const c10::IValue& src = call.arguments[3];
  if (dim < 0 || !covers(input, index.sizes(), dim) ||
      (src.isTensor() && !covers(src.toTensor(), index.sizes())))
    return Verdict::kUnusual;
  const Tensor values =
      src.isTensor() ? corner_of(src.toTensor(), index.sizes())
                     : at::scalar_tensor(src.toScalar(), input.options()).expand(index.sizes());
  return offer_update(
      call, {Stock::kScatter, reduction, dim, {index}, values, width_sharing(index, dim)});
}

// For (self, dim, index, ...) with an index per slice.
Offer by_slice(const StockCall& call, Reduction reduction, const Tensor& src, bool wraps = false,
               const at::Scalar& alpha = 1) {
  const Tensor &input = call.tensor(0), &index = call.tensor(2);
  const int64_t dim = axis_of(input, call.integer(1));
  if (dim < 0 || index.dim() != 1) return Verdict::kUnusual;
  at::DimVector shape(input.sizes());
  shape[dim] = index.numel();
  if (!wraps && !src.sizes().equals(shape)) return Verdict::kUnusual;
  return offer_update(call, {Stock::kIndexAdd,
                             reduction,
                             dim,
                             {index},
                             wraps ? src.expand(shape) : src,
                             width_after(input, dim),
                             wraps,
                             alpha});
}

}  // namespace

Offer scatter_add(const StockCall& call) { return by_element(call, reduction_named("sum", true)); }

Offer scatter_reduce(const StockCall& call) {
  return by_element(call,
                    reduction_named(call.arguments[4].toStringView(), call.arguments[5].toBool()));
}

Offer scatter(const StockCall& call) {
  if (call.arguments.size() == 4)
    return call.needs_no_gain ? by_element(call, kFill) : Verdict::kNoReduction;
  const std::string_view word = call.arguments[4].toStringView();
  if ((word != "add" && word != "multiply") || call.must_be_deterministic_on_gpu())
    return Verdict::kUnusual;
  return by_element(call, reduction_named(word == "add" ? "sum" : "prod", true));
}

Offer index_add(const StockCall& call) {
  const at::Scalar alpha = call.arguments[4].toScalar();
  const Tensor& src = call.tensor(3);
  if (!alpha.equal(1) && (!src.is_floating_point() || alpha.isComplex() || !call.needs_no_gain))
    return Verdict::kUnusual;
  return by_slice(call, reduction_named("sum", true), src, /*wraps=*/false, alpha);
}

Offer index_reduce(const StockCall& call) {
  const std::string_view word = call.arguments[4].toStringView();
  if (word == "sum" || call.must_be_deterministic_on_gpu()) return Verdict::kUnusual;
  return by_slice(call, reduction_named(word, call.arguments[5].toBool()), call.tensor(3));
}

Offer index_fill(const StockCall& call) {
  if (!call.needs_no_gain) return Verdict::kNoReduction;
  const Tensor value = at::scalar_tensor(call.arguments[3].toScalar(), call.tensor(0).options());
  return by_slice(call, kFill, value, /*wraps=*/true);
}

Offer index_put(const StockCall& call) {
  if (!call.arguments[3].toBool()) return Verdict::kNoReduction;
  const Subscript subscript(call.tensor(0), call.arguments[1]);
  if (subscript.verdict != Verdict::kTaken) return subscript.verdict;
  const Tensor& values = call.tensor(2);
  if (!at::is_expandable_to(values.sizes(), subscript.entries)) return Verdict::kUnusual;
  // The stock kernel sorts on a GPU, and so has the same bits on every run.
  return offer_update(
      call, {Stock::kIndexPut,
             {Reduce::kSum, Initial::kOperand, /*is_deterministic=*/true},
             subscript.dim,
             subscript.parts,
             values.sizes().equals(subscript.entries) ? values : values.expand(subscript.entries),
             subscript.width,
             /*wraps=*/true});
}

}  // namespace torch_tileops::ops::overrides
