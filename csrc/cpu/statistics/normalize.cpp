#include "cpu/statistics/normalize.h"

#include "core/collectors.h"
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
      call.is_log ? map(true) : vectorized_along(width, [=] { map(false); });
    }
    write_row(results, call.result, layout.offset(kResult, point), piece.stride[kResult], width);
  };

  int64_t offsets[kMaxRun];
  for_each_plane(layout, rows, [&](int64_t outer, Range steps) {
    for_each_run(layout, steps, kMaxRun, [&](int64_t step, int count) {
      decode_target_offsets(layout, {{outer, step, 0}, count}, offsets);
      for (int i = 0; i < count; ++i) {
        const auto visit = [&](const RowPiece& piece) {
          normalize_piece({outer, step + i, piece.first_column}, piece, offsets[i]);
        };
        layout.inner.rank() == 0 ? visit(kScalarPiece) : for_each_piece(layout, visit);
      }
    });
  });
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

}  // namespace torch_tileops::cpu
