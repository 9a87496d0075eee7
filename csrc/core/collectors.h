// Collectors: what a grouped reduction keeps per element of a bin, for every back end.
//
// of() is one value's State, and merge() joins two States. add() does both, for a value of a later
// step than any so far. result() is the target's element, and second() that of the call's second
// output, if the collector has a `Second` type.
#pragma once

#include <limits>

#include "core/finish.h"

namespace torch_tileops {

// exp(x) for x <= 0 or NaN. The host's has no branch or call, so that its loops vectorise.
template <class Value>
TILEOPS_HOST_DEVICE Value decay(Value x) {
#if !defined(__CUDA_ARCH__) && !defined(__HIP_DEVICE_COMPILE__)
  if constexpr (std::is_same_v<Value, float>) {
    // x = n ln 2 + r. Adding 1.5 * 2^23 rounds n, and leaves it in the low bits.
    constexpr float kRounder = 0x1.8p23F;
    const uint32_t is_kept = x < -104.0F ? 0 : ~0U;
    x = bit_cast<float>(bit_cast<uint32_t>(x) & is_kept);
    const float shifted = x * 1.44269504F + kRounder;
    const float n = shifted - kRounder;
    const float r = x - n * 0.693359375F + n * 2.12194440e-4F;
    float series = 1.0F / 5040;
    for (const float term : {1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F}) {
      series = series * r + term;
    }
    // 2^(n + 64) is a normal number even where the result is not.
    const uint32_t scale = (bit_cast<uint32_t>(shifted) + 127 + 64) << 23;
    return series * bit_cast<float>(scale & is_kept) * 0x1p-64F;
  }
#endif
  return std::exp(x);
}

template <class Reducer>
struct Plain {
  using Value = typename Reducer::Value;
  using State = typename Reducer::Cell;
  using Second = void;

  Reducer reducer;

  TILEOPS_HOST_DEVICE static State identity() { return Reducer::identity(); }
  TILEOPS_HOST_DEVICE State of(Value value, int64_t /*step*/) const {
    return reducer.encode(value);
  }
  TILEOPS_HOST_DEVICE State add(State state, Value value, int64_t step) const {
    return merge(state, of(value, step));
  }
  TILEOPS_HOST_DEVICE static State merge(State a, State b) { return Reducer::combine(a, b); }
  TILEOPS_HOST_DEVICE Value result(const Ending& ending, State state, Value own,
                                   int64_t count) const {
    if (count == 0) return ending.empty<Value>();
    if (ending.is_plain()) return reducer.decode(state);
    return static_cast<Value>(ending.result(reducer.wide(), Reducer::widen(state), own, count));
  }
};

// An extreme, and the lowest step that holds it.
template <class V>
struct Located {
  using Value = V;
  using Second = int64_t;
  struct State {
    typename Extreme<V>::Cell key;
    uint64_t step;
  };

  Extreme<V> reducer;

  TILEOPS_HOST_DEVICE static State identity() { return {0, ~uint64_t{0}}; }
  TILEOPS_HOST_DEVICE State of(Value value, int64_t step) const {
    return {reducer.encode(value), static_cast<uint64_t>(step)};
  }
  TILEOPS_HOST_DEVICE State add(State state, Value value, int64_t step) const {
    const auto key = reducer.encode(value);
    // An integer's key may equal the identity's, and must still win over an empty state.
    const bool wins = (key > state.key) | (std::is_integral_v<V> && state.step == identity().step);
    return {wins ? key : state.key, wins ? static_cast<uint64_t>(step) : state.step};
  }
  TILEOPS_HOST_DEVICE static State merge(State a, State b) {
    const bool takes_b = (b.key > a.key) | ((b.key == a.key) & (b.step < a.step));
    return {takes_b ? b.key : a.key, takes_b ? b.step : a.step};
  }
  TILEOPS_HOST_DEVICE Value result(const Ending& /*ending*/, State state, Value /*own*/,
                                   int64_t count) const {
    return count == 0 ? 0 : reducer.decode(state.key);
  }
  TILEOPS_HOST_DEVICE static Second second(State state) { return static_cast<int64_t>(state.step); }
};

// The highest value, and the sum of exp(value - highest). With no second output the result is the
// logsumexp.
template <class V>
struct Exponentials {
  using Value = V;
  using Second = V;
  struct State {
    V highest, total;
  };

  std::uint8_t keeps_both;  // AMD's compiler would put a bool in scratch memory.

  TILEOPS_HOST_DEVICE static State identity() { return {-std::numeric_limits<V>::infinity(), 0}; }
  TILEOPS_HOST_DEVICE static State of(Value value, int64_t /*step*/) { return {value, 1}; }
  TILEOPS_HOST_DEVICE static State add(State state, Value value, int64_t step) {
    return merge(state, of(value, step));
  }
  TILEOPS_HOST_DEVICE static State merge(State a, State b) {
    const bool b_is_higher = (b.highest > a.highest) | (b.highest != b.highest);
    // Subtracting equal infinities would give NaN.
    const V factor = decay<V>(a.highest == b.highest ? 0 : -std::abs(a.highest - b.highest));
    return {b_is_higher ? b.highest : a.highest,
            (b_is_higher ? a.total : b.total) * factor + (b_is_higher ? b.total : a.total)};
  }
  TILEOPS_HOST_DEVICE Value result(const Ending& /*ending*/, State state, Value /*own*/,
                                   int64_t /*count*/) const {
    return keeps_both ? state.highest : state.highest + std::log(state.total);
  }
  TILEOPS_HOST_DEVICE Second second(State state) const { return state.total; }
};

// A running total of the states of the ladder's chunks.
template <class Collector>
struct Merged {
  typename Collector::State state;

  TILEOPS_HOST_DEVICE void add(typename Collector::State more) {
    state = Collector::merge(state, more);
  }
};

// A group may have hundreds of chunks, which is too many additions for a float32.
template <>
struct Merged<Plain<Sum<float>>> {
  double state;

  TILEOPS_HOST_DEVICE void add(float more) { state += more; }
};

// An element of a softmax or its logarithm, given its bin's state.
template <class Value>
TILEOPS_HOST_DEVICE Value normalized(Value value, Value highest, Value total, bool is_log) {
  constexpr Value kLowest = -std::numeric_limits<Value>::infinity();
  const Value distance = highest == kLowest ? kLowest : value - highest;
  return is_log ? distance - std::log(total) : decay(distance) / total;
}

// Calls visit(collector) with the one that serves `call`. Integers and products use 64 bits.
template <class Visit>
auto with_collector(const Scatter& call, Visit&& visit) {
  const auto with_value = [&](auto value) {
    using Value = decltype(value);
    if constexpr (std::is_floating_point_v<Value>) {
      if (call.reduce == Reduce::kLogSumExp)
        return visit(Exponentials<Value>{call.second != nullptr});
    }
    const Extreme<Value> extreme(call.reduce == Reduce::kMin);
    if (call.second != nullptr) return visit(Located<Value>{extreme});
    if (is_extreme(call.reduce)) return visit(Plain<Extreme<Value>>{extreme});
    if (multiplies(call.reduce)) return visit(Plain<typename Product<Value>::Wide>{});
    return visit(Plain<Sum<Value>>{});
  };
  if (!is_float(call.target.type)) return with_value(int64_t{});
  return needs_64_bits(call) ? with_value(double{}) : with_value(float{});
}

}  // namespace torch_tileops
