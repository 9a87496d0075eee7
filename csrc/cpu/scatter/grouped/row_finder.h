// Where the rows of a task lie. It knows no collector, so all of them share its rarer paths.
#pragma once

#include "cpu/messages/pieces.h"
#include "cpu/primitives/simd.h"

namespace torch_tileops::cpu {

// Rows that are added in one pass, which loads and stores the states once for all of them.
inline constexpr int kRowsAtOnce = 4;

template <class Value>
struct GroupedMessages {
  const ListedMessage<Value>* list = nullptr;
  double* dots = nullptr;  // The sums of a WeightGradient, unless each column has a weight.
};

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
  RowFinder(const Scatter& call, const GroupedMessages<Value>& messages)
      : call_(call),
        layout_(call.layout),
        messages_(messages.list),
        dots_(messages.dots),
        stride_(layout_.step_axis().stride[kValues]),
        has_one_stride_(layout_.walk.rank() == 1),
        weighing_(weighing_of(call)),
        prefetches_(messages.list != nullptr ||
                    call.layout.entries() * width_of(call.values.type) > kCachedBytes),
        may_stream_(messages.list == nullptr && suits_streaming(call)) {}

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
    own_ = nullptr;
  }

  // Whether these rows come from memory one after the other, as under a sorted index. The
  // hardware's prefetcher is then fastest if it sees one row at a time, and gets no hints.
  bool streams(const Loose<int64_t>& loose) const {
    if (!may_stream_ || loose.count == 0) return false;
    const int64_t later = std::min(loose[0] + kRowsAhead, row_count(layout_) - 1);
    return row_offset(later) - row_offset(loose[0]) == kRowsAhead * stride_;
  }

  // Calls visit(FoundRow) for each row that counts.
  template <class Visit>
  void for_each_row(const Loose<int64_t>& loose, Visit visit) {
    const int64_t last = row_count(layout_) - 1;
    // A row in several pieces comes again soon, and the next groups' rows do not.
    const bool looks_beyond = piece_.width == layout_.inner.size.value();
    const bool prefetches = prefetches_ && !streams(loose);
    for (int i = 0; i < loose.count; ++i) {
      const int64_t ordinal = loose[i];
      if (prefetches) {
        if (!looks_beyond && piece_.first_column == 0)
          prefetch_whole(std::min(ordinal + kRowsAhead, last));
        const int64_t later = looks_beyond ? std::min(ordinal + kRowsAhead, last)
                                           : loose[std::min(i + kRowsAtOnce, loose.count - 1)];
        const int64_t ahead = row_offset(later);
        if (ahead != kNoBin) prefetch_row(call_.values, origin_ + ahead, piece_.width);
        if (weighing_ == Weighing::kByElement && ahead != kNoBin) prefetch_beside(ahead, later);
      }
      const int64_t step = step_at(ordinal);
      if (!in_bounds(step, layout_.length())) met_damage_ = true;
      const int64_t offset = row_offset(ordinal);
      if (offset == kNoBin) continue;
      const FoundRow<Value> row = {origin_ + offset, step, factor_at(ordinal, step)};
      if constexpr (std::is_floating_point_v<Value>) {
        if (call_.weight_gradient.is_wanted()) take_dot(row);
      }
      visit(row);
    }
  }

  // The row as dense values, in `scratch` if they must be converted or weighed one by one.
  const Value* read(FoundRow<Value> row, Value* scratch) {
    if constexpr (std::is_floating_point_v<Value>) {
      if (weighing_ == Weighing::kByElement) return weigh(row, scratch);
    }
    return read_row(call_.values, row.offset, piece_.stride[kValues], piece_.width, scratch);
  }

 private:
  static constexpr int kRowsAhead = 8;
  // Values below the first size are likely to be in a core's cache, and above the second in none.
  static constexpr int64_t kCachedBytes = int64_t{1} << 18, kUncachedBytes = int64_t{1} << 25;

  // Narrower rows gain from hints, and the hardware follows rows in separate pages side by side.
  static bool suits_streaming(const Scatter& call) {
    constexpr int64_t kPageBytes = 4096;
    const Layout& layout = call.layout;
    const int64_t width = layout.inner.size.value(), bytes = width_of(call.values.type);
    return layout.step_axis().stride[kValues] == width && width * bytes >= kPrefetchedRowBytes &&
           width * bytes < kPageBytes && layout.entries() * bytes > kUncachedBytes;
  }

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

  // A row whose pieces come in turn, such as heads, and its weights.
  TILEOPS_SHARED void prefetch_whole(int64_t ordinal) const {
    const int64_t offset = row_offset(ordinal);
    if (offset == kNoBin || weighing_ == Weighing::kByRow) return;
    prefetch_row(call_.values, origin_ + offset, layout_.inner.size.value());
    if (call_.messages.weight.data != nullptr)
      prefetch_row(call_.messages.weight, offsets_of({offset, step_at(ordinal)}).weight, 1);
  }

  // The rows of the gate and the weights that go with a message.
  void prefetch_beside(int64_t offset, int64_t ordinal) const {
    const Messages& messages = call_.messages;
    if (messages.gate.exists() && messages.gate.constant.data == nullptr)
      prefetch_row(messages.gate.values, origin_ + offset, piece_.width);
    if (piece_.stride[kWeight] != 1 || messages.weight.data == nullptr) return;
    const int64_t in_weight = offsets_of({offset, step_at(ordinal)}).weight;
    prefetch_row(messages.weight, in_weight, piece_.width);
    if (call_.weight_gradient.is_wanted())
      prefetch_row(call_.weight_gradient.result, in_weight, piece_.width);
  }

  PieceOffsets offsets_of(FoundRow<Value> row) const {
    return {row.offset, target_offset_,
            layout_.offset(kWeight, {column_.outer, row.step, column_.inner})};
  }

  const Value* read_message(FoundRow<Value> row, Value* scratch) const {
    return products_.values(call_.values, call_.messages.gate, piece_, row.offset, scratch);
  }

  TILEOPS_SHARED const Value* weigh(FoundRow<Value> row, Value* weighed) {
    const PieceOffsets at = offsets_of(row);
    return products_.multiply(call_.messages.gate, piece_, at, read_message(row, weighed),
                              products_.weights(call_.messages.weight, piece_, at, factors_),
                              weighed);
  }

  // One task has all pieces of a row, so no other thread adds to its dot products.
  TILEOPS_SHARED void take_dot(FoundRow<Value> row) {
    const WeightGradient& gradient = call_.weight_gradient;
    const Gate& gate = call_.messages.gate;
    if (own_ == nullptr)
      own_ = read_row(gradient.rows, target_offset_, piece_.stride[kTarget], piece_.width,
                      own_scratch_);
    const PieceOffsets at = offsets_of(row);
    const Value* message = read_message(row, factors_);
    if (dots_ != nullptr) {
      dots_[at.weight] += products_.dot(gate, piece_, at, message, own_);
    } else {
      write_row(products_.multiply(gate, piece_, at, message, own_, factors_), gradient.result,
                at.weight, 1, piece_.width);
    }
  }

  const Scatter& call_;
  const Layout& layout_;
  const ListedMessage<Value>* messages_;
  double* dots_;
  int64_t stride_;
  bool has_one_stride_;
  Weighing weighing_;
  bool prefetches_, may_stream_;
  bool met_damage_ = false;
  RowPiece piece_ = {};
  Point column_ = {};
  int64_t origin_ = 0, target_offset_ = 0;
  const Value* own_ = nullptr;  // The piece of the WeightGradient's row, once it is read.
  PieceProducts<Value> products_;
  alignas(64) Value own_scratch_[kMaxPiece], factors_[kMaxPiece];
};

}  // namespace torch_tileops::cpu
