#include "cpu/scatter/table/table.h"

#include <atomic>

#include "cpu/primitives/decode.h"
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
      : call_(call), layout_(call.layout), shape_(shape), reducer_(reducer) {}

  bool met_bad_index() const { return met_bad_index_; }

  void reduce(const Job& job, Range steps, Total* table) {
    std::fill_n(table, shape_.cells(), Wide::identity());
    const int width = static_cast<int>(job.elements.size());
    const int64_t longest = std::min<int64_t>(kMaxRun, kStagedCells / width);
    for_each_run(layout_, steps, longest, [&](int64_t step, int count) {
      staged_offset_ = -1;
      next_ = look_ahead(shape_.point(job, step + count, 0));
      for (int64_t column = 0; column < job.columns.size(); ++column) {
        const Run run = {shape_.point(job, step, column), count};
        add_run(job, run, table + column * shape_.column_cells());
      }
    });
  }

 private:
  static constexpr int kStagedCells = kMaxPiece;

  // The first part of the index, and the values or else the last part.
  Lookahead look_ahead(Point next) const {
    Lookahead ahead = {};
    ahead.fetches_cells = shape_.cells() > kCachedTableCells;
    const auto follow = [&](int stream, int operand, const Buffer& buffer) {
      const int width = width_of(buffer.type);
      ahead.start[stream] = buffer.as<const char>() + layout_.offset(operand, next) * width;
      ahead.entry_bytes[stream] = layout_.step_axis().stride[operand] * width;
    };
    const int last = layout_.part_count - 1;
    follow(0, kIndex, layout_.parts[0].values);
    call_.values.data != nullptr ? follow(1, kValues, call_.values)
                                 : follow(1, kIndex + last, layout_.parts[last].values);
    return ahead;
  }

  void add_run(const Job& job, Run run, Total* table) {
    const int width = static_cast<int>(job.elements.size());
    const Block block = {layout_.offset(kValues, run.first), run.count,
                         layout_.step_axis().stride[kValues], width,
                         shape_.all.row_stride(kValues)};
    if (shape_.width == 1) {
      return with_rows(job, run, [&](const auto* rows) { add_scalars(block, rows, table); });
    }
    const uint32_t* rows = staged_rows(job, run);
    if (shape_.width > kMaxNarrowWidth) {
      const bool is_in_place = values_are_cells() && block.row_stride == 1;
      return update_wide<Reducer>(table, shape_.width, rows, static_cast<uint32_t>(shape_.rows),
                                  is_in_place ? cells_at(block) : staged_cells(block),
                                  is_in_place ? block.stride : width, width, run.count);
    }
    const Cell* cells = dense_cells(block);
    vectorized([&] {
      if (width == 2) add_narrow<2>(table, rows, cells, run.count);
      if (width == 3) add_narrow<3>(table, rows, cells, run.count);
      if (width == 4) add_narrow<4>(table, rows, cells, run.count);
    });
  }

  template <class Row>
  void add_scalars(const Block& block, const Row* rows, Total* table) {
    if constexpr (std::is_same_v<Reducer, Sum<std::int32_t>>) {
      if (call_.values.data == nullptr) return add_narrow<1>(table, rows, Ones{}, block.count);
    }
    const Cell* cells = dense_cells(block);
    vectorized([&] { add_narrow<1>(table, rows, cells, block.count); });
  }

  template <int kWidth, class Row, class Values>
  void add_narrow(Total* table, const Row* rows, Values values, int count) const {
    if (shape_.copies == 1)
      return update_narrow<Reducer, 1, kWidth>(table, rows, values, count, next_);
    update_narrow<Reducer, kCopies, kWidth>(table, rows, values, count, next_);
  }

  // Calls visit(rows). A narrow index that is all in range serves as it stands.
  template <class Visit>
  void with_rows(const Job& job, Run run, Visit visit) {
    const Buffer& index = layout_.parts[0].values;
    const int width = width_of(index.type);
    const bool is_plain = layout_.part_count == 1 && layout_.step_axis().stride[kIndex] == 1 &&
                          shape_.rows == layout_.bins.value() && width <= 4;
    if (!is_plain || !is_in_range(layout_, run)) return visit(staged_rows(job, run));
    const int64_t offset = layout_.offset(kIndex, run.first);
    if (width == 1) return visit(index.as<const std::uint8_t>() + offset);
    if (width == 2) return visit(index.as<const std::uint16_t>() + offset);
    visit(index.as<const uint32_t>() + offset);
  }

  const uint32_t* staged_rows(const Job& job, Run run) {
    met_bad_index_ |=
        decode_rows(layout_, run, job.bins, static_cast<uint32_t>(shape_.rows), rows_);
    return rows_;
  }

  bool values_are_cells() const { return Reducer::kCellIsValue && holds<Cell>(call_.values); }
  const Cell* cells_at(const Block& block) const {
    return call_.values.as<const Cell>() + block.offset;
  }
  const Cell* dense_cells(const Block& block) {
    return values_are_cells() && block.is_dense() ? cells_at(block) : staged_cells(block);
  }

  // Values that are broadcast over the columns are encoded once per run.
  const Cell* staged_cells(const Block& block) {
    if (block.offset != staged_offset_) encode_values(call_.values, block, reducer_, cells_);
    staged_offset_ = block.offset;
    return cells_;
  }

  const Scatter& call_;
  const Layout& layout_;
  const TableShape& shape_;
  Reducer reducer_;
  bool met_bad_index_ = false;
  int64_t staged_offset_ = -1;
  Lookahead next_ = {};
  uint32_t rows_[kMaxRun];
  Cell cells_[kStagedCells];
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
