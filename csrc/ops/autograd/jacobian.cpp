#include "ops/autograd/jacobian.h"

#include <ATen/OpMathType.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/where.h>

#include <limits>

#include "core/reducers.h"

namespace torch_tileops::ops {
namespace {

Tensor is_normal(const Tensor& x) {
  return x.isfinite() & (x.abs() >= std::numeric_limits<double>::min());
}

// For each entry, the product of the others in its bin, times `start`; for "div", `start` over the
// bin's product and over the entry. All operands are float64, which holds every product of narrower
// numbers for which one of these results fits.
class ProductsWithout {
 public:
  ProductsWithout(const IndexMaps& maps, const Tensor& entries, const Tensor& start, bool divides)
      : maps_(maps),
        entries_(entries),
        divides_(divides),
        product_(maps.reduce(entries, Reduce::kProd)),
        start_(start.defined() ? start : product_.new_ones({})),
        total_(divides ? start_ / product_ : start_ * product_) {}

  Tensor of_narrow_numbers() const { return maps_.gather(total_) / entries_; }

  // Where the product has left the range, logarithms stand in for it.
  Tensor of_any_numbers() const {
    const Tensor logs = entries_.abs().log();
    const Tensor log_total = start_.abs().log().add(maps_.sum(logs), divides_ ? -1 : 1);
    const Tensor has_left = log_total.isfinite() & ~(is_normal(product_) & is_normal(total_));
    const Tensor signs =
        start_.detach().sgn() * maps_.reduce(entries_.detach().sgn(), Reduce::kProd);
    const Tensor takes_logs = maps_.gather(has_left);
    const Tensor magnitudes = at::where(takes_logs, maps_.gather(log_total) - logs, 0).exp();
    return at::where(takes_logs, magnitudes * maps_.gather(signs) * entries_.detach().sgn(),
                     maps_.gather(at::where(has_left, 1, total_)) / entries_);
  }

