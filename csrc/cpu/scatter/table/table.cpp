#include "cpu/scatter/table/table.h"

#include <atomic>

#include "cpu/scatter/table/run_reader.h"
#include "cpu/scatter/table/update.h"
#include "cpu/scatter/table/writer.h"

namespace torch_tileops::cpu {
namespace {

// Reduces jobs into tables. One per thread.
template <class Reducer>
class TableWorker {
 public:
  using Cell = typename Reducer::Cell;
  using Wide = typename Reducer::Wide;
  using Total = typename Wide::Cell;

  TableWorker(const Scatter& call, const TableShape& shape, Reducer reducer)
      : call_(call), shape_(shape), reducer_(reducer), reader_(call, shape) {}

  bool met_bad_index() const { return reader_.met_bad_index(); }

  void reduce(const Job& job, Range steps, Total* table) {
    std::fill_n(table, shape_.cells(), Wide::identity());
    staged_offset_ = -1;
    reader_.for_each_run(job, steps,
                         [this, table](const ReadRun& run) { add(run, table + run.first_cell); });
  }

 private:
  using Cells = ReducerOfCells<Reducer>;

  void add(const ReadRun& run, Total* table) {
    const ValueRows& rows = run.values;
    const bool are_cells = Reducer::kCellIsValue && holds<Cell>(call_.values);
    if constexpr (std::is_same_v<Reducer, Sum<std::int32_t>>) {
      if (call_.values.data == nullptr) return add_scalars(run, Ones{}, table);
    }
    const bool is_wide = shape_.width > kMaxNarrowWidth;
    const bool is_in_place = are_cells && (is_wide ? rows.row_stride == 1 : rows.is_dense());
    const Cell* cells = is_in_place ? call_.values.as<const Cell>() + rows.offset : staged(run);
    if (shape_.width == 1) return add_scalars(run, cells, table);
    const auto* local_bins = static_cast<const uint32_t*>(run.local_bins);
    if (is_wide) {
      return update_wide<Cells>(table, shape_.width, local_bins,
                                static_cast<uint32_t>(shape_.window_bins), cells,
                                is_in_place ? rows.stride : rows.width, rows.width, rows.count);
    }
    if (rows.width == 2) add_narrow<2>(run, local_bins, cells, table);
    if (rows.width == 3) add_narrow<3>(run, local_bins, cells, table);
    if (rows.width == 4) add_narrow<4>(run, local_bins, cells, table);
  }

  template <class Values>
  void add_scalars(const ReadRun& run, Values values, Total* table) const {
    with_bits_in<uint32_t>(run.index_width, [&](auto bits) {
      add_narrow<1>(run, static_cast<const decltype(bits)*>(run.local_bins), values, table);
    });
  }

  template <int kWidth, class Bin, class Values>
  void add_narrow(const ReadRun& run, const Bin* local_bins, Values values, Total* table) const {
    const int count = run.values.count;
    if (run.is_streaky)
      return update_by_streaks<Cells, kWidth>(table, shape_.copies, local_bins, values, count);
    if (shape_.copies == 1)
      return update_narrow<Cells, 1, kWidth>(table, local_bins, values, count, run);
    update_narrow<Cells, kCopies, kWidth>(table, local_bins, values, count, run);
  }

  // Values that are broadcast over the columns are encoded once per run.
  const Cell* staged(const ReadRun& run) {
    const ValueRows& rows = run.values;
    if constexpr (kLocates<Reducer>) {  // only of scalars
      uint32_t keys[kMaxRun];
      encode_values(call_.values, rows, reducer_.keys, keys);
      for (int i = 0; i < rows.count; ++i)
        cells_[i] = Reducer::locate(keys[i], static_cast<uint32_t>(run.first_step + i));
    } else if (rows.offset != staged_offset_ || rows.count != staged_count_) {
      encode_values(call_.values, rows, reducer_, cells_);
    }
    staged_offset_ = rows.offset;
    staged_count_ = rows.count;
    return cells_;
  }

  const Scatter& call_;
  const TableShape& shape_;
  Reducer reducer_;
  RunReader reader_;
  int64_t staged_offset_ = -1;
  int staged_count_ = 0;
  Cell cells_[kMaxPiece];
};

template <class Reducer>
bool scatter_with(Reducer reducer, const Scatter& call, const TableShape& shape, Context& context) {
  using Total = typename Reducer::Wide::Cell;
  const Layout& layout = call.layout;
  // With splits, each worker keeps a table for every job until all are merged.
  const bool is_split = shape.splits > 1;
  const int64_t worker_cells = shape.cells() * (is_split ? shape.jobs : 1) + kGapCells;
  auto* tables = context.allocate<Total>(worker_cells * shape.workers);

  const TableWriter writer(call, shape, reducer.wide());
  std::atomic<bool> met_bad_index = false;
  context.parallel(shape.workers, [&](int number) {
    TableWorker<Reducer> worker(call, shape, reducer);
    const Range jobs = is_split ? Range{0, shape.jobs} : share(shape.jobs, shape.workers, number);
    const Range steps = share(layout.length(), shape.splits, is_split ? number : 0);
    for (int64_t j = jobs.begin; j < jobs.end; ++j) {
      const Job job = shape.job(layout, j);
      Total* table = tables + number * worker_cells + (is_split ? j * shape.cells() : 0);
      worker.reduce(job, steps, table);
      if (!is_split) writer.finish(job, {0, job.bins.size()}, table, 1, 0);
    }
    if (worker.met_bad_index()) met_bad_index = true;
  });
  if (!is_split) return met_bad_index;

  const int mergers = workers_for(worker_cells * shape.splits, context);
  context.parallel(mergers, [&](int number) {
    for (int64_t j = 0; j < shape.jobs; ++j) {
      writer.finish(shape.job(layout, j), share(shape.window_bins, mergers, number),
                    tables + j * shape.cells(), shape.splits, worker_cells);
    }
  });
  return met_bad_index;
}

}  // namespace

Outcome reduce_in_tables(const Scatter& call, Context& context) {
  const TableShape shape(call.layout, context);
  const auto reduce = [&](auto reducer) { return scatter_with(reducer, call, shape, context); };
  return {shape.name(call.layout),
          call.second != nullptr ? with_located_extreme(call, reduce) : with_reducer(call, reduce)};
}

}  // namespace torch_tileops::cpu
