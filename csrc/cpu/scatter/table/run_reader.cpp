#include "cpu/scatter/table/run_reader.h"

#include <utility>

#include "cpu/primitives/decode.h"
#include "cpu/primitives/streaks.h"

namespace torch_tileops::cpu {

void RunReader::for_each_run(const Job& job, Range steps,
                             const std::function<void(const ReadRun&)>& visit) {
  const int width = static_cast<int>(job.elements.size());
  const int64_t longest = std::min<int64_t>(kMaxRun, kMaxPiece / width);
  ReadRun read = {};
  read.fetches_cells = shape_.cells() > kCachedTableCells;
  cpu::for_each_run(layout_, steps, longest, [&](int64_t step, int count) {
    bool has_looked_ahead = false;
    for (int64_t column = 0; column < job.columns.size(); ++column) {
      const Run run = {shape_.point(job, step, column), count};
      read.first_step = step;
      read.first_cell = column * shape_.column_cells();
      read.values = {layout_.offset(kValues, run.first), count, layout_.step_axis().stride[kValues],
                     width, shape_.all.row_stride(kValues)};
      read_index(job, run, read);
      const bool prefetches = shape_.width <= kMaxNarrowWidth && !read.is_streaky;
      if (prefetches && !std::exchange(has_looked_ahead, true))
        read.next = Lookahead(call_, shape_.point(job, step + count, 0));
      visit(read);
    }
  });
}

void RunReader::read_index(const Job& job, Run run, ReadRun& read) {
  const Buffer& index = layout_.parts[0].values;
  const int width = width_of(index.type);
  const bool is_plain = shape_.width == 1 && layout_.part_count == 1 &&
                        layout_.step_axis().stride[kIndex] == 1 &&
                        shape_.window_bins == layout_.bins.value() && width <= 4;
  if (is_plain && is_in_range(layout_, run)) {
    read.local_bins = index.as<const char>() + layout_.offset(kIndex, run.first) * width;
    read.index_width = width;
  } else {
    met_bad_index_ |= decode_local_bins(layout_, run, job.bins,
                                        static_cast<uint32_t>(shape_.window_bins), local_bins_);
    read.local_bins = local_bins_;
    read.index_width = sizeof(*local_bins_);
  }
  read.is_streaky =
      shape_.width <= kMaxNarrowWidth && with_bits_in<uint32_t>(read.index_width, [&](auto bits) {
        return has_streaks(static_cast<const decltype(bits)*>(read.local_bins), run.count);
      });
}

}  // namespace torch_tileops::cpu
