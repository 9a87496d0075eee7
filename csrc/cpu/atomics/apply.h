// How a combined cell reaches its element, atomically against other threads and processes.
// Every access is acq_rel, which covers each order and scope and costs x86 nothing more.
#pragma once

#include "core/update.h"

namespace torch_tileops::cpu {

// Calls visit(Bits{}) with the unsigned type of an element that `algebra` serves.
template <class Word, class Visit>
void with_bits_of(const Algebra<Word>& algebra, Visit visit) {
  with_bits_in<Word>(algebra.operation().width(), visit);
}

// Replaces `*element` by update(*element), and returns what it replaced.
template <class Bits, class Function>
Bits update_atomically(Bits* element, Function update) {
  Bits found = __atomic_load_n(element, __ATOMIC_RELAXED);
  while (!__atomic_compare_exchange_n(element, &found, static_cast<Bits>(update(found)),
                                      /*weak=*/true, __ATOMIC_ACQ_REL, __ATOMIC_RELAXED)) {
  }
  return found;
}

#if defined(__GCC_HAVE_SYNC_COMPARE_AND_SWAP_16)
using WidestUnit = __uint128_t;
#else
using WidestUnit = uint64_t;
#endif

// Reads what a swap will expect. A torn or stale guess only makes the swap fail. Plain loads would
// not do: a compiler may repeat one, and the swap would then expect one value and write a sum of
// another.
inline void guess_units(const WidestUnit* units, int count, void* guesses) {
  const auto* words = reinterpret_cast<const uint64_t*>(units);
  for (std::size_t i = 0; i < count * sizeof(WidestUnit) / sizeof(*words); ++i) {
    const uint64_t word = __atomic_load_n(words + i, __ATOMIC_RELAXED);
    __builtin_memcpy(static_cast<char*>(guesses) + i * sizeof(word), &word, sizeof(word));
  }
}

// One try of a compare-and-swap on the widest unit that the CPU has.
inline bool swap_unit(WidestUnit* unit, const void* expected, const void* desired) {
  WidestUnit from = 0, to = 0;
  __builtin_memcpy(&from, expected, sizeof(from));
  __builtin_memcpy(&to, desired, sizeof(to));
  return __sync_bool_compare_and_swap(unit, from, to);
}

template <class Word, class Bits>
Bits apply(const Algebra<Word>& algebra, Bits* element, Word cell) {
  if (algebra.rule() == Rule::kIntegerSum) {
    return __atomic_fetch_add(element, static_cast<Bits>(cell), __ATOMIC_ACQ_REL);
  }
  return update_atomically(element, [&](Word bits) { return algebra.updated(bits, cell); });
}

template <class Bits>
Bits swap_if(Bits* element, Bits expected, Bits desired) {
  __atomic_compare_exchange_n(element, &expected, desired, /*weak=*/false, __ATOMIC_ACQ_REL,
                              __ATOMIC_ACQUIRE);
  return expected;
}

}  // namespace torch_tileops::cpu
