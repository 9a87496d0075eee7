// The kernels that turn each entry's row, and its bin's, into a result of its own.
#include "core/accuracy.h"
#include "core/collectors.h"
#include "cpu/kernels.h"
#include "cpu/messages/pieces.h"
#include "cpu/primitives/decode.h"

namespace torch_tileops::cpu {
namespace {

// `layout` is by rows.
template <class Value>
void normalize_rows(const Normalize& call, const Layout& layout, Range rows) {
  Value values[kMaxPiece], highest[kMaxPiece], totals[kMaxPiece], results[kMaxPiece];
  const Buffer all_totals = {const_cast<void*>(call.totals), call.highest.type};
  const auto normalize_piece = [&](Point point, const RowPiece& piece, int64_t bin_offset) {
    const int width = piece.width;
    if (bin_offset == kNoBin) {
      std::fill_n(results, width, call.is_log ? Exponentials<Value>::identity().highest : 0);
    } else {
      const int64_t at = layout.column_offset(kTarget, point) + bin_offset;
      const Value* x = read_row(call.values, layout.offset(kValues, point), piece.stride[kValues],
                                width, values);
      const Value* m = read_row(call.highest, at, piece.stride[kTarget], width, highest);
      const Value* s = read_row(all_totals, at, piece.stride[kTarget], width, totals);
      const auto map = [=, out = results](bool is_log) {
        TILEOPS_INDEPENDENT
        for (int i = 0; i < width; ++i) out[i] = normalized(x[i], m[i], s[i], is_log);
      };
      call.is_log ? map(true) : vectorized([=] { map(false); });
    }
    write_row(results, call.result, layout.offset(kResult, point), piece.stride[kResult], width);
  };

  int64_t offsets[kMaxRun];
  for_each_slice(layout, rows, [&](int64_t outer, Range steps) {
    for_each_run(layout, steps, kMaxRun, [&](int64_t step, int count) {
      decode_target_offsets(layout, {{outer, step, 0}, count}, offsets);
      for (int i = 0; i < count; ++i) {
        for_each_piece(layout, [&](const RowPiece& piece) {
          normalize_piece({outer, step + i, piece.first_column}, piece, offsets[i]);
        });
      }
    });
  });
}

// In several sums side by side, which a compiler may vectorise.
template <class Value>
double dot(const Value* a, const Value* b, int width) {
  constexpr int kLanes = kMaxPiece / kMaxFloatAdditions;
  Value sums[kLanes] = {};
  int i = 0;
  for (; i + kLanes <= width; i += kLanes) {
    for (int lane = 0; lane < kLanes; ++lane) sums[lane] += a[i + lane] * b[i + lane];
  }
  Value sum = 0;
  for (; i < width; ++i) sum += a[i] * b[i];
  for (const Value lane : sums) sum += lane;
  return sum;
}

template <class Value>
void dot_steps(const Dots& call, Range steps) {
  const Layout& layout = call.layout;
  const Gate& gate = call.messages.gate;
  Value values[kMaxPiece], targets[kMaxPiece];
  const auto dot_piece = [&](const RowPiece& piece, const PieceOffsets& at) {
    const Value* x = read_row(call.values, at.values, piece.stride[kValues], piece.width, values);
    const Value* y = read_row(call.target, at.target, piece.stride[kTarget], piece.width, targets);
    if (!gate.exists()) return vectorized([=] { return dot(x, y, piece.width); });
    double sum = 0;
    for (int i = 0; i < piece.width; ++i)
      sum += is_admitted<Value>(gate, piece, at, i) ? x[i] * y[i] : 0;
    return sum;
  };

  for (int64_t step = steps.begin; step < steps.end; ++step) {
    const int64_t bin = layout.bin_at({0, step, 0});
    const int64_t source = call.messages.source_offset(step);
    for (int64_t outer = 0; outer < layout.outer.size.value(); ++outer) {
      const int64_t place = layout.offset(kWeight, {outer, step, 0});
      double sum = 0;
      for_each_piece(layout, [&](const RowPiece& piece) {
        if (bin == kNoBin || source == kNoBin) return;
        const Point point = {outer, 0, piece.first_column};
        sum += dot_piece(piece,
                         {layout.column_offset(kValues, point) + source,
                          layout.column_offset(kTarget, point) + layout.target_offset(bin), place});
      });
      call.result.store(place, sum);
    }
  }
}

}  // namespace

void normalize(const Normalize& call, Context& context) {
  const Layout layout = by_rows(call.layout);
  const int workers = workers_for(layout.entries(), context);
  context.parallel(workers, [&](int number) {
    const Range rows = share(row_count(layout), workers, number);
    call.highest.type == DType::kFloat64 ? normalize_rows<double>(call, layout, rows)
                                         : normalize_rows<float>(call, layout, rows);
  });
}

void dots(const Dots& call, Context& context) {
  const int workers = workers_for(call.layout.entries(), context);
  context.parallel(workers, [&](int number) {
    const Range steps = share(call.layout.length(), workers, number);
    call.needs_64_bits() ? dot_steps<double>(call, steps) : dot_steps<float>(call, steps);
  });
}

}  // namespace torch_tileops::cpu
