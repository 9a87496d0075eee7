// The derivative of every reduction, in one form that reverse and forward mode share:
//
//   d result = bin_factor * sum(entry_factor * d src) + input_factor * d input
#pragma once

#include <functional>

#include "core/calls.h"
#include "ops/autograd/index_maps.h"

namespace torch_tileops::ops {

// No sum has more terms, so none overflows once they are divided by this.
inline constexpr double kMostTerms = 0x1p40;

// x -> where(mask, x * times / over, 0), each part optional. A mask, unlike a factor of zero, also
// stops infinities and NaNs.
struct Factor {
  Tensor mask, times, over;

  Tensor operator()(const Tensor& x) const;
  Tensor adjoint(const Tensor& x) const;
  // The factor applied to sum(terms), which may itself overflow. `terms` is float32 or wider.
  Tensor of_sums(const Tensor& terms, const std::function<Tensor(const Tensor&)>& sum) const;
};

// NaNs tie with each other.
Tensor ties(const Tensor& a, const Tensor& b);

// Sums and means have derivatives that do not depend on the values.
inline bool is_linear(Reduce reduce) {
  return reduce == Reduce::kSum || reduce == Reduce::kSub || reduce == Reduce::kMean;
}

class Jacobian {
 public:
  // `src` is needed unless the reduction is linear, and then `input` too if it is an operand.
  Jacobian(const IndexMaps& maps, Reduce reduce, Initial initial, const Tensor& src,
           const Tensor& input, at::ScalarType result_type);

  // One per entry.
  Tensor entry_gradient(const Tensor& gradient) const;
  Tensor input_gradient(const Tensor& gradient) const { return input_factor_.adjoint(gradient); }
  // Either tangent may be undefined.
  Tensor tangent(const Tensor& src_tangent, const Tensor& input_tangent) const;

 private:
  void differentiate_mean(Initial initial);
  void differentiate_extreme(Reduce reduce, const Tensor& entries, const Tensor& input);
  void differentiate_product(Reduce reduce, const Tensor& src, const Tensor& input);

  const IndexMaps& maps_;
  at::ScalarType result_type_;
  bool is_negated_;
  Factor entry_factor_, bin_factor_, input_factor_;
};

}  // namespace torch_tileops::ops
