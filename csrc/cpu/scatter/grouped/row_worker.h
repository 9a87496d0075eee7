// One thread of a grouped reduction. It reduces a task's rows, a piece at a time, in the L1 cache.
#pragma once

#include "core/collectors.h"
#include "cpu/scatter/grouped/row_finder.h"

namespace torch_tileops::cpu {

template <class Collector>
class RowWorker {
 public:
  using Value = typename Collector::Value;
  using State = typename Collector::State;

  RowWorker(const Scatter& call, const Collector& collector, const Ladder& ladder,
            const Chunks<State>& chunks, const GroupedMessages<Value>& messages)
      : call_(call),
        layout_(call.layout),
        collector_(collector),
        ladder_(ladder),
        chunks_(chunks),
        finder_(call, messages) {}

  bool met_damage() const { return met_damage_ || finder_.met_damage(); }

  // A chunk of `level`, or above the ladder's top a group.
  void run(int level, int64_t number) {
    const bool is_last = level > ladder_.levels();
    if (is_last && call_.groups.are_sparse())
      prefetch_row(call_.target, target_ahead(call_, number), layout_.inner.size.value());
    const Task task = is_last ? Task::of_range(layout_, call_.groups, number)
                              : task_of_chunk(call_, ladder_.rows_of(level, number));
    met_damage_ |= task.is_damaged;
    const bool stays_as_it_is = is_last && task.rows.size() == 0 &&
                                call_.initial != Initial::kNothing && call_.second == nullptr;
    if (task.group == kNoBin || stays_as_it_is) return;
    const Divisor::Result group = layout_.bins.divide(task.group);
    const auto reduce_piece = [&](const RowPiece& piece) {
      piece_ = piece;
      finder_.begin(group, piece);
      count_ = 0;
      // The last piece's states are still clean if it had no rows.
      if (piece.width > clean_states_) std::fill_n(states_, piece.width, Collector::identity());
      clean_states_ = task.rows.size() == 0 ? piece.width : 0;
      Range range = task.rows;
      add_rows(ladder_.climb(range, 0, level - 1));
      if (range.size() > 0) add_chunks(range, level);
      is_last ? write_target() : write_chunk(ladder_.start(level) + number);
    };
    // A sparse matrix times a vector is worth a copy of the code for rows of one element.
    if constexpr (std::is_same_v<Collector, Plain<Sum<Value>>> && std::is_floating_point_v<Value>) {
      if (layout_.inner.rank() == 0) return reduce_piece(kScalarPiece);
    }
    for_each_piece(layout_, reduce_piece);
  }

 private:
  template <class Element>
  struct Row {
    const Element* elements;
    Value factor;
    int64_t step;
  };

  State* states_of(int64_t chunk) const {
    return chunks_.states + chunk * layout_.inner.size.value() + piece_.first_column;
  }

  // The commonest types are read in place, several rows at once. The others are converted first.
  void add_rows(const Loose<int64_t>& loose) {
    const bool is_dense = finder_.weighing() != Weighing::kByElement &&
                          (piece_.stride[kValues] == 1 || piece_.width == 1);
    if (is_dense) {
      if (holds<Value>(call_.values)) return add_in_place<Value>(loose);
      if constexpr (std::is_same_v<Value, float>) {
        if (call_.values.type == DType::kBFloat16) return add_in_place<BFloat16>(loose);
      } else if constexpr (std::is_same_v<Collector, Plain<Sum<double>>>) {
        if (call_.values.type == DType::kFloat32) return add_in_place<float>(loose);
      }
    }
    finder_.for_each_row(loose, [&](FoundRow<Value> row) {
      ++count_;
      add(tileops::Tile<Row<Value>, 1>{{{finder_.read(row, scratch_), row.factor, row.step}}});
    });
  }

