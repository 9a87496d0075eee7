// Any sum of floats, exactly, as one long fixed-point number. Integer addition has no order.
//
// A float is an integer times a power of two, whose exponent is here a `position` above the type's
// lowest. Limb j is an int64 that counts units of position 32 j, so an addend needs only one limb.
// If that wraps around, the limb two above takes the carry. The highest are too high to wrap.
#pragma once

#include <tileops/arithmetic.h>
#include <tileops/tile.h>

#include "core/exact/short_sum.h"

namespace torch_tileops {

inline constexpr int kLimbShift = 5;
inline constexpr int kLimbStep = 1 << kLimbShift;

struct Addend {
  int limb;
  int64_t amount;
};

TILEOPS_HOST_DEVICE int64_t shifted_left(int64_t value, int bits) {
  return static_cast<int64_t>(static_cast<uint64_t>(value) << bits);
}

struct Term {
  int position;
  std::int32_t significand;

  TILEOPS_HOST_DEVICE Addend addend() const {
    return {position >> kLimbShift, shifted_left(significand, position & (kLimbStep - 1))};
  }
};

// A value as the sum of one or two terms, the lower first. Those of an infinity or a NaN lie above
// all finite positions.
TILEOPS_HOST_DEVICE tileops::Tile<Term, 1> terms_of(float value) {
  const auto bits = bit_cast<std::int32_t>(value), magnitude = bits & 0x7fffffff;
  const int position = tileops::maximum((magnitude >> 23) - 1, 0);
  return {{{position, (magnitude - (position << 23)) * (bits >> 31 | 1)}}};
}

TILEOPS_HOST_DEVICE tileops::Tile<Term, 2> terms_of(double value) {
  constexpr int kLowerBits = 27;
  const auto bits = bit_cast<int64_t>(value), magnitude = bits & 0x7fffffffffffffff;
  const int position = tileops::maximum(static_cast<int>(magnitude >> 52) - 1, 0);
  const int64_t significand = magnitude - (int64_t{position} << 52);
  const auto sign = static_cast<std::int32_t>(bits >> 63 | 1);
  return {{{position, static_cast<std::int32_t>(significand & ((1 << kLowerBits) - 1)) * sign},
           {position + kLowerBits, static_cast<std::int32_t>(significand >> kLowerBits) * sign}}};
}

template <class Integer>
TILEOPS_HOST_DEVICE Integer negative_if_it_wraps(Integer old, Integer amount) {
  using Bits = std::make_unsigned_t<Integer>;
  const auto sum = static_cast<Integer>(static_cast<Bits>(old) + static_cast<Bits>(amount));
  return (old ^ sum) & (amount ^ sum);
}

// 1 or -1 if old + amount wraps around, and else 0.
template <class Integer>
TILEOPS_HOST_DEVICE int carry_of(Integer old, Integer amount) {
  return negative_if_it_wraps(old, amount) >= 0 ? 0 : amount < 0 ? -1 : 1;
}

template <class Value>
struct FixedPoint {
  using Limits = std::numeric_limits<Value>;
  static constexpr int kLowestExponent = Limits::min_exponent - Limits::digits;
  static constexpr int kFinitePositions = Limits::max_exponent - Limits::min_exponent + 1;
  static constexpr int kTerms = sizeof(Value) / sizeof(float);
  // Enough for 2^63 of the largest values. After them, three limbs count what is not finite.
  static constexpr int kDigits = (Limits::max_exponent - kLowestExponent + 63) / kLimbStep + 1;
  static constexpr int kPlusInfinities = kDigits, kMinusInfinities = kDigits + 1;
  static constexpr int kNans = kDigits + 2;
  static constexpr int kLimbs = kDigits + 3;

  // For a term of `value`.
  template <class Float>
  TILEOPS_HOST_DEVICE static Addend addend_of(Float value, Term term) {
    if (std::isfinite(value)) return term.addend();
    return {std::isnan(value) ? kNans : value > 0 ? kPlusInfinities : kMinusInfinities, 1};
  }

  template <class Visit>
  TILEOPS_HOST_DEVICE static void for_each_addend(float value, Visit visit) {
    static_assert(std::is_same_v<Value, float>);
    visit(addend_of(value, terms_of(value)[0]));
  }

  // `value` is a sum of numbers of type Value.
  template <class Visit>
  TILEOPS_HOST_DEVICE static void for_each_addend(double value, Visit visit) {
    const auto terms = terms_of(value);
    TILEOPS_NO_UNROLL
    for (int i = 0; i < 2; ++i) {
      Term term = i == 0 ? terms[0] : terms[1];
      term.position += FixedPoint<double>::kLowestExponent - kLowestExponent;
      if (term.position < 0) term = {0, term.significand >> tileops::minimum(-term.position, 31)};
      visit(addend_of(value, term));
    }
  }
};

// One sum's limbs, `stride` apart. No other thread uses them meanwhile.
template <class Value>
class Limbs : public FixedPoint<Value> {
  using Format = FixedPoint<Value>;

