// The eight atomics, on any place of tileops/access.h: a pointer is the 0-d tile with no mask.
//
//   old = atomic_add(place, values [, mask] [, order [, scope]])
//   old = atomic_cas(place, expected, desired [, mask] [, order [, scope]])
//
// Each element is atomic by itself, and a tile's lanes go in row-major order. A lane that is masked
// off does nothing and returns 0, or in atomic_cas `expected`.
#pragma once

#include <tileops/access.h>
#include <tileops/atomic_element.h>

#include <type_traits>

namespace tileops {
namespace detail {

template <class Mask>
using IfMask = std::enable_if_t<std::is_same_v<Mask, bool> || is_tile<Mask>>;

template <AtomicOp kOp, class Place, class Values>
TILEOPS_DEVICE auto fetch_each(const Place& place, const Values& values, MemoryOrder order,
                               MemoryScope scope) {
  const auto access = [=](auto* element, auto value) {
    return fetch<kOp>(element, value, order, scope);
  };
  return in_each_lane(place, access, /*other=*/0.0F, values);
}

}  // namespace detail

#define TILEOPS_ATOMIC(name, op)                                                       \
  template <class Place, class Values>                                                 \
  TILEOPS_DEVICE auto name(const Place& place, const Values& values,                   \
                           MemoryOrder order = MemoryOrder::kAcqRel,                   \
                           MemoryScope scope = MemoryScope::kDevice) {                 \
    return detail::fetch_each<AtomicOp::op>(place, values, order, scope);              \
  }                                                                                    \
  template <class Place, class Values, class Mask, class = detail::IfMask<Mask>>       \
  TILEOPS_DEVICE auto name(const Place& place, const Values& values, const Mask& mask, \
                           MemoryOrder order = MemoryOrder::kAcqRel,                   \
                           MemoryScope scope = MemoryScope::kDevice) {                 \
    return name(masked(place, mask), values, order, scope);                            \
  }

TILEOPS_ATOMIC(atomic_add, kAdd)
TILEOPS_ATOMIC(atomic_min, kMin)
TILEOPS_ATOMIC(atomic_max, kMax)
TILEOPS_ATOMIC(atomic_and, kAnd)
TILEOPS_ATOMIC(atomic_or, kOr)
TILEOPS_ATOMIC(atomic_xor, kXor)
TILEOPS_ATOMIC(atomic_xchg, kXchg)

#undef TILEOPS_ATOMIC

// Compares bits, so a NaN can match and -0.0 does not match 0.0.
template <class Place, class Expected, class Desired>
TILEOPS_DEVICE auto atomic_cas(const Place& place, const Expected& expected, const Desired& desired,
                               MemoryOrder order = MemoryOrder::kAcqRel,
                               MemoryScope scope = MemoryScope::kDevice) {
  const auto access = [=](auto* element, auto from, auto to) {
    return detail::compare_exchange(element, from, to, order, scope);
  };
  return detail::in_each_lane(place, access, /*other=*/expected, expected, desired);
}

template <class Place, class Expected, class Desired, class Mask, class = detail::IfMask<Mask>>
TILEOPS_DEVICE auto atomic_cas(const Place& place, const Expected& expected, const Desired& desired,
                               const Mask& mask, MemoryOrder order = MemoryOrder::kAcqRel,
                               MemoryScope scope = MemoryScope::kDevice) {
  return atomic_cas(masked(place, mask), expected, desired, order, scope);
}

}  // namespace tileops
