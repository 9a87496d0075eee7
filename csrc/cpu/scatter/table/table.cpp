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
    const Block& block = run.values;
    const bool are_cells = Reducer::kCellIsValue && holds<Cell>(call_.values);
    if constexpr (std::is_same_v<Reducer, Sum<std::int32_t>>) {
      if (call_.values.data == nullptr) return add_scalars(run, Ones{}, table);
    }
    const bool is_wide = shape_.width > kMaxNarrowWidth;
    const bool is_in_place = are_cells && (is_wide ? block.row_stride == 1 : block.is_dense());
    const Cell* cells = is_in_place ? call_.values.as<const Cell>() + block.offset : staged(block);
    if (shape_.width == 1) return add_scalars(run, cells, table);
    const auto* rows = static_cast<const uint32_t*>(run.rows);
    if (is_wide) {
      return update_wide<Cells>(table, shape_.width, rows, static_cast<uint32_t>(shape_.rows),
                                cells, is_in_place ? block.stride : block.width, block.width,
                                block.count);
    }
    if (block.width == 2) add_narrow<2>(run, rows, cells, table);
    if (block.width == 3) add_narrow<3>(run, rows, cells, table);
    if (block.width == 4) add_narrow<4>(run, rows, cells, table);
  }

  template <class Values>
  void add_scalars(const ReadRun& run, Values values, Total* table) const {
    with_bits_in<uint32_t>(run.index_width, [&](auto bits) {
      add_narrow<1>(run, static_cast<const decltype(bits)*>(run.rows), values, table);
    });
  }

  template <int kWidth, class Row, class Values>
  void add_narrow(const ReadRun& run, const Row* rows, Values values, Total* table) const {
    const int count = run.values.count;
    if (run.is_streaky)
      return update_by_streaks<Cells, kWidth>(table, shape_.copies, rows, values, count);
    if (shape_.copies == 1)
      return update_narrow<Cells, 1, kWidth>(table, rows, values, count, run.next);
    update_narrow<Cells, kCopies, kWidth>(table, rows, values, count, run.next);
  }

  // Values that are broadcast over the columns are encoded once per run.
  const Cell* staged(const Block& block) {
    if (block.offset != staged_offset_ || block.count != staged_count_)
      encode_values(call_.values, block, reducer_, cells_);
    staged_offset_ = block.offset;
    staged_count_ = block.count;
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
      writer.finish(shape.job(layout, j), share(shape.rows, mergers, number),
                    tables + j * shape.cells(), shape.splits, worker_cells);
    }
  });
  return met_bad_index;
}

}  // namespace

Outcome reduce_in_tables(const Scatter& call, Context& context) {
  const TableShape shape(call.layout, context);
  return {shape.name(call.layout), with_reducer(call, [&](auto reducer) {
            return scatter_with(reducer, call, shape, context);
          })};
}

}  // namespace torch_tileops::cpu
