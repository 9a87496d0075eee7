// The exact sums of one piece of a row.
#pragma once

#include <memory>

#include "core/exact/sums.h"
#include "cpu/scatter/grouped/totals.h"

namespace torch_tileops::cpu {

template <class Value>
class Totals<Exact<Value>> {
 public:
  Totals(const Scatter& call, const Exact<Value>& /*collector*/) : call_(call) {}

  void begin(int width, bool /*has_rows*/) {
    width_ = width;
    std::fill_n(highs_, width, 0);
    std::fill_n(lows_, width, 0);
    if (std::exchange(has_any_spilled_, false)) std::fill_n(have_spilled_, kMaxPiece, false);
  }

  template <class Rows>
  void add(const Rows& rows) {
#pragma GCC unroll 1
    for (const auto& row : rows.elements) add_row(row.elements, row.factor);
  }

  template <class StatesOf>
  void add_chunks(int count, StatesOf states_of) {
    for (int i = 0; i < count; ++i)
      for_each_sum([more = states_of(i)](ExactSum<Value>& sum, int k) { sum.add(more[k]); });
  }

  TILEOPS_SHARED void write_chunk(StoredSum<Value>* states) {
    for_each_sum([=](const ExactSum<Value>& sum, int k) { sum.store(states[k]); });
  }

  // `scratch` has room for a piece.
  void write_target(int64_t offset, int64_t stride, int64_t count, Value* scratch) {
    if (count == 0 && call_.initial != Initial::kNothing) return;
    const bool has_own = call_.initial == Initial::kOperand;
    const Reduce reduce = call_.reduce;
    if (has_own)
      add_row(read_row(call_.target, offset, stride, width_, scratch), as_term(1, reduce));
    if (has_any_spilled_) close();
    const auto result = [&](int k) {
      return ExactResult({highs_[k], lows_[k]}, reduce, count + has_own);
    };
    const DType type = call_.target.type;
    if (type == DType::kFloat64 || width_ == 1) {
      for (int k = 0; k < width_; ++k) result(k).store(call_.target, offset + k * stride);
      return;
    }
    for (int k = 0, width = width_; k < width; ++k) results_[k] = result(k).as_float(type);
    write_row(results_, call_.target, offset, stride, width_);
  }

 private:
  using ColumnSpill = Spill<Value>;

  template <class Element>
  void add_row(const Element* elements, Value factor) {
    const int width = width_;
    int64_t any_is_left = 0;
    TILEOPS_INDEPENDENT
    for (int k = 0; k < width; ++k) {
      const double value = convert<Value>(elements[k]) * factor;
      ShortSum head = {highs_[k], lows_[k]};
      const bool fits = head.try_add(value);
      highs_[k] = head.high;
      lows_[k] = head.low;
      left_[k] = fits ? 0 : value;
      any_is_left |= fits ? 0 : 1;
    }
    if (any_is_left != 0) add_left();
  }

  TILEOPS_SHARED void add_left() {
    for_each_sum([&](ExactSum<Value>& sum, int k) {
      if (left_[k] != 0) sum.add_to_spill(left_[k]);
    });
  }

  TILEOPS_SHARED void close() {
    for_each_sum([](ExactSum<Value>& sum, int /*k*/) { sum.close(); });
  }

  template <class Visit>
  void for_each_sum(Visit visit) {
    for (int k = 0; k < width_; ++k) {
      ExactSum<Value> sum = {{highs_[k], lows_[k]}, have_spilled_[k], spills_[k]};
      visit(sum, k);
      highs_[k] = sum.head.high;
      lows_[k] = sum.head.low;
      has_any_spilled_ |= have_spilled_[k] = sum.has_spilled;
    }
  }

  const Scatter& call_;
  int width_ = 0;
  bool has_any_spilled_ = false;
  bool have_spilled_[kMaxPiece] = {};
  // Too large for a thread's stack, and seldom touched, so not cleared.
  std::unique_ptr<ColumnSpill[]> spills_{
      new ColumnSpill[std::min<int64_t>(call_.layout.inner.size.value(), kMaxPiece)]};
  alignas(64) double highs_[kMaxPiece], lows_[kMaxPiece], left_[kMaxPiece];
  alignas(64) float results_[kMaxPiece];
};

}  // namespace torch_tileops::cpu
