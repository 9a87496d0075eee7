// Where the rows of a task lie. It knows no collector, so all of them share its rarer paths.
#pragma once

#include "cpu/messages/pieces.h"
#include "cpu/primitives/simd.h"

namespace torch_tileops::cpu {

// Rows that are added in one pass, which loads and stores the states once for all of them.
inline constexpr int kRowsAtOnce = 4;

template <class Value>
struct FoundRow {
  int64_t offset;  // in the values
  int64_t step;
  Value factor;
};

TILEOPS_SHARED inline Task task_of_chunk(const Scatter& call, Range rows) {
  return Task::of_chunk(call.layout, call.groups, rows);
}

// Where the sparse group of a later ordinal lies in the target. The hardware cannot foresee that.
TILEOPS_SHARED inline int64_t target_ahead(const Scatter& call, int64_t ordinal) {
  constexpr int kAhead = 8;
  const Layout& layout = call.layout;
  const int64_t key = call.groups.keys[std::min(ordinal + kAhead, row_count(layout) - 1)];
  const auto [outer, bin] = layout.bins.divide(std::min(key, group_count(layout) - 1));
  return layout.column_offset(kTarget, {outer, 0, 0}) + layout.target_offset(bin);
}

template <class Value>
class RowFinder {
 public:
  RowFinder(const Scatter& call, const ListedMessage<Value>* messages)
      : call_(call),
        layout_(call.layout),
        messages_(messages),
        stride_(layout_.step_axis().stride[kValues]),
        has_one_stride_(layout_.walk.rank() == 1),
        weighing_(weighing_of(call)),
        prefetches_(messages != nullptr ||
                    call.layout.entries() * width_of(call.values.type) > kCachedBytes) {}

  bool met_damage() const { return met_damage_; }
  Weighing weighing() const { return weighing_; }
  int64_t target_offset() const { return target_offset_; }

  // Turns to one piece of the rows of a group, which is [outer, bin].
  void begin(Divisor::Result group, const RowPiece& piece) {
    piece_ = piece;
    column_ = {group.quotient, 0, piece.first_column};
    origin_ = layout_.column_offset(kValues, column_);
    target_offset_ =
        layout_.column_offset(kTarget, column_) + layout_.target_offset(group.remainder);
  }

  // Calls visit(FoundRow) for each row that counts.
  template <class Visit>
  void for_each_row(const Loose<int64_t>& loose, Visit visit) {
    const int64_t last = row_count(layout_) - 1;
    // A row in several pieces comes again soon, and the next groups' rows do not.
    const bool looks_beyond = piece_.width == layout_.inner.size.value();
    for (int i = 0; i < loose.count; ++i) {
      const int64_t ordinal = loose[i];
      if (prefetches_) {
        const int64_t ahead =
            row_offset(looks_beyond ? std::min(ordinal + kRowsAhead, last)
                                    : loose[std::min(i + kRowsAtOnce, loose.count - 1)]);
        if (ahead != kNoBin) prefetch_row(call_.values, origin_ + ahead, piece_.width);
      }
      const int64_t step = step_at(ordinal);
      if (!in_bounds(step, layout_.length())) met_damage_ = true;
      const int64_t offset = row_offset(ordinal);
      if (offset != kNoBin)
        visit(FoundRow<Value>{origin_ + offset, step, factor_at(ordinal, step)});
    }
  }

  // The row as dense values, in `scratch` if they must be converted or weighed one by one.
  const Value* read(FoundRow<Value> row, Value* scratch) const {
    const Value* elements =
        read_row(call_.values, row.offset, piece_.stride[kValues], piece_.width, scratch);
    if constexpr (std::is_floating_point_v<Value>) {
      if (weighing_ == Weighing::kByElement) return weigh(row, elements, scratch);
    }
    return elements;
  }

 private:
  static constexpr int kRowsAhead = 8;
  // Fewer values are likely to be in a cache already.
  static constexpr int64_t kCachedBytes = int64_t{1} << 18;

  int64_t step_at(int64_t ordinal) const {
    return call_.groups.order[ordinal] - column_.outer * layout_.length();
  }

  // From step 0's row to that at `ordinal`, or kNoBin.
  int64_t row_offset(int64_t ordinal) const {
    if (messages_ != nullptr) return messages_[ordinal].offset;
    const int64_t step = step_at(ordinal);
    if (!in_bounds(step, layout_.length())) return kNoBin;
    return has_one_stride_ ? step * stride_ : offset_over_axes(step);
  }
  TILEOPS_SHARED int64_t offset_over_axes(int64_t step) const {
    return layout_.offset(kValues, layout_.walk, step);
  }

  Value factor_at(int64_t ordinal, int64_t step) const {
    if (messages_ == nullptr) return 1;
    return weighing_ == Weighing::kByPiece ? weight_of_piece(step) : messages_[ordinal].factor;
  }
  TILEOPS_SHARED Value weight_of_piece(int64_t step) const {
    return call_.messages.weight.template load<Value>(layout_.column_offset(kWeight, column_) +
                                                      step * layout_.step_axis().stride[kWeight]);
  }

  TILEOPS_SHARED const Value* weigh(FoundRow<Value> row, const Value* elements,
                                    Value* weighed) const {
    const Messages& messages = call_.messages;
    const int64_t in_weight = layout_.offset(kWeight, {column_.outer, row.step, column_.inner});
    const int64_t stride = piece_.stride[kWeight];
    Value weight = 1;
    for (int i = 0; i < piece_.width; ++i) {
      if (messages.weight.data != nullptr && (i == 0 || stride != 0))
        weight = messages.weight.load<Value>(in_weight + i * stride);
      const bool is_out =
          messages.gate.exists() &&
          !is_admitted<Value>(messages.gate, piece_, {row.offset, target_offset_, in_weight}, i);
      weighed[i] = is_out ? 0 : elements[i] * weight;
    }
    return weighed;
  }

  const Scatter& call_;
  const Layout& layout_;
  const ListedMessage<Value>* messages_;
  int64_t stride_;
  bool has_one_stride_;
  Weighing weighing_;
  bool prefetches_;
  bool met_damage_ = false;
  RowPiece piece_ = {};
  Point column_ = {};
  int64_t origin_ = 0, target_offset_ = 0;
};

}  // namespace torch_tileops::cpu
