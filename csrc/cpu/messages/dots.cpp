#include "cpu/messages/dots.h"

#include "cpu/messages/pieces.h"
#include "cpu/primitives/simd.h"

namespace torch_tileops::cpu {
namespace {

// The rows of so many entries are found at once, and then prefetched in turn.
constexpr int kEntriesAtOnce = 64, kEntriesAhead = 4;

template <class Value>
class DotWorker {
 public:
  // `layout` is by neighbours.
  DotWorker(const Dots& call, const Layout& layout)
      : call_(call), layout_(layout), goes_along_weights_(call.goes_along_weights()) {}

  void run(Range ordinals) {
    PieceOffsets rows[kEntriesAtOnce];
    for (int64_t first = ordinals.begin; first < ordinals.end; first += kEntriesAtOnce) {
      int count = 0;
      for (int64_t i = first; i < std::min(first + kEntriesAtOnce, ordinals.end); ++i) {
        const int64_t step = call_.step_at(i);
        if (in_bounds(step, layout_.length())) rows[count++] = rows_of(step);
      }
      for (int i = 0; i < count; ++i) {
        const PieceOffsets& ahead = rows[std::min(i + kEntriesAhead, count - 1)];
        if (ahead.values != kNoBin) {
          prefetch_row(call_.values, ahead.values, layout_.columns());
          prefetch_row(call_.target, ahead.target, layout_.columns());
        }
        goes_along_weights_ ? write_columns(rows[i]) : write_dots(rows[i]);
      }
    }
  }

 private:
  // `values` is kNoBin if the entry is left out.
  PieceOffsets rows_of(int64_t step) const {
    const int64_t bin = layout_.bin_at({0, step, 0});
    return {bin == kNoBin ? kNoBin : call_.messages.source_offset(step),
            bin == kNoBin ? 0 : layout_.target_offset(bin),
            step * layout_.step_axis().stride[kWeight]};
  }

  // Calls visit(offsets, the piece of the values, that of the target), unless they are left out.
  template <class Visit>
  void read(const PieceOffsets& rows, int64_t outer, const RowPiece& piece, Visit visit) {
    if (rows.values == kNoBin) return;
    const Point point = {outer, 0, piece.first_column};
    const PieceOffsets at = {rows.values + layout_.column_offset(kValues, point),
                             rows.target + layout_.column_offset(kTarget, point),
                             rows.weight + layout_.column_offset(kWeight, point)};
    visit(at, products_.values(call_.values, call_.messages.gate, piece, at.values, values_),
          read_row(call_.target, at.target, piece.stride[kTarget], piece.width, targets_));
  }

  void write_dots(const PieceOffsets& rows) {
    for (int64_t outer = 0; outer < layout_.outer.size.value(); ++outer) {
      double sum = 0;
      for_each_piece(layout_, [&](const RowPiece& piece) {
        read(rows, outer, piece, [&](const PieceOffsets& at, const Value* x, const Value* y) {
          sum += products_.dot(call_.messages.gate, piece, at, x, y);
          if (call_.sums.data != nullptr) write_message(piece, at, x);
        });
        if (call_.sums.data != nullptr && rows.values == kNoBin) {
          std::fill_n(targets_, piece.width, 0);
          write_row(targets_, call_.sums,
                    rows.target + layout_.column_offset(kTarget, {outer, 0, piece.first_column}),
                    piece.stride[kTarget], piece.width);
        }
      });
      call_.result.store(rows.weight + layout_.offset(kWeight, layout_.outer, outer), sum);
    }
  }

  void write_message(const RowPiece& piece, const PieceOffsets& at, const Value* row) {
    const Value* weights = products_.weights(call_.weight, piece, at, targets_);
    write_row(products_.multiply({}, piece, at, row, weights, values_), call_.sums, at.target,
              piece.stride[kTarget], piece.width);
  }

  void write_columns(const PieceOffsets& rows) {
    for_each_piece(layout_, [&](const RowPiece& piece) {
      std::fill_n(sums_, piece.width, 0);
      for (int64_t outer = 0; outer < layout_.outer.size.value(); ++outer) {
        read(rows, outer, piece, [&](const PieceOffsets& at, const Value* x, const Value* y) {
          const Value* terms = products_.multiply(call_.messages.gate, piece, at, x, y, values_);
          for (int i = 0; i < piece.width; ++i) sums_[i] += terms[i];
        });
      }
      write_row(sums_, call_.result,
                rows.weight + layout_.offset(kWeight, layout_.inner, piece.first_column),
                piece.stride[kWeight], piece.width);
    });
  }

  const Dots& call_;
  const Layout& layout_;
  bool goes_along_weights_;
  PieceProducts<Value> products_;
  alignas(64) Value values_[kMaxPiece], targets_[kMaxPiece];
  double sums_[kMaxPiece];
};

}  // namespace

void dots(const Dots& call, Context& context) {
  const int workers = workers_for(call.layout.entries(), context);
  const Layout layout = call.by_neighbours();
  context.parallel(workers, [&](int number) {
    const Range ordinals = share(layout.length(), workers, number);
    call.needs_64_bits() ? DotWorker<double>(call, layout).run(ordinals)
                         : DotWorker<float>(call, layout).run(ordinals);
  });
}

}  // namespace torch_tileops::cpu