  template <class Element>
  void add_in_place(const Loose<int64_t>& loose) {
    tileops::Tile<Row<Element>, kRowsAtOnce> rows;
    int waiting = 0;
    finder_.for_each_row(loose, [&](FoundRow<Value> row) {
      ++count_;
      rows[waiting++] = {call_.values.as<const Element>() + row.offset, row.factor, row.step};
      if (waiting < kRowsAtOnce) return;
      add(rows);
      waiting = 0;
    });
#pragma GCC unroll 1
    for (int i = 0; i < waiting; ++i) add(tileops::Tile<Row<Element>, 1>{rows[i]});
  }

  template <class Rows>
  void add(const Rows rows) {
    const Collector collector = collector_;
    const int width = piece_.width;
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

  // `range` is of the chunks of level 1.
  TILEOPS_SHARED void add_chunks(Range range, int level) {
    Merged<Collector> merged[kMaxPiece];
    const int width = piece_.width;
    for (int rung = 1; range.size() > 0; ++rung) {
      const int64_t start = ladder_.start(rung);
      const Loose<int64_t> loose = ladder_.climb(range, rung, level - 1);
      for (int k = 0; k < width; ++k) merged[k].state = states_[k];
      for (int i = 0; i < loose.count; ++i) {
        const State* more = states_of(start + loose[i]);
        for (int k = 0; k < width; ++k) merged[k].add(more[k]);
        count_ += chunks_.counts[start + loose[i]];
      }
      for (int k = 0; k < width; ++k) states_[k] = static_cast<State>(merged[k].state);
    }
  }

  void write_chunk(int64_t chunk) {
    std::copy_n(states_, piece_.width, states_of(chunk));
    chunks_.counts[chunk] = count_;
  }

  void write_target() {
    const int width = piece_.width;
    const int64_t offset = finder_.target_offset(), stride = piece_.stride[kTarget];
    if constexpr (!std::is_void_v<typename Collector::Second>) {
      auto* second = static_cast<typename Collector::Second*>(call_.second);
      for (int i = 0; second != nullptr && i < width; ++i) {
        second[offset + i * stride] = collector_.second(states_[i]);
      }
    }
    if (count_ == 0 && call_.initial != Initial::kNothing) return;
    const bool is_dense = stride == 1 || width == 1;
    const bool is_in_place = holds<Value>(call_.target) && is_dense;
    const bool is_zero =
        count_ == 0 && std::is_void_v<typename Collector::Second> && !multiplies(call_.reduce);
    if (is_zero && is_dense && !is_in_place) {  // Zeros need no conversion.
      const int64_t bytes = width_of(call_.target.type);
      std::fill_n(call_.target.as<char>() + offset * bytes, width * bytes, 0);
      return;
    }
    Value* values = is_in_place ? call_.target.as<Value>() + offset : scratch_;
    if (call_.initial == Initial::kOperand && !is_in_place) {
      convert_row(call_.target, offset, stride, width, scratch_);
    }
    finish(values);
    if (!is_in_place) write_row(scratch_, call_.target, offset, stride, width);
  }

  // Each loop gets constants for what it can know. Left to itself, the compiler would make a copy
  // for every ending, even those that never come with this collector.
  void finish(Value* values) const {
    const auto finish_as = [=, width = piece_.width, collector = collector_, count = count_](
                               Reduce reduce, Initial initial) {
      Ending ending(call_);
      ending.reduce = reduce;
      ending.initial = initial;
      TILEOPS_INDEPENDENT
      for (int i = 0; i < width; ++i)
        values[i] = collector.result(ending, states_[i],
                                     initial == Initial::kOperand ? values[i] : 0, count);
    };
    if (!std::is_void_v<typename Collector::Second> || count_ == 0)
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
  const Layout& layout_;
  Collector collector_;
  const Ladder& ladder_;
  Chunks<State> chunks_;
  RowFinder<Value> finder_;
  RowPiece piece_ = {};
  int64_t count_ = 0;
  int clean_states_ = 0;
  bool met_damage_ = false;
  alignas(64) State states_[kMaxPiece];
  alignas(64) Value scratch_[kMaxPiece];
};

}  // namespace torch_tileops::cpu
