#include "cpu/scatter/limbs/limbs.h"

#include <atomic>

#include "core/exact/sums.h"
#include "cpu/primitives/decode.h"
#include "cpu/primitives/default_arithmetic.h"

namespace torch_tileops::cpu {
namespace {

// How many threads' limbs the workspace holds, beside a count per cell.
int64_t most_limb_tables(const Scatter& call) {
  const int64_t per_cell = kExactWorkspace / call.layout.cells() - int64_t{sizeof(int64_t)};
  return per_cell / limb_bytes_of_cell(has_float64_terms(call));
}

template <class Value>
class LimbTable {
 public:
  using Format = FixedPoint<Value>;

  // Its limbs are [limb, cell], so that the few in use lie close together.
  LimbTable(const Scatter& call, int64_t* limbs)
      : call_(call), layout_(call.layout), limbs_(limbs), cells_(layout_.cells()) {}

  Limbs<Value> of_cell(int64_t cell) const { return Limbs<Value>(limbs_ + cell, cells_); }

  // `rows` are numbered [outer, step]. Returns whether there was a bad index.
  bool fill(Range rows) const {
    std::fill_n(limbs_, cells_ * Format::kLimbs, 0);
    const auto bins = static_cast<uint32_t>(layout_.bins.value());
    const int64_t width = Columns(layout_).width;
    bool met_bad_index = false;
    uint32_t local_bins[kMaxRun];
    for_each_plane(layout_, rows, [&](int64_t outer, Range steps) {
      for_each_run(layout_, steps, kMaxRun, [&](int64_t step, int count) {
        for (int64_t column = 0; column < layout_.inner.size.value(); ++column) {
          const Run run = {{outer, step, column}, count};
          if (column % width == 0)
            met_bad_index |= decode_local_bins(layout_, run, {0, bins}, bins, local_bins);
          add(run, local_bins);
        }
      });
    });
    return met_bad_index;
  }

 private:
  void add(Run run, const uint32_t* bins) const {
    Value values[kMaxRun];
    convert_values(
        call_.values,
        {layout_.offset(kValues, run.first), run.count, layout_.step_axis().stride[kValues], 1, 1},
        values);
    const int64_t size = layout_.bins.value(), stride = layout_.inner.size.value(), cells = cells_;
    int64_t* column = limbs_ + layout_.cell_of(run.first, 0);
    for (int i = 0; i < run.count; ++i) {
      if (bins[i] == size) continue;
      const Limbs<Value> limbs(column + bins[i] * stride, cells);
      for (const Term term : terms_of(values[i]).elements)
        limbs.add(Format::addend_of(values[i], term));
    }
  }

  const Scatter& call_;
  const Layout& layout_;
  int64_t* limbs_;
  int64_t cells_;
};

template <class Value>
bool sum_in_limbs(const Scatter& call, Context& context) {
  const Layout& layout = call.layout;
  const int64_t cells = layout.cells(), size = cells * FixedPoint<Value>::kLimbs;
  const auto tables =
      static_cast<int>(std::min<int64_t>({workers_for(layout.entries(), context),
                                          most_limb_tables(call), layout.entries() / size + 1}));
  auto* limbs = context.allocate<int64_t>(tables * (size + kGapCells));
  const auto table = [&](int number) {
    return LimbTable<Value>(call, limbs + number * (size + kGapCells));
  };
  std::atomic<bool> met_bad_index = false;
  context.parallel(tables, [&](int number) {
    const DefaultArithmetic arithmetic;
    if (table(number).fill(share(row_count(layout), tables, number))) met_bad_index = true;
  });
  const int workers = workers_for(size, context);
  context.parallel(workers, [&](int number) {
    const DefaultArithmetic arithmetic;
    const Range own = share(cells, workers, number);
    for (int64_t cell = own.begin; cell < own.end; ++cell) {
      const Limbs<Value> total = table(0).of_cell(cell);
      for (int other = 1; other < tables; ++other) total.add(table(other).of_cell(cell));
      finish_limbs(call, cell, total);
    }
  });
  return met_bad_index;
}

}  // namespace

bool fits_limbs(const Scatter& call) { return !call.needs_groups() && most_limb_tables(call) > 0; }

Outcome reduce_in_limbs(const Scatter& call, Context& context) {
  return {"cpu/limbs", with_term_type(call, [&](auto term) {
            return sum_in_limbs<decltype(term)>(call, context);
          })};
}

}  // namespace torch_tileops::cpu
