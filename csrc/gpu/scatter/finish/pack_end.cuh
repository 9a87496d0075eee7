// The last step of a scatter, for kernels whose threads end with a collector's states for a few
// neighbouring columns of one bin.
#pragma once

#include <cmath>

#include "core/collectors.h"
#include "gpu/primitives/packs.cuh"

namespace torch_tileops::gpu {

// Packs hold floats of up to 4 bytes, whose products and means have float64 states.
template <class Collector>
constexpr bool kReadsPacks = std::is_same_v<typename Collector::Value, float> ||
                             std::is_same_v<Collector, Plain<Product<double>>> ||
                             std::is_same_v<Collector, Plain<Sum<double>>>;

// Divides with one reciprocal. The remainder restores each quotient's last bits. It is NaN for a
// sum that is not finite, which needs none.
template <int kPack>
TILEOPS_DEVICE Tile<double, kPack> quotients(const Tile<double, kPack>& sums, double count) {
  const double reciprocal = 1 / count;
  const auto quotient = [&](double sum) {
    const double guess = sum * reciprocal, remainder = std::fma(-guess, count, sum);
    return std::abs(remainder) > 0 ? std::fma(remainder, reciprocal, guess) : guess;
  };
  return tileops::map(quotient, sums);
}

struct Outputs {
  Ending ending;
  Buffer target;
  void* second;

  TILEOPS_HOST_DEVICE explicit Outputs(const Scatter& call)
      : ending(call), target(call.target), second(call.second) {}

  // For a bin with `count` entries.
  template <class Collector, class State, int kPack, class Number>
  TILEOPS_DEVICE void write(const Collector& collector, int64_t offset,
                            const Tile<State, kPack>& states, Number count) const {
    using Value = typename Collector::Value;
    if constexpr (!std::is_void_v<typename Collector::Second>) {
      const auto second_of = [&](State state) { return collector.second(state); };
      auto* out = static_cast<typename Collector::Second*>(second);
      if (out != nullptr) store_pack(out + offset, tileops::map(second_of, states));
    }
    if (count == 0 && ending.initial != Initial::kNothing) return;
    Tile<Value, kPack> own = {};
    const auto result = [&](State state, Value value) {
      return collector.result(ending, state, value, count);
    };
    // Testing this here spares the commonest call a test per element.
    if (std::is_same_v<Collector, Plain<Sum<float>>> && kPack == kValuePack && ending.is_plain())
      return store_pack(target, offset, tileops::map(result, states, own));
    if constexpr (std::is_same_v<Collector, Plain<Sum<double>>> && kPack == kValuePack) {
      if (ending.reduce == Reduce::kMean && ending.initial != Initial::kOperand && count > 0)
        return store_pack(target, offset, quotients(states, static_cast<double>(count)));
    }
    if (ending.initial == Initial::kOperand) own = load_pack<Value, kPack>(target, offset);
    store_pack(target, offset, tileops::map(result, states, own));
  }
};

}  // namespace torch_tileops::gpu
