// The running results of a thread's few columns, in registers.
#pragma once

#include "core/exact/sums.h"
#include "gpu/primitives/block.cuh"
#include "gpu/scatter/finish/pack_end.cuh"

namespace torch_tileops::gpu {

template <class Collector, int kPack>
class Totals {
 public:
  using Value = typename Collector::Value;
  using State = typename Collector::State;
  static constexpr int kBytes = kPack * sizeof(State);
  // A plain sum needs so few registers that more waves fit, if each has fewer rows in flight. That
  // suits short groups.
  static constexpr bool kIsLight =
      std::is_same_v<Collector, Plain<Sum<Value>>> && kPack == kValuePack;

  // What cannot stay in registers. As a member, it would take the rest along.
  struct Memory {};

  TILEOPS_DEVICE Totals(const Collector& collector, Memory& /*memory*/) : collector_(collector) {}

  TILEOPS_DEVICE void add(const Tile<Value, kPack>& row, int64_t step) {
    states_ = tileops::map(
        [&](State state, Value value) { return collector_.add(state, value, step); }, states_, row);
  }

  // states_of(i) leads to this thread's states in chunk i of `count`.
  template <class StatesOf>
  TILEOPS_DEVICE void add_chunks(int count, StatesOf states_of) {
    constexpr int kAtOnce = tileops::minimum(128 / kBytes, kIsLight ? 4 : 8);
    auto merged = tileops::map([](State state) { return Merged<Collector>{state}; }, states_);
    TILEOPS_NO_UNROLL
    for (int first = 0; first < count; first += kAtOnce) {
      const auto loaded = Tile<Aligned<State, kPack>, kAtOnce>::generate([&](int i) {
        return *reinterpret_cast<const Aligned<State, kPack>*>(
            states_of(tileops::minimum(first + i, count - 1)));
      });
      TILEOPS_UNROLL
      for (int column = 0; column < kPack; ++column) {
        State state = loaded[0].tile[column];
        TILEOPS_UNROLL
        for (int i = 1; i < kAtOnce; ++i) {
          if (first + i < count) state = Collector::merge(state, loaded[i].tile[column]);
        }
        merged[column].add(state);
      }
    }
    states_ = tileops::map([](auto each) { return static_cast<State>(each.state); }, merged);
  }

  TILEOPS_DEVICE void write_chunk(State* states) const { store_pack(states, states_); }

  template <class Number>
  TILEOPS_DEVICE void write_target(const Scatter& call, int64_t offset, Number count) const {
    Outputs(call).write(collector_, offset, states_, count);
  }

 private:
  const Collector& collector_;
  Tile<State, kPack> states_ = Tile<State, kPack>::full(Collector::identity());
};

template <class Value, int kPack>
class Totals<Exact<Value>, kPack> {
 public:
  using State = StoredSum<Value>;
  static constexpr int kBytes = kPack * sizeof(ShortSum);
  static constexpr bool kIsLight = false;

  struct Memory {
    Spill<Value> spills[kPack];
  };

  TILEOPS_DEVICE Totals(const Exact<Value>& /*collector*/, Memory& memory) : memory_(memory) {}

  TILEOPS_DEVICE void add(const Tile<Value, kPack>& row, int64_t /*step*/) {
    uint32_t are_left = 0;
    TILEOPS_UNROLL
    for (int column = 0; column < kPack; ++column) {
      if (!heads_[column].template try_add<sizeof(Value) == 4>(row[column]))
        are_left |= 1 << column;
    }
    TILEOPS_NO_UNROLL
    for (int column = 0; are_left != 0; ++column, are_left >>= 1) {
      if ((are_left & 1) == 0) continue;
      sum_of(column).add_to_spill(pick<kPack>(column, row.elements));
      have_spilled_ |= 1 << column;
    }
  }

  template <class StatesOf>
  TILEOPS_DEVICE void add_chunks(int count, StatesOf states_of) {
    for_each_sum([&](ExactSum<Value>& sum, int column) {
      TILEOPS_NO_UNROLL
      for (int i = 0; i < count; ++i) sum.add(states_of(i)[column]);
    });
  }

  TILEOPS_DEVICE void write_chunk(State* states) {
    for_each_sum([&](const ExactSum<Value>& sum, int column) { sum.store(states[column]); });
  }

  TILEOPS_DEVICE void write_target(const Scatter& call, int64_t offset, int64_t count) {
    if (count == 0 && call.initial != Initial::kNothing) return;
    const bool has_own = call.initial == Initial::kOperand;
    if (has_own) {
      const auto own = load_pack<Value, kPack>(call.target, offset);
      add(call.reduce == Reduce::kSub ? own * Value{-1} : own, 0);
    }
    if (have_spilled_ != 0) for_each_sum([](ExactSum<Value>& sum, int /*column*/) { sum.close(); });
    const auto result = [&](ShortSum sum) {
      return ExactResult(sum, call.reduce, count + has_own);
    };
    if constexpr (kPack == 1) {
      result(heads_[0]).store(call.target, offset);
    } else {
      store_pack(call.target, offset,
                 tileops::map([&](ShortSum sum) { return result(sum).as_float(call.target.type); },
                              heads_));
    }
  }

 private:
  // It has the head of column 0.
  TILEOPS_DEVICE ExactSum<Value> sum_of(int column) const {
    return {heads_[0], (have_spilled_ >> column & 1) != 0, memory_.spills[column]};
  }

  template <class Visit>
  TILEOPS_DEVICE void for_each_sum(Visit visit) {
    TILEOPS_NO_UNROLL
    for (int column = 0; column < kPack; ++column, rotate(heads_)) {
      ExactSum<Value> sum = sum_of(column);
      visit(sum, column);
      heads_[0] = sum.head;
      have_spilled_ |= uint32_t{sum.has_spilled} << column;
    }
  }

  Memory& memory_;
  Tile<ShortSum, kPack> heads_ = {};
  uint32_t have_spilled_ = 0;  // a bit per column
};

}  // namespace torch_tileops::gpu
