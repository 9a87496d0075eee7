#include "ops/runtime/long_means.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/view_as_real.h>
#include <ATen/ops/where.h>

#include <bit>

namespace torch_tileops::ops {
namespace {

using at::Tensor;

static_assert(std::endian::native == std::endian::little);

int bits_in(const Tensor& numbers) { return static_cast<int>(8 * numbers.element_size()); }

// A view of one digit of each integer. Only the highest has a sign.
Tensor digit_of(const Tensor& numbers, int bits, int digit) {
  const bool is_highest = (digit + 1) * bits == bits_in(numbers);
  const at::ScalarType type =
      bits == 32 ? (is_highest ? at::kInt : at::kUInt32) : (is_highest ? at::kShort : at::kUInt16);
  return numbers.unsqueeze(-1).view(type).select(-1, digit);
}

// Each digit is summed by itself, and the sums are divided as on paper, from the highest down.
void reduce_integers(const Tensor& values, const Tensor& target, Initial initial, int64_t longest,
                     const ScatterPass& scatter) {
  const auto sum = [&](const Tensor& terms) {
    // An index with a bin per element may be smaller than the target, and leaves the rest alone.
    Tensor sums = target.new_zeros(target.sizes(), at::kLong);
    scatter(terms, sums, Reduce::kSum, Initial::kNothing);
    return sums;
  };
  const Tensor counts = sum(values.new_ones({}, at::kByte).expand(values.sizes()));
  const Tensor divisor = initial == Initial::kOperand ? counts + 1 : counts.clamp_min(1);
  // Each dividend stays below twice the count times the base, which must fit 63 bits.
  const int bits = longest < int64_t{1} << 30 ? 32 : 16;
  const int64_t base = int64_t{1} << bits;
  const Tensor mean = counts.new_zeros(counts.sizes()), rest = counts.new_zeros(counts.sizes());
  for (int digit = bits_in(values) / bits - 1; digit >= 0; --digit) {
    rest.mul_(base).add_(sum(digit_of(values, bits, digit)));
    if (initial == Initial::kOperand) rest.add_(digit_of(target, bits, digit).to(at::kLong));
    mean.mul_(base).add_(rest.div(divisor, "floor"));
    rest.remainder_(divisor);
  }
  target.copy_(initial == Initial::kFallback ? at::where(counts == 0, target, mean) : mean);
}

Tensor as_reals(const Tensor& tensor) {
  return tensor.is_complex() ? at::view_as_real(tensor) : tensor;
}

// A scaled copy, which takes no memory for the axes along which `tensor` only repeats.
Tensor scaled(const Tensor& tensor, double factor) {
  Tensor distinct = tensor;
  for (int64_t axis = 0; axis < tensor.dim(); ++axis) {
    if (tensor.stride(axis) == 0) distinct = distinct.narrow(axis, 0, 1);
  }
  distinct = distinct.clone();
  as_reals(distinct).mul_(factor);
  return distinct.expand(tensor.sizes());
}

// Where the mean is not finite, that of the values scaled down takes its place. What underflows in
// those is nothing beside a sum that overflowed.
void reduce_floats(const Tensor& values, const Tensor& target, Initial initial,
                   const ScatterPass& scatter) {
  constexpr double kScale = 0x1p64;
  const Tensor mean = initial == Initial::kNothing ? target : target.clone();
  scatter(values, mean, Reduce::kMean, initial);
  const Tensor is_finite = as_reals(mean).isfinite();
  // On a GPU the second pass always runs, since reading `is_finite` would make the host wait.
  if (!target.is_cpu() || !*is_finite.all().const_data_ptr<bool>()) {
    const Tensor small = scaled(target, 1 / kScale);
    scatter(scaled(values, 1 / kScale), small, Reduce::kMean, initial);
    as_reals(mean).copy_(at::where(is_finite, as_reals(mean), as_reals(small) * kScale));
  }
  target.copy_(mean);
}

}  // namespace

bool may_overflow_cells(const Tensor& values, const Tensor& target, int64_t longest) {
  if (!at::isIntegralType(target.scalar_type(), /*includeBool=*/false))
    return c10::toRealValueType(values.scalar_type()) == at::kDouble;
  return bits_in(values) >= 32 && longest >= int64_t{1} << (64 - bits_in(values));
}

void reduce_long_mean(const Tensor& values, const Tensor& target, Initial initial, int64_t longest,
                      const ScatterPass& scatter) {
  if (at::isIntegralType(target.scalar_type(), /*includeBool=*/false))
    return reduce_integers(values, target, initial, longest, scatter);
  reduce_floats(values, target, initial, scatter);
}

}  // namespace torch_tileops::ops
