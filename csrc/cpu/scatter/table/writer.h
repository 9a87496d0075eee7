// From the threads' tables to the target.
#pragma once

#include "core/finish.h"
#include "cpu/primitives/row_io.h"
#include "cpu/primitives/simd.h"
#include "cpu/scatter/table/table.h"

namespace torch_tileops::cpu {

template <class Wide>
class TableWriter {
 public:
  using Total = typename Wide::Cell;

  TableWriter(const Scatter& call, const TableShape& shape, Wide wide)
      : call_(call), layout_(call.layout), shape_(shape), wide_(wide) {}

  // For some of the job's bins, merges `count` tables that lie `stride` cells apart into the first,
  // and writes the results to the target.
  TILEOPS_SHARED void finish(const Job& job, Range local_bins, Total* tables, int count,
                             int64_t stride) const {
    const int64_t bin_cells = shape_.copies * shape_.width;
    for (int64_t column = 0; column < job.columns.size(); ++column) {
      Total* cells = tables + column * shape_.column_cells() + local_bins.begin * bin_cells;
      for (int table = 1; table < count; ++table) {
        merge(cells, cells + table * stride, local_bins.size() * bin_cells);
      }
      if (shape_.copies > 1) fold_copies(cells, local_bins.size());
      const Range bins = {job.bins.begin + local_bins.begin, job.bins.begin + local_bins.end};
      write(shape_.point(job, 0, column), bins, job.elements.size(), cells);
    }
  }

 private:
  // A type that can hold any element of the target.
  using Staged =
      std::conditional_t<std::is_integral_v<typename Wide::Value>, int64_t, typename Wide::Value>;

  struct Strided {
    int64_t offset, stride;
  };

  static void merge(Total* into, const Total* from, int64_t count) {
    vectorized([=] {
      TILEOPS_INDEPENDENT
      for (int64_t i = 0; i < count; ++i) into[i] = Wide::combine(into[i], from[i]);
    });
  }

  // Leaves one copy of each bin, densely.
  void fold_copies(Total* cells, int64_t bins) const {
    const int64_t width = shape_.width;
    for (int64_t bin = 0; bin < bins; ++bin) {
      for (int64_t i = 0; i < width; ++i) {
        const Total* first = cells + bin * kCopies * width + i;
        Total total = *first;
        for (int copy = 1; copy < kCopies; ++copy)
          total = Wide::combine(total, first[copy * width]);
        cells[bin * width + i] = total;
      }
    }
  }

  // Writes as many elements at a time as one stride connects.
  void write(Point column, Range bins, int64_t width, const Total* cells) const {
    const IndexPart& last = layout_.parts[layout_.part_count - 1];
    const int64_t origin = layout_.offset(kTarget, column);
    const int64_t counts = layout_.offset(kCounts, column);
    const bool is_scalar = shape_.width == 1;
    const int64_t stride = is_scalar ? last.target_stride : shape_.all.row_stride(kTarget);
    const bool joins_bins = is_scalar || (width == shape_.width && call_.counts == nullptr &&
                                          last.target_stride == width * stride);
    for (int64_t bin = bins.begin, taken = 1; bin < bins.end; bin += taken) {
      if (joins_bins) {
        taken = std::min(bins.end - bin, last.size.value() - last.size.divide(bin).remainder);
      }
      const Total* line = cells + (bin - bins.begin) * shape_.width;
      const int64_t offset = origin + layout_.target_offset(bin);
      if constexpr (kLocates<Wide>) {
        for (int64_t i = 0; i < taken * width; ++i)
          wide_.write(line[i], call_.initial, call_.target, offset + i * stride);
      } else {
        write_line(line, taken * width, {offset, stride},
                   {counts + bin * call_.count_stride, is_scalar ? call_.count_stride : 0});
      }
    }
  }

  void write_line(const Total* cells, int64_t length, Strided target, Strided counts) const {
    const Ending ending(call_);
    Staged values[kMaxRun];
    for (int64_t first = 0; first < length; first += kMaxRun) {
      const auto width = static_cast<int>(std::min<int64_t>(kMaxRun, length - first));
      const int64_t offset = target.offset + first * target.stride;
      const bool is_new = ending.initial == Initial::kNothing;
      if (!is_new) convert_row(call_.target, offset, target.stride, width, values);
      vectorized([=, &values, wide = wide_, totals = cells + first] {
        if (is_new) std::fill_n(values, width, ending.empty<Staged>());
        if (ending.counts == nullptr && ending.is_plain()) {
          for (int i = 0; i < width; ++i)
            values[i] = totals[i] == Wide::identity() ? values[i] : wide.decode(totals[i]);
          return;
        }
        for (int i = 0; i < width; ++i) {
          const int64_t in_counts = counts.offset + (first + i) * counts.stride;
          const int64_t count = ending.counts != nullptr ? ending.counts[in_counts] : 0;
          const auto own = static_cast<typename Wide::Value>(values[i]);
          if (ending.counts != nullptr ? count != 0 : totals[i] != Wide::identity())
            values[i] = ending.result(wide, totals[i], own, count);
        }
      });
      write_row(values, call_.target, offset, target.stride, width);
    }
  }

  const Scatter& call_;
  const Layout& layout_;
  const TableShape& shape_;
  Wide wide_;
};

}  // namespace torch_tileops::cpu
