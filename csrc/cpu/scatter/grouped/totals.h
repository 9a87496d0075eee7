// The running results of one piece of a row, in the L1 cache.
#pragma once

#include "core/collectors.h"
#include "cpu/primitives/row_io.h"
#include "cpu/primitives/simd.h"

namespace torch_tileops::cpu {

template <class Collector>
class Totals {
 public:
  using Value = typename Collector::Value;
  using State = typename Collector::State;

  Totals(const Scatter& call, const Collector& collector) : call_(call), collector_(collector) {}

  void begin(int width, bool has_rows) {
    width_ = width;
    // The last piece's states are still clean if it had no rows.
    if (width > clean_states_) std::fill_n(states_, width, Collector::identity());
    clean_states_ = has_rows ? 0 : width;
  }

  template <class Rows>
  void add(const Rows rows) {
    const Collector collector = collector_;
    const int width = width_;
    TILEOPS_INDEPENDENT
    for (int i = 0; i < width; ++i) {
      State state = states_[i];
#pragma GCC unroll 4
      for (const auto& row : rows.elements) {
        auto value = convert<Value>(row.elements[i]);
        if constexpr (std::is_floating_point_v<Value>) value *= row.factor;
        state = collector.add(state, value, row.step);
      }
      states_[i] = state;
    }
  }

  // states_of(i) leads to the piece's states in chunk i of `count`.
  template <class StatesOf>
  void add_chunks(int count, StatesOf states_of) {
    Merged<Collector> merged[kMaxPiece];
    const int width = width_;
    for (int k = 0; k < width; ++k) merged[k].state = states_[k];
    for (int i = 0; i < count; ++i) {
      const State* more = states_of(i);
      for (int k = 0; k < width; ++k) merged[k].add(more[k]);
    }
    for (int k = 0; k < width; ++k) states_[k] = static_cast<State>(merged[k].state);
  }

  void write_chunk(State* states) const { std::copy_n(states_, width_, states); }

  // `scratch` has room for a piece.
  void write_target(int64_t offset, int64_t stride, int64_t count, Value* scratch) const {
    const int width = width_;
    if constexpr (!std::is_void_v<typename Collector::Second>) {
      auto* second = static_cast<typename Collector::Second*>(call_.second);
      for (int i = 0; second != nullptr && i < width; ++i) {
        second[offset + i * stride] = collector_.second(states_[i]);
      }
    }
    if (count == 0 && call_.initial != Initial::kNothing) return;
    const bool is_dense = stride == 1 || width == 1;
    const bool is_in_place = holds<Value>(call_.target) && is_dense;
    const bool is_zero =
        count == 0 && std::is_void_v<typename Collector::Second> && !multiplies(call_.reduce);
    if (is_zero && is_dense && !is_in_place) {  // Zeros need no conversion.
      const int64_t bytes = width_of(call_.target.type);
      std::fill_n(call_.target.as<char>() + offset * bytes, width * bytes, 0);
      return;
    }
    Value* values = is_in_place ? call_.target.as<Value>() + offset : scratch;
    if (call_.initial == Initial::kOperand && !is_in_place) {
      convert_row(call_.target, offset, stride, width, scratch);
    }
    finish(values, count);
    if (!is_in_place) write_row(scratch, call_.target, offset, stride, width);
  }

 private:
  // Each loop gets constants for what it can know. Left to itself, the compiler would make a copy
  // for every ending, even those that never come with this collector.
  void finish(Value* values, int64_t count) const {
    const auto finish_as = [=, width = width_, collector = collector_](Reduce reduce,
                                                                       Initial initial) {
      Ending ending(call_);
      ending.reduce = reduce;
      ending.initial = initial;
      TILEOPS_INDEPENDENT
      for (int i = 0; i < width; ++i)
        values[i] = collector.result(ending, states_[i],
                                     initial == Initial::kOperand ? values[i] : 0, count);
    };
    if (!std::is_void_v<typename Collector::Second> || count == 0)
      return finish_as(call_.reduce, Initial::kNothing);
    constexpr bool kAdds = std::is_same_v<Collector, Plain<Sum<Value>>>;
    constexpr bool kMultiplies = std::is_same_v<Collector, Plain<Product<Value>>>;
    const bool is_mean = kAdds && call_.reduce == Reduce::kMean;
    if (call_.initial != Initial::kOperand)
      return is_mean ? finish_as(Reduce::kMean, Initial::kNothing)
                     : finish_as(Reduce::kSum, Initial::kNothing);
    if (is_mean) return finish_as(Reduce::kMean, Initial::kOperand);
    if (kAdds && call_.reduce == Reduce::kSub) return finish_as(Reduce::kSub, Initial::kOperand);
    if (kMultiplies && call_.reduce == Reduce::kDiv)
      return finish_as(Reduce::kDiv, Initial::kOperand);
    finish_as(Reduce::kSum, Initial::kOperand);  // which joins by the collector's own rule
  }

  const Scatter& call_;
  Collector collector_;
  int width_ = 0;
  int clean_states_ = 0;
  alignas(64) State states_[kMaxPiece];
};

}  // namespace torch_tileops::cpu
