#include "cpu/scatter/direct/direct.h"

#include <atomic>

#include "cpu/messages/pieces.h"
#include "cpu/primitives/lookahead.h"
#include "cpu/scatter/direct/decoded_run.h"
#include "cpu/scatter/direct/spills.h"

namespace torch_tileops::cpu {
namespace {

// Stands in for the list of a run's entries, if none is left out.
struct EveryEntry {
  int operator[](int position) const { return position; }
};

template <class Reducer>
class DirectWorker {
 public:
  using Cell = typename Reducer::Cell;

  // The cells lie in the target, or in `scratch` if that is given.
  DirectWorker(const Scatter& call, const DirectShape& shape, Range window, Cell* scratch)
      : call_(call),
        layout_(call.layout),
        shape_(shape),
        window_(window),
        length_(window.size() * shape.width),
        pitch_(scratch != nullptr ? length_ : layout_.bins.value() * shape.width),
        scratch_(scratch),
        spills_(window.size(), shape.width, pitch_) {
    if (call.values.data == nullptr) std::fill_n(staged_[0], kMaxPiece, 1);
  }

  bool met_bad_index() const { return run_.met_bad_index; }

  void reduce(Range planes) {
    const int count = static_cast<int>(planes.size());
    const int64_t origin = layout_.cell_of({planes.begin, 0, 0}, window_.begin);
    Cell* cells = scratch_ != nullptr ? scratch_ : call_.target.as<Cell>() + origin;
    for (int i = 0; i < count; ++i) std::fill_n(cells + i * pitch_, length_, Reducer::identity());
    if constexpr (kSumsFloats) {
      if (counts_additions()) spills_.begin(cells, count);
    }
    const int64_t longest = std::min(kMaxRun, kMaxPiece / shape_.width);
    for_each_run(layout_, {0, layout_.length()}, longest, [&](int64_t step, int entries) {
      add_run({{planes.begin, step, 0}, entries}, count, cells);
    });
    if constexpr (std::is_floating_point_v<Cell>) {
      if (counts_additions()) spills_.give_back();
      for (int i = 0; i < count; ++i) finish(planes.begin + i, cells + i * pitch_);
    }
  }

 private:
  using Scalars = std::integral_constant<int, 1>;  // as a width
  static constexpr bool kSumsFloats = std::is_same_v<Reducer, Sum<float>>;

  bool counts_additions() const {
    return kSumsFloats && layout_.length() > max_float_additions(call_);
  }

  void add_run(Run run, int planes, Cell* cells) {
    run_.read(layout_, run, window_);
    if (run_.count == 0) return;
    next_ = {{run.first.outer, run.first.step + run.count, 0}, run.count};
    const Cell* values[kPlanesAtOnce] = {};
    for (int i = 0; i < planes; ++i, ++run.first.outer) values[i] = dense_cells(run, staged_[i]);
    const auto add_positions = [&](RangeOf<int> positions) {
      if (planes == kPlanesAtOnce && shape_.width == 1 && !run_.has_strays && !run_.is_streaky)
        return add_side_by_side(positions, values, cells);
      for (int i = 0; i < planes; ++i) {
        run_.has_strays ? add(positions, run_.entries, values[i], cells + i * pitch_)
                        : add(positions, EveryEntry{}, values[i], cells + i * pitch_);
      }
    };
    if constexpr (kSumsFloats) {
      spills_.add_counted(run_.local_bins, run_.count, add_positions);
    } else {
      add_positions({0, run_.count});
    }
  }

  const Cell* dense_cells(Run run, Cell* staged) const {
    if (call_.values.data == nullptr) return staged_[0];
    if constexpr (std::is_floating_point_v<Cell>) {
      if (call_.messages.exist()) {
        read_messages(call_, run, shape_.width, shape_.row_stride, staged);
        return staged;
      }
    }
    const ValueRows rows = {layout_.offset(kValues, run.first), run.count,
                            layout_.step_axis().stride[kValues], shape_.width, shape_.row_stride};
    if (holds<Cell>(call_.values) && rows.is_dense())
      return call_.values.as<const Cell>() + rows.offset;
    encode_values(call_.values, rows, Reducer{}, staged);
    return staged;
  }

  // One plane's update does not wait for another's, even where the bin repeats.
  void add_side_by_side(RangeOf<int> positions, const Cell* const (&values)[kPlanesAtOnce],
                        Cell* cells) const {
    const int64_t pitch = pitch_;
    for (int64_t entry = positions.begin; entry < positions.end; ++entry) {
      Cell* cell = cells + run_.local_bins[entry];
      Cell combined[kPlanesAtOnce];
#pragma GCC unroll 4
      for (int i = 0; i < kPlanesAtOnce; ++i)
        combined[i] = Reducer::combine(cell[i * pitch], values[i][entry]);
#pragma GCC unroll 4
      for (int i = 0; i < kPlanesAtOnce; ++i) cell[i * pitch] = combined[i];
    }
  }