 public:
  TILEOPS_HOST_DEVICE explicit Limbs(int64_t* first, int64_t stride = 1)
      : first_(first), stride_(stride) {}

  // From the first that is not 0 to the last. A GPU has many of these loads in flight.
  TILEOPS_HOST_DEVICE RangeOf<int> in_use() const {
    RangeOf<int> used = {};
    TILEOPS_UNROLL
    for (int limb = 0; limb < Format::kLimbs; ++limb) {
      if (at(limb) != 0) used = {used.end == 0 ? limb : used.begin, limb + 1};
    }
    return used;
  }

  // Returns the carry, which the caller must add too.
  TILEOPS_HOST_DEVICE Addend add_once(Addend addend) const {
    const int64_t old = at(addend.limb);
    at(addend.limb) = static_cast<int64_t>(static_cast<uint64_t>(old) + addend.amount);
    return {addend.limb + 2, carry_of(old, addend.amount)};
  }

  TILEOPS_HOST_DEVICE void add(Addend addend) const {
    TILEOPS_NO_UNROLL
    while (addend.amount != 0) addend = add_once(addend);
  }

  TILEOPS_HOST_DEVICE void add(double value) const {
    Format::for_each_addend(value, [&](Addend addend) { add(addend); });
  }

  TILEOPS_HOST_DEVICE void add(const Limbs& more) const {
    TILEOPS_NO_UNROLL
    for (int limb = 0; limb < Format::kLimbs; ++limb) add(Addend{limb, more.at(limb)});
  }

  TILEOPS_HOST_DEVICE ShortSum total() const {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    const double unbounded = (at(Format::kPlusInfinities) != 0 ? kInfinity : 0) -
                             (at(Format::kMinusInfinities) != 0 ? kInfinity : 0);
    if (at(Format::kNans) != 0) return {std::numeric_limits<double>::quiet_NaN(), 0};
    return unbounded != 0 ? ShortSum{unbounded, 0} : total_of(in_use());
  }

  // The first 64 bits of these limbs' sum, of which the last is set if any later one is. They round
  // as the whole would. The limb above must be 0, since a limb has two digits.
  TILEOPS_HOST_DEVICE ShortSum total_of(RangeOf<int> used) const {
    used.end = tileops::minimum(used.end + 1, int{Format::kDigits});
    const int sign = for_each_digit(used, 1, [](int /*limb*/, uint32_t /*digit*/) {}) < 0 ? -1 : 1;
    struct Front {
      int limb;
      uint32_t digit;
      uint64_t next_two;
      bool has_more;
    } seen = {}, top = {};
    for_each_digit(used, sign, [&](int limb, uint32_t digit) {
      seen = {limb, digit, uint64_t{seen.digit} << 32 | seen.next_two >> 32,
              seen.has_more || static_cast<uint32_t>(seen.next_two) != 0};
      if (digit != 0) top = seen;
    });
    if (top.digit == 0) return {};
    const int shift = 32 + __builtin_clz(top.digit);
    const uint64_t bits = uint64_t{top.digit} << shift | top.next_two >> (64 - shift) |
                          (top.has_more || top.next_two << shift != 0);
    const int exponent = kLimbStep * top.limb - shift + Format::kLowestExponent;
    const auto scaled = [&](uint64_t part) {
      return sign * std::ldexp(static_cast<double>(part), exponent);
    };
    constexpr uint64_t kBeyondAFloat64 = (1 << 11) - 1;
    return {scaled(bits & ~kBeyondAFloat64), scaled(bits & kBeyondAFloat64)};
  }

 private:
  TILEOPS_HOST_DEVICE int64_t& at(int limb) const { return first_[limb * stride_]; }

  // Goes up through the 32-bit digits of `sign` times the sum. Returns -1 if that is negative.
  template <class Visit>
  TILEOPS_HOST_DEVICE int64_t for_each_digit(RangeOf<int> used, int sign, Visit visit) const {
    int64_t carry = 0;
    TILEOPS_NO_UNROLL
    for (int limb = used.begin; limb < used.end; ++limb) {
      const int64_t sum = carry + sign * int64_t{static_cast<uint32_t>(at(limb))};
      carry = (sum >> 32) + sign * (at(limb) >> 32);
      visit(limb, static_cast<uint32_t>(sum));
    }
    return carry;
  }

  int64_t* first_;
  int64_t stride_;
};

inline int64_t limb_bytes_of_cell(bool has_float64_terms) {
  return int64_t{sizeof(int64_t)} *
         (has_float64_terms ? FixedPoint<double>::kLimbs : FixedPoint<float>::kLimbs);
}

}  // namespace torch_tileops
