// Atomics on one element of 1 to 8 bytes, from the vendor's on 32- and 64-bit words.
#pragma once

#include <tileops/arithmetic.h>
#include <tileops/bits.h>
#include <tileops/memory_model.h>
#include <tileops/vendor.h>

#include <cstdint>
#include <type_traits>

namespace tileops {
namespace detail {

template <class T>
struct Identity {
  using Type = T;
};

// The aligned word that holds an element, and where in it the element lies.
template <class T>
struct WordOf {
  using Word = UnsignedOfSize<sizeof(T) == 8 ? 8 : 4>;

  Word* word;
  int shift;

  TILEOPS_DEVICE explicit WordOf(const T* element) {
    const int byte = sizeof(T) < 4 ? reinterpret_cast<std::uintptr_t>(element) % 4 : 0;
    word = reinterpret_cast<Word*>(reinterpret_cast<char*>(const_cast<T*>(element)) - byte);
    shift = 8 * byte;
  }

  TILEOPS_DEVICE T extract(Word bits) const {
    return bit_cast<T>(static_cast<BitsOf<T>>(bits >> shift));
  }

  TILEOPS_DEVICE Word insert(Word bits, T value) const {
    const Word field = Word{static_cast<BitsOf<T>>(-1)} << shift;
    return (bits & ~field) | Word{bit_cast<BitsOf<T>>(value)} << shift;
  }
};

template <class T>
TILEOPS_DEVICE bool same_bits(T a, T b) {
  return bit_cast<BitsOf<T>>(a) == bit_cast<BitsOf<T>>(b);
}

}  // namespace detail

template <class T>
TILEOPS_DEVICE T atomic_load(const T* element, MemoryOrder order = MemoryOrder::kAcquire,
                             MemoryScope scope = MemoryScope::kDevice) {
  const detail::WordOf<T> home(element);
  return home.extract(vendor::load(home.word, order, scope));
}

// Replaces the element by update(element), which may be called several times, and returns what it
// replaced. A narrow element's neighbours are written back bit for bit.
template <class T, class Update>
TILEOPS_DEVICE T atomic_update(T* element, Update update, MemoryOrder order = MemoryOrder::kAcqRel,
                               MemoryScope scope = MemoryScope::kDevice) {
  const detail::WordOf<T> home(element);
  auto expected = vendor::load(home.word, MemoryOrder::kRelaxed, scope);
  while (true) {
    const auto desired = home.insert(expected, update(home.extract(expected)));
    const auto found = vendor::compare_exchange(home.word, expected, desired, order, scope);
    if (found == expected) return home.extract(found);
    expected = found;
  }
}

template <class T>
TILEOPS_DEVICE void atomic_store(T* element, typename detail::Identity<T>::Type value,
                                 MemoryOrder order = MemoryOrder::kRelease,
                                 MemoryScope scope = MemoryScope::kDevice) {
  if constexpr (sizeof(T) < 4) {
    atomic_update(
        element, [value](T /*old*/) { return value; }, order, scope);
  } else {
    vendor::store(detail::WordOf<T>(element).word, bit_cast<BitsOf<T>>(value), order, scope);
  }
}

namespace detail {

// Half types compute in float, which rounds a sum as they would.
template <class T>
using Computed = std::conditional_t<std::is_class_v<T>, float, T>;

// NaN wins, and -0.0 is below 0.0.
template <bool kLowest, class T>
TILEOPS_DEVICE T extreme(T old, T value) {
  const auto x = static_cast<Computed<T>>(old);
  const auto y = static_cast<Computed<T>>(value);
  if constexpr (!std::is_integral_v<T>) {
    if (std::isnan(x) || std::isnan(y)) return std::isnan(x) ? old : value;
    if (x == y) return std::signbit(x) == kLowest ? old : value;
  }
  return (x < y) == kLowest ? old : value;
}

template <AtomicOp kOp, class T>
TILEOPS_DEVICE T updated(T old, T value) {
  using Number = Wrapping<Computed<T>>;
  if constexpr (kOp == AtomicOp::kAdd) {
    return static_cast<T>(static_cast<Number>(old) + static_cast<Number>(value));
  }
  if constexpr (kOp == AtomicOp::kMin) return extreme<true>(old, value);
  if constexpr (kOp == AtomicOp::kMax) return extreme<false>(old, value);
  if constexpr (kOp == AtomicOp::kAnd) return static_cast<T>(old & value);
  if constexpr (kOp == AtomicOp::kOr) return static_cast<T>(old | value);
  if constexpr (kOp == AtomicOp::kXor) return static_cast<T>(old ^ value);
  return value;
}

// Beside a larger value, a subnormal number is lost in the rounding anyway, and none can result.
TILEOPS_DEVICE bool is_tiny(float value) { return std::abs(value) < 0x1p-102F; }

// The add instruction may take subnormal numbers for zero. What it loses is added by
// compare-and-swap, which is then needed only where one really occurs.
TILEOPS_DEVICE float add_tiny(float* element, float value, MemoryOrder order, MemoryScope scope) {
  const auto flushed = [](float x) { return std::abs(x) < 0x1p-126F ? 0 : x; };
  const bool is_normal = flushed(value) != 0;
  float old = 0, lost = value;
  if (is_normal) {
    old = vendor::fetch<AtomicOp::kAdd>(element, value, order, scope);
    lost = is_tiny(old / 2) ? old + value - flushed(flushed(old) + value) : 0;
    if (lost == 0) return old;
  } else if (order == MemoryOrder::kRelaxed) {
    old = atomic_load(element, order, scope);
    if (same_bits(old + value, old)) return old;
  }
  const float found = atomic_update(
      element, [lost](float sum) { return sum + lost; }, order, scope);
  return is_normal ? old : found;
}

// One instruction where the hardware has it, and a loop on compare-and-swap elsewhere.
template <AtomicOp kOp, class T>
TILEOPS_DEVICE T fetch(T* element, T value, MemoryOrder order, MemoryScope scope) {
  constexpr bool kIsBitwise =
      kOp == AtomicOp::kAnd || kOp == AtomicOp::kOr || kOp == AtomicOp::kXor;
  static_assert(!kIsBitwise || std::is_integral_v<T>, "tileops: bitwise atomics take integers");
  if constexpr (std::is_same_v<T, float> && kOp == AtomicOp::kAdd) {
    if (vendor::flushes_float_sums(element) && is_tiny(value))
      return add_tiny(element, value, order, scope);
  }
  if constexpr (sizeof(T) >= 4 && kOp == AtomicOp::kXchg) {
    return bit_cast<T>(
        vendor::fetch<kOp>(WordOf<T>(element).word, bit_cast<BitsOf<T>>(value), order, scope));
  } else if constexpr (sizeof(T) >= 4 && (std::is_integral_v<T> || kOp == AtomicOp::kAdd)) {
    return vendor::fetch<kOp>(element, value, order, scope);
  } else {
    return atomic_update(
        element, [value](T old) { return updated<kOp>(old, value); }, order, scope);
  }
}

template <class T>
TILEOPS_DEVICE T compare_exchange(T* element, T expected, T desired, MemoryOrder order,
                                  MemoryScope scope) {
  if constexpr (sizeof(T) >= 4) {
    return bit_cast<T>(vendor::compare_exchange(WordOf<T>(element).word,
                                                bit_cast<BitsOf<T>>(expected),
                                                bit_cast<BitsOf<T>>(desired), order, scope));
  } else {
    const auto update = [=](T old) { return same_bits(old, expected) ? desired : old; };
    return atomic_update(element, update, order, scope);
  }
}

}  // namespace detail
}  // namespace tileops