  template <class Entries>
  void add(RangeOf<int> positions, Entries entries, const Cell* values, Cell* cells) const {
    const uint32_t* local_bins = run_.local_bins;
    const int count = positions.end;
    with_width([&](auto width) {
      const auto add_row = [&](int position) {
        Cell* __restrict row = cells + int64_t{local_bins[position]} * width;
        const Cell* __restrict from = values + int64_t{entries[position]} * width;
        for (int i = 0; i < width; ++i) row[i] = Reducer::combine(row[i], from[i]);
      };
      int position = positions.begin;
      if (std::is_same_v<decltype(width), Scalars> && run_.is_streaky) {
        for (; position + kStreak <= count; position += kStreak) {
          if (is_streak(local_bins + position, local_bins[position]) &&
              entries[position + kStreak - 1] - entries[position] < kStreak) {
            auto total = Reducer::widen(cells[local_bins[position]]);
            add_streak<Reducer, 1>(&total, values, entries[position]);
            cells[local_bins[position]] = static_cast<Cell>(total);
          } else {
            for (int i = 0; i < kStreak; ++i) add_row(position + i);
          }
        }
      } else if (length_ > kCachedTableCells && !run_.seems_sorted()) {
        const int ahead =
            std::min<int>(width == 1 ? kCellsAhead : kCellsAhead / 4, positions.size());
        const auto fetch = [&](int i) {
          prefetch(cells + int64_t{local_bins[i]} * width, width * int64_t{sizeof(Cell)});
        };
        for (int i = 0; i < ahead; ++i) fetch(position + i);
        const Lookahead next(call_, next_.first);
        // This window has only some of a run's entries, but the next run is read whole.
        const int64_t spread = tileops::div_ceil(next_.count, run_.count);
        for (; position + ahead < count; ++position) {
          if (position % 4 == 0) next.fetch(position * spread);
          fetch(position + ahead);
          add_row(position);
        }
      }
#pragma GCC unroll 4
      for (; position < count; ++position) add_row(position);
    });
  }

  template <class Visit>
  void with_width(Visit visit) const {
    if (shape_.width == 1) return visit(Scalars{});
    if (shape_.width == 2) return visit(std::integral_constant<int, 2>{});
    visit(shape_.width);
  }

  void finish(int64_t plane, Cell* cells) const {
    if (call_.reduce == Reduce::kMean) {
      const int64_t stride = call_.count_stride;
      const int64_t* counts =
          call_.counts + layout_.offset(kCounts, {plane, 0, 0}) + window_.begin * stride;
      // AVX2 converts only 32-bit integers.
      const auto divisor = [=](int64_t row) {
        return static_cast<Cell>(std::max(static_cast<std::int32_t>(counts[row * stride]), 1));
      };
      with_width([&, rows = window_.size()](auto width) {
        for (int64_t row = 0; row < rows; ++row) {
          for (int i = 0; i < width; ++i) cells[row * width + i] /= divisor(row);
        }
      });
    }
    if (scratch_ == nullptr) return;
    write_row(cells, call_.target, layout_.cell_of({plane, 0, 0}, window_.begin), 1,
              static_cast<int>(length_));
  }

  const Scatter& call_;
  const Layout& layout_;
  const DirectShape& shape_;
  Range window_;
  int64_t length_, pitch_;  // of one plane's cells
  Cell* scratch_;
  DecodedRun run_;
  Run next_ = {};
  Spills spills_;
  Cell staged_[kPlanesAtOnce][kMaxPiece];
};

template <class Reducer>
bool reduce_planes(const Scatter& call, const DirectShape& shape, Context& context) {
  using Cell = typename Reducer::Cell;
  const Layout& layout = call.layout;
  const int workers = shape.teams * shape.windows;
  const int64_t scratch_cells = shape.together *
                                    tileops::div_ceil<int64_t>(layout.bins.value(), shape.windows) *
                                    shape.width +
                                kGapCells;
  Cell* scratch =
      holds<Cell>(call.target) ? nullptr : context.allocate<Cell>(scratch_cells * workers);
  std::atomic<bool> met_bad_index = false;
  context.parallel(workers, [&](int number) {
    const Range planes = share(layout.outer.size.value(), shape.teams, number / shape.windows);
    DirectWorker<Reducer> worker(call, shape,
                                 share(layout.bins.value(), shape.windows, number % shape.windows),
                                 scratch != nullptr ? scratch + number * scratch_cells : nullptr);
    vectorized([&] {
      for (int64_t first = planes.begin; first < planes.end; first += shape.together)
        worker.reduce({first, std::min(first + shape.together, planes.end)});
    });
    if (worker.met_bad_index()) met_bad_index = true;
  });
  return met_bad_index;
}

}  // namespace

Outcome reduce_directly(const Scatter& call, Context& context) {
  const DirectShape shape(call.layout, context);
  return {"cpu/direct", with_reducer(call, [&](auto reducer) {
            using Reducer = decltype(reducer);
            if constexpr (Reducer::kCellIsValue) {
              return width_of(call.target.type) == 8
                         ? reduce_planes<typename Reducer::Wide>(call, shape, context)
                         : reduce_planes<Reducer>(call, shape, context);
            }
            return false;  // never chosen
          })};
}

}  // namespace torch_tileops::cpu
