// Reducers: how values combine, for every back end.
//
// A reducer encodes each `Value` as a `Cell` and combines cells. `Wide` is the same reducer on 64
// bits. It merges partial results, so that no long sum is kept in 32 bits.
#pragma once

#include <tileops/arithmetic.h>
#include <tileops/bits.h>

#include <cmath>
#include <type_traits>

#include "core/calls.h"

namespace torch_tileops {

template <class V, bool kMultiplies>
struct Arithmetic {
  using Value = V;
  // unsigned, so it wraps
  using Cell = std::conditional_t<std::is_integral_v<V>, tileops::BitsOf<V>, V>;
  using Wide = Arithmetic<std::conditional_t<std::is_integral_v<V>, int64_t, double>, kMultiplies>;
  static constexpr bool kCellIsValue = true;

  TILEOPS_HOST_DEVICE static Cell identity() { return kMultiplies ? 1 : 0; }
  TILEOPS_HOST_DEVICE static Cell combine(Cell a, Cell b) { return kMultiplies ? a * b : a + b; }
  TILEOPS_HOST_DEVICE static Cell encode(Value value) { return static_cast<Cell>(value); }
  TILEOPS_HOST_DEVICE static Value decode(Cell cell) { return static_cast<Value>(cell); }
  TILEOPS_HOST_DEVICE static Wide wide() { return {}; }
  TILEOPS_HOST_DEVICE static auto widen(Cell cell) { return Wide::encode(decode(cell)); }
};

template <class Value>
using Sum = Arithmetic<Value, false>;
template <class Value>
using Product = Arithmetic<Value, true>;

// Max and min alike, as the max of unsigned keys, for which every GPU has an atomic. NaN has the
// highest key, so it propagates. No float has the key 0, so that marks an empty bin.
template <class V>
class Extreme {
 public:
  using Value = V;
  using Cell = tileops::BitsOf<V>;
  using Wide = Extreme;
  static constexpr bool kCellIsValue = false;

  explicit Extreme(bool lowest_wins) : flip_(lowest_wins ? ~Cell{0} : 0) {}

  TILEOPS_HOST_DEVICE static Cell identity() { return 0; }
  TILEOPS_HOST_DEVICE static Cell combine(Cell a, Cell b) { return tileops::maximum(a, b); }

  TILEOPS_HOST_DEVICE Cell encode(Value value) const {
    const Cell key = toggle_magnitude(bit_cast<Cell>(value)) ^ kSign ^ flip_;
    if constexpr (std::is_floating_point_v<Value>) return std::isnan(value) ? ~Cell{0} : key;
    return key;
  }

  TILEOPS_HOST_DEVICE Value decode(Cell key) const {
    return bit_cast<Value>(toggle_magnitude(key ^ kSign ^ flip_));
  }

  TILEOPS_HOST_DEVICE Wide wide() const { return *this; }
  TILEOPS_HOST_DEVICE static Cell widen(Cell cell) { return cell; }

 private:
  static constexpr int kTopBit = 8 * sizeof(Cell) - 1;
  static constexpr Cell kSign = Cell{1} << kTopBit;

  // The bits of a negative float grow as it falls. Flipping them gives the order of a signed
  // integer, and flipping them again restores the float.
  TILEOPS_HOST_DEVICE static Cell toggle_magnitude(Cell bits) {
    if constexpr (std::is_integral_v<Value>) return bits;
    return bits ^ ((Cell{0} - (bits >> kTopBit)) & ~kSign);
  }

  Cell flip_;
};

// An extreme of up to 32 bits, and the lowest step that holds it. A cell has its key above the
// complement of its step, so the highest cell wins, and none is 0.
template <class V>
struct LocatedExtreme : Extreme<int64_t> {
  using Value = V;
  using Wide = LocatedExtreme;

  Extreme<V> keys;
  int64_t* steps;  // laid out like the target

  explicit LocatedExtreme(const Scatter& call)
      : Extreme(false),
        keys(call.reduce == Reduce::kMin),
        steps(static_cast<int64_t*>(call.second)) {}

