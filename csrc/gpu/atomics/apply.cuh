// How a combined cell reaches its element, atomically.
#pragma once

#include <tileops/tileops.h>

#include "gpu/atomics/atomics.h"
#include "gpu/primitives/walk.cuh"

namespace torch_tileops::gpu {

// A rule's own instruction, on words that hold cells. `mask` is a bool or a tile of them.
template <Rule kRule, class Word, class Offsets, class Words, class Mask>
TILEOPS_DEVICE Words fetch_by_rule(Combine<kRule> /*rule*/, Word* base, const Offsets& offsets,
                                   const Words& cells, const Mask& mask, MemoryScope scope) {
  using namespace tileops;
  constexpr MemoryOrder kOrder = MemoryOrder::kRelaxed;
  const auto place = masked(pointers_to(base, offsets), mask);
  if constexpr (kRule == Rule::kFloatSum) {
    using Float = FloatOf<Word>;
    const auto floats = map([](Word cell) { return bit_cast<Float>(cell); }, cells);
    const auto found = atomic_add(pointers_to(reinterpret_cast<Float*>(base), offsets), floats,
                                  mask, kOrder, scope);
    return map([](Float sum) { return bit_cast<Word>(sum); }, found);
  } else if constexpr (kRule == Rule::kIntegerSum) {
    return atomic_add(place, cells, kOrder, scope);
  } else if constexpr (kRule == Rule::kHighest) {
    return atomic_max(place, cells, kOrder, scope);
  } else if constexpr (kRule == Rule::kAnd) {
    return atomic_and(place, cells, kOrder, scope);
  } else if constexpr (kRule == Rule::kOr) {
    return atomic_or(place, cells, kOrder, scope);
  } else if constexpr (kRule == Rule::kXor) {
    return atomic_xor(place, cells, kOrder, scope);
  } else {
    return atomic_xchg(place, cells, kOrder, scope);
  }
}

// Replaces an element of any width by update(its bits), in any order and scope, and returns the
// bits that it replaced. The width is a run-time value, so that all types share one loop.
template <class Word, class Function>
TILEOPS_DEVICE Word update_by_loop(const Operation& operation, void* target, int64_t offset,
                                   Function update) {
  const int width = sizeof(Word) == 8 ? 8 : operation.width();
  char* element = static_cast<char*>(target) + offset * width;
  const auto byte = static_cast<int>(reinterpret_cast<std::uintptr_t>(element) % sizeof(Word));
  auto* home = reinterpret_cast<Word*>(element - byte);
  const int shift = 8 * byte;
  const Word field = ~Word{0} >> 8 * (sizeof(Word) - width) << shift;
  Word found = tileops::atomic_load(home, MemoryOrder::kRelaxed, operation.scope);
  while (true) {
    const Word bits = (found & field) >> shift;
    const Word wanted = (found & ~field) | (update(bits) << shift & field);
    // An update that changes nothing can skip its swap, unless it has to order memory.
    if (wanted == found && operation.order == MemoryOrder::kRelaxed) return bits;
    const Word expected = found;
    found = tileops::atomic_cas(home, expected, wanted, operation.order, operation.scope);
    if (found == expected) return bits;
  }
}

template <class Word>
TILEOPS_DEVICE Word apply_by_loop(const Algebra<Word>& algebra, void* target, int64_t offset,
                                  Word cell) {
  const auto update = [&](Word bits) { return algebra.updated(bits, cell); };
  return update_by_loop<Word>(algebra.operation(), target, offset, update);
}

// Calls function(operands...) wherever `mask` is set. The loop over a tile is not unrolled, since
// each function is a long compare-and-swap loop itself.
template <class Word, class Function, class Mask, class... Operands>
TILEOPS_DEVICE auto map_rolled(Function function, Mask mask, Operands... operands) {
  if constexpr (!tileops::is_tile<Mask>) {
    return mask ? function(operands...) : Word{0};
  } else {
    auto results = Mask::template With<Word>::full(0);
    TILEOPS_NO_UNROLL
    for (int i = 0; i < Mask::kSize; ++i) {
      if (mask[0]) results[0] = function(operands[0]...);
      rotate(results), rotate(mask), (rotate(operands), ...);
    }
    return results;
  }
}

// Combines `cells` into the target's elements at `offsets`, and returns the bits that those held.
template <class Word, class Offsets, class Words, class Mask>
TILEOPS_DEVICE Words apply(const Algebra<Word>& algebra, void* target, const Offsets& offsets,
                           const Words& cells, const Mask& mask) {
  const Operation& operation = algebra.operation();
  if (!is_native(operation)) {
    const auto apply_one = [&](int64_t offset, Word cell) {
      return apply_by_loop(algebra, target, offset, cell);
    };
    return map_rolled<Word>(apply_one, mask, offsets, cells);
  }
  const auto extreme_as = [&](auto type) {
    auto* base = static_cast<decltype(type)*>(target);
    const auto place = tileops::masked(tileops::pointers_to(base, offsets), mask);
    const Words bits = algebra.decode(cells);
    return tileops::cast<Word>(operation.update == Update::kMin
                                   ? tileops::atomic_min(place, bits, MemoryOrder::kRelaxed)
                                   : tileops::atomic_max(place, bits, MemoryOrder::kRelaxed));
  };
  return algebra.with_rule([&](auto rule) -> Words {
    if constexpr (decltype(rule)::kRule != Rule::kHighest) {
      return fetch_by_rule(rule, static_cast<Word*>(target), offsets, cells, mask,
                           MemoryScope::kDevice);
    } else {
      if (sizeof(Word) == 4 && operation.type == DType::kUInt32) return extreme_as(Word{});
      return extreme_as(std::make_signed_t<Word>{});
    }
  });
}

template <class Word, class Offsets, class Words, class Mask>
TILEOPS_DEVICE Words swap_if(const Operation& operation, void* target, const Offsets& offsets,
                             const Words& expected, const Words& desired, const Mask& mask) {
  if (is_native(operation)) {
    return tileops::atomic_cas(tileops::pointers_to(static_cast<Word*>(target), offsets), expected,
                               desired, mask, MemoryOrder::kRelaxed);
  }
  const auto swap_one = [&](int64_t offset, Word from, Word to) {
    const auto update = [=](Word bits) { return bits == from ? to : bits; };
    return update_by_loop<Word>(operation, target, offset, update);
  };
  return tileops::select(mask, map_rolled<Word>(swap_one, mask, offsets, expected, desired),
                         expected);
}

}  // namespace torch_tileops::gpu
