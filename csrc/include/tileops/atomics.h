// Atomics on 32- and 64-bit elements. Each update returns what it found.
#pragma once

#include <tileops/bits.h>
#include <tileops/memory_model.h>
#include <tileops/vendor.h>

namespace tileops {

template <class T>
TILEOPS_DEVICE T atomic_load(const T* element, MemoryOrder order = MemoryOrder::kAcquire,
                             MemoryScope scope = MemoryScope::kDevice) {
  return bit_cast<T>(vendor::load(reinterpret_cast<const BitsOf<T>*>(element), order, scope));
}

template <class T>
TILEOPS_DEVICE void atomic_store(T* element, T value, MemoryOrder order = MemoryOrder::kRelease,
                                 MemoryScope scope = MemoryScope::kDevice) {
  vendor::store(reinterpret_cast<BitsOf<T>*>(element), bit_cast<BitsOf<T>>(value), order, scope);
}

template <class T>
TILEOPS_DEVICE T atomic_xchg(T* element, T value, MemoryOrder order = MemoryOrder::kAcqRel,
                             MemoryScope scope = MemoryScope::kDevice) {
  using Bits = BitsOf<T>;
  return bit_cast<T>(vendor::fetch<AtomicOp::kXchg>(reinterpret_cast<Bits*>(element),
                                                    bit_cast<Bits>(value), order, scope));
}

// Compares bits, so a NaN can match and -0.0 does not match 0.0.
template <class T>
TILEOPS_DEVICE T atomic_cas(T* element, T expected, T desired,
                            MemoryOrder order = MemoryOrder::kAcqRel,
                            MemoryScope scope = MemoryScope::kDevice) {
  using Bits = BitsOf<T>;
  return bit_cast<T>(vendor::compare_exchange(reinterpret_cast<Bits*>(element),
                                              bit_cast<Bits>(expected), bit_cast<Bits>(desired),
                                              order, scope));
}

// Replaces the element by update(element), which may be called several times.
template <class T, class Update>
TILEOPS_DEVICE T atomic_update(T* element, Update update, MemoryOrder order = MemoryOrder::kAcqRel,
                               MemoryScope scope = MemoryScope::kDevice) {
  T expected = atomic_load(element, MemoryOrder::kRelaxed, scope);
  while (true) {
    const T found = atomic_cas(element, expected, update(expected), order, scope);
    if (bit_cast<BitsOf<T>>(found) == bit_cast<BitsOf<T>>(expected)) return found;
    expected = found;
  }
}

template <class T>
TILEOPS_DEVICE T atomic_add(T* element, T value, MemoryOrder order = MemoryOrder::kAcqRel,
                            MemoryScope scope = MemoryScope::kDevice) {
  return vendor::fetch<AtomicOp::kAdd>(element, value, order, scope);
}

template <class T>
TILEOPS_DEVICE T atomic_max(T* element, T value, MemoryOrder order = MemoryOrder::kAcqRel,
                            MemoryScope scope = MemoryScope::kDevice) {
  static_assert(std::is_integral_v<T>, "tileops::atomic_max takes integers");
  return vendor::fetch<AtomicOp::kMax>(element, value, order, scope);
}

}  // namespace tileops
