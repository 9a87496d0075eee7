// One thread of a grouped reduction. It reduces a task's rows, a piece at a time, in the L1 cache.
#pragma once

#include "cpu/scatter/grouped/exact_totals.h"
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
        ladder_(ladder),
        chunks_(chunks),
        finder_(call, messages),
        totals_(call, collector) {}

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
      totals_.begin(piece.width, /*has_rows=*/task.rows.size() > 0);
      Range range = task.rows;
      add_rows(ladder_.climb(range, 0, level - 1));
      if (range.size() > 0) add_chunks(range, level);
      is_last
          ? totals_.write_target(finder_.target_offset(), piece.stride[kTarget], count_, scratch_)
          : write_chunk(ladder_.start(level) + number);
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
      totals_.add(
          tileops::Tile<Row<Value>, 1>{{{finder_.read(row, scratch_), row.factor, row.step}}});
    });
  }

  template <class Element>
  void add_in_place(const Loose<int64_t>& loose) {
    tileops::Tile<Row<Element>, kRowsAtOnce> rows;
    int waiting = 0;
    const bool streams = finder_.streams(loose);
    finder_.for_each_row(loose, [&](FoundRow<Value> row) {
      ++count_;
      rows[waiting] = {call_.values.as<const Element>() + row.offset, row.factor, row.step};
      if (streams) return totals_.add(tileops::Tile<Row<Element>, 1>{rows[0]});
      if (++waiting < kRowsAtOnce) return;
      totals_.add(rows);
      waiting = 0;
    });
#pragma GCC unroll 1
    for (int i = 0; i < waiting; ++i) totals_.add(tileops::Tile<Row<Element>, 1>{rows[i]});
  }

  // `range` is of the chunks of level 1.
  TILEOPS_SHARED void add_chunks(Range range, int level) {
    for (int rung = 1; range.size() > 0; ++rung) {
      const int64_t start = ladder_.start(rung);
      const Loose<int64_t> loose = ladder_.climb(range, rung, level - 1);
      totals_.add_chunks(loose.count, [&](int i) { return states_of(start + loose[i]); });
      for (int i = 0; i < loose.count; ++i) count_ += chunks_.counts[start + loose[i]];
    }
  }

  void write_chunk(int64_t chunk) {
    totals_.write_chunk(states_of(chunk));
    chunks_.counts[chunk] = count_;
  }

  const Scatter& call_;
  const Layout& layout_;
  const Ladder& ladder_;
  Chunks<State> chunks_;
  RowFinder<Value> finder_;
  Totals<Collector> totals_;
  RowPiece piece_ = {};
  int64_t count_ = 0;
  bool met_damage_ = false;
  alignas(64) Value scratch_[kMaxPiece];
};

}  // namespace torch_tileops::cpu