  TILEOPS_HOST_DEVICE Wide wide() const { return *this; }
  TILEOPS_HOST_DEVICE static Cell locate(uint32_t key, uint32_t step) {
    return Cell{key} << 32 | ~step;
  }

  TILEOPS_HOST_DEVICE void write(Cell cell, Initial initial, Buffer target, int64_t offset) const {
    steps[offset] = cell == 0 ? int64_t{-1} : ~static_cast<uint32_t>(cell);
    if (cell == 0 && initial != Initial::kNothing) return;
    target.store(offset, cell == 0 ? 0 : keys.decode(static_cast<uint32_t>(cell >> 32)));
  }
};

template <class Reducer>
inline constexpr bool kLocates = std::is_same_v<Reducer, LocatedExtreme<typename Reducer::Value>>;

template <class Visit>
auto with_located_extreme(const Scatter& call, Visit&& visit) {
  return is_float(call.values.type) ? visit(LocatedExtreme<float>(call))
                                    : visit(LocatedExtreme<std::int32_t>(call));
}

// A back end widens a 32-bit cell before more entries than this have reached it. That keeps counts
// and sums of bytes exact. Floats have a bound of their own, in accuracy.h.
inline constexpr int64_t kMaxEntriesPerNarrowCell = int64_t{1} << 22;

// Whether a float32 cannot hold each term of a float sum. A gate has the type of the values.
inline bool has_float64_terms(const Scatter& call) {
  const Messages& messages = call.messages;
  const DType type = call.values.type;
  return width_of(type) > (is_float(type) ? 4 : 2) ||
         (messages.weight.type == DType::kFloat64 && !messages.gate.exists());
}

// Calls visit(float{}) or visit(double{}).
template <class Visit>
auto with_term_type(const Scatter& call, Visit&& visit) {
  return has_float64_terms(call) ? visit(double{}) : visit(float{});
}

inline bool needs_64_bits(const Scatter& call) {
  if (call.values.data == nullptr) return false;
  if (call.is_exact) return has_float64_terms(call);
  const int value_width = width_of(call.values.type);
  if (value_width == 8) return true;
  // A sum may overflow float32 where its mean does not.
  const TypeFacts& values = facts_of(call.values.type);
  const bool spans_float32 = values.exponent_bits >= facts_of(DType::kFloat32).exponent_bits;
  if (is_float(call.target.type))
    return call.target.type == DType::kFloat64 || (call.reduce == Reduce::kMean && spans_float32);
  if (is_extreme(call.reduce)) return values.accumulator == DType::kInt64;
  const bool may_wrap = call.target.type != DType::kInt64 && call.reduce != Reduce::kMean;
  return !may_wrap && (value_width > 1 || multiplies(call.reduce));
}

inline bool sums_floats(const Scatter& call) {
  return is_float(call.target.type) && !is_extreme(call.reduce) && !multiplies(call.reduce);
}

// Calls visit(reducer) with the one of twelve reducers that serves `call`.
template <class Visit>
auto with_reducer(const Scatter& call, Visit&& visit) {
  const auto with_value = [&](auto value) {
    using Value = decltype(value);
    if (is_extreme(call.reduce)) return visit(Extreme<Value>(call.reduce == Reduce::kMin));
    return multiplies(call.reduce) ? visit(Product<Value>{}) : visit(Sum<Value>{});
  };
  const bool wide = needs_64_bits(call);
  if (is_float(call.target.type)) return wide ? with_value(double{}) : with_value(float{});
  return wide ? with_value(int64_t{}) : with_value(std::int32_t{});
}

// The cell of the entry at `point`.
template <class Reducer>
TILEOPS_HOST_DEVICE auto cell_at(const Scatter& call, const Reducer& reducer, Point point) {
  using Value = typename Reducer::Value;
  if (call.values.data == nullptr) return reducer.encode(1);
  return reducer.encode(call.values.load<Value>(call.layout.offset(kValues, point)));
}

}  // namespace torch_tileops