 private:
  const IndexMaps& maps_;
  const Tensor& entries_;
  bool divides_;
  Tensor product_, start_, total_;
};

}  // namespace

Tensor ties(const Tensor& a, const Tensor& b) { return (a == b) | (a.isnan() & b.isnan()); }

Tensor Factor::of_sums(const Tensor& terms, const std::function<Tensor(const Tensor&)>& sum) const {
  Tensor direct = (*this)(sum(terms));
  if (!over.defined()) return direct;
  return at::where(direct.isfinite(), direct, (*this)(sum(terms / kMostTerms)) * kMostTerms);
}

Tensor Factor::adjoint(const Tensor& x) const {
  return times.defined() && times.is_complex() ? Factor{mask, times.conj(), over}(x) : (*this)(x);
}

Tensor Factor::operator()(const Tensor& x) const {
  Tensor y = x;
  // In float32 for half types, which cannot hold a large count.
  if (times.defined() || over.defined()) y = y.to(at::toOpMathType(x.scalar_type()));
  if (times.defined()) y = y * times;
  if (over.defined()) y = y / over;
  if (mask.defined()) y = at::where(mask, y, 0);
  return y.to(x.scalar_type());
}

Jacobian::Jacobian(const IndexMaps& maps, Reduce reduce, Initial initial, const Tensor& src,
                   const Tensor& input, at::ScalarType result_type)
    : maps_(maps), result_type_(result_type), is_negated_(reduce == Reduce::kSub) {
  if (reduce == Reduce::kMean) {
    differentiate_mean(initial);
  } else if (is_extreme(reduce)) {
    differentiate_extreme(reduce, maps.to_entries(src.detach()),
                          input.defined() ? input.detach() : input);
  } else if (multiplies(reduce)) {
    differentiate_product(reduce, src, input);
  }
  if (initial == Initial::kFallback) input_factor_ = {maps.counts() == 0, {}, {}};
}

void Jacobian::differentiate_mean(Initial initial) {
  const Tensor counts = maps_.counts();
  bin_factor_.over = initial == Initial::kOperand ? counts + 1 : counts.clamp_min(1);
  input_factor_.over = bin_factor_.over;
}

// The extreme is found again: that saves keeping the result, which users may then change in place.
void Jacobian::differentiate_extreme(Reduce reduce, const Tensor& entries, const Tensor& input) {
  Tensor best = maps_.reduce(entries, reduce);
  if (input.defined()) {
    const Tensor with_input = reduce == Reduce::kMax ? best.maximum(input) : best.minimum(input);
    best = at::where(maps_.counts() == 0, input, with_input);
    input_factor_.mask = ties(input, best);
  }
  entry_factor_.mask = ties(entries, maps_.gather(best));
  Tensor winners = maps_.reduce(entry_factor_.mask, Reduce::kSum, at::kLong);
  // Adding the mask instead would make DTensor divide it among the ranks, in float32.
  if (input.defined()) winners = at::where(input_factor_.mask, winners + 1, winners);
  bin_factor_.over = input_factor_.over = winners.clamp_min(1);
}

// An entry's factor is the product of the others in its bin. Zeros are kept out of the division.
// Where just one of the others is zero, it enters as itself, so that the second derivative sees it.
void Jacobian::differentiate_product(Reduce reduce, const Tensor& src, const Tensor& input) {
  const bool divides = reduce == Reduce::kDiv;
  const at::ScalarType widest = src.is_complex() ? at::kComplexDouble : at::kDouble;
  const Tensor entries = maps_.to_entries(src.to(widest));
  const Tensor is_kept = maps_.is_kept();
  Tensor divisors = at::where(is_kept, entries, 1);
  Tensor zero_factor = entries.new_ones({});
  entry_factor_.mask = is_kept;
  if (!divides) {
    const Tensor is_zero = divisors == 0;
    const Tensor zeros = at::where(is_zero, entries, 0);
    const Tensor other_zero_count =
        maps_.gather(maps_.reduce(is_zero, Reduce::kSum, at::kLong)) - is_zero.to(at::kLong);
    zero_factor = at::where(other_zero_count == 1, maps_.gather(maps_.sum(zeros)) - zeros, 1);
    divisors = at::where(is_zero, 1, divisors);
    entry_factor_.mask = is_kept & (other_zero_count < 2);
  }
  Tensor start;
  if (input.defined()) {
    start = input.to(widest);
    zero_factor = zero_factor * maps_.gather(at::where(start == 0, start, 1));
    start = at::where(start == 0, 1, start);
    (divides ? input_factor_.over : input_factor_.times) = maps_.reduce(entries, Reduce::kProd);
  }
  const ProductsWithout products(maps_, divisors, start, divides);
  const Tensor others =
      result_type_ == widest ? products.of_any_numbers() : products.of_narrow_numbers();
  // Where the other factors overflow beside a zero, the product must be 0 and not NaN.
  const Tensor bounded = at::where(others.isinf(), std::numeric_limits<double>::max(), others);
  entry_factor_.times = at::where(zero_factor == 0, bounded, others) * zero_factor;
  is_negated_ = divides;
}

Tensor Jacobian::entry_gradient(const Tensor& gradient) const {
  return entry_factor_.adjoint(maps_.gather(bin_factor_(is_negated_ ? -gradient : gradient)));
}

Tensor Jacobian::tangent(const Tensor& src_tangent, const Tensor& input_tangent) const {
  if (!src_tangent.defined()) return input_factor_(input_tangent).clone();
  const at::ScalarType wide = at::toOpMathType(result_type_);
  Tensor result = bin_factor_.of_sums(entry_factor_(maps_.to_entries(src_tangent.to(wide))),
                                      [&](const Tensor& terms) { return maps_.sum(terms); });
  if (is_negated_) result = -result;
  if (input_tangent.defined()) result = result + input_factor_(input_tangent.to(wide));
  return result.to(result_type_);
}

}  // namespace torch_tileops::ops
