#include "cpu/messages/dots.h"

#include "core/accuracy.h"
#include "cpu/messages/pieces.h"
#include "cpu/primitives/simd.h"

namespace torch_tileops::cpu {
namespace {

// In several sums side by side, which a compiler may vectorise.
template <class Value>
double dot(const Value* a, const Value* b, int width) {
  constexpr int kPartials = kMaxPiece / kMaxFloatAdditions;
  Value sums[kPartials] = {};
  int i = 0;
  for (; i + kPartials <= width; i += kPartials) {
    for (int partial = 0; partial < kPartials; ++partial)
      sums[partial] += a[i + partial] * b[i + partial];
  }
  Value sum = 0;
  for (; i < width; ++i) sum += a[i] * b[i];
  for (const Value partial : sums) sum += partial;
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
    if (!gate.exists())
      return vectorized_along(piece.width, [=] { return dot(x, y, piece.width); });
    double sum = 0;
    for (int i = 0; i < piece.width; ++i)
      sum += is_admitted<Value>(gate, piece, at, i) ? x[i] * y[i] : 0;
    return sum;
  };

  for (int64_t step = steps.begin; step < steps.end; ++step) {
    const int64_t bin = layout.bin_at({0, step, 0});
    const int64_t source = call.messages.source_offset(step);
    for (int64_t outer = 0; outer < layout.outer.size.value(); ++outer) {
      const int64_t in_weight = layout.offset(kWeight, {outer, step, 0});
      double sum = 0;
      for_each_piece(layout, [&](const RowPiece& piece) {
        if (bin == kNoBin || source == kNoBin) return;
        const Point point = {outer, 0, piece.first_column};
        sum += dot_piece(
            piece, {layout.column_offset(kValues, point) + source,
                    layout.column_offset(kTarget, point) + layout.target_offset(bin), in_weight});
      });
      call.result.store(in_weight, sum);
    }
  }
}

}  // namespace

void dots(const Dots& call, Context& context) {
  const int workers = workers_for(call.layout.entries(), context);
  context.parallel(workers, [&](int number) {
    const Range steps = share(call.layout.length(), workers, number);
    call.needs_64_bits() ? dot_steps<double>(call, steps) : dot_steps<float>(call, steps);
  });
}

}  // namespace torch_tileops::cpu
