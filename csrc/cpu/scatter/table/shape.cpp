#include "cpu/scatter/table/table.h"

namespace torch_tileops::cpu {
namespace {

using tileops::div_ceil;

// Enough columns to use all of each cache line that a run of the walk brings in.
constexpr int64_t kMaxColumns = 32;
// Copies pay while they fit the L1 cache.
constexpr int64_t kMaxCopiedCells = 4200;
// 128 MB a thread. A larger target is reduced window by window, each reading the index again.
constexpr int64_t kMaxTableCells = int64_t{1} << 24;

}  // namespace

TableShape::TableShape(const Layout& layout, const Context& context) : all(layout) {
  const int64_t bins = layout.bins.value();
  workers = workers_for(layout.entries() + layout.cells(), context);
  width = std::min<int64_t>(all.width, kMaxRun);
  window_bins = std::min(bins, kMaxTableCells / width);
  columns = std::min({all.count, kMaxColumns, kMaxTableCells / (window_bins * width)});
  const int64_t bands =
      layout.outer.size.value() * div_ceil(all.count, columns) * div_ceil(all.width, width);

  // With too few jobs for the workers, the walk is split if the extra tables cost less than the
  // entries do. Otherwise the bins are cut into more windows.
  if (bands * div_ceil(bins, window_bins) < 4 * int64_t{workers}) {
    if (window_bins == bins && bins * workers <= layout.length() &&
        bands * cells() <= kMaxTableCells) {
      splits = workers;
    } else {
      window_bins = std::min(window_bins, div_ceil(bins, div_ceil<int64_t>(workers, bands)));
    }
  }
  jobs = bands * div_ceil(bins, window_bins);
  const bool is_long = window_bins * kCopies * 4 <= layout.length() / splits;
  if (is_long && width <= kMaxNarrowWidth && cells() * kCopies <= kMaxCopiedCells) copies = kCopies;
  workers = static_cast<int>(std::min<int64_t>(workers, jobs * splits));
}

Job TableShape::job(const Layout& layout, int64_t number) const {
  const auto next_piece = [&number](int64_t total, int64_t length) {
    if (total == length) return Range{0, total};
    const int64_t pieces = div_ceil(total, length);
    const Range result = piece(total, length, number % pieces);
    number /= pieces;
    return result;
  };
  const Range job_bins = next_piece(layout.bins.value(), window_bins);
  const Range job_elements = next_piece(all.width, width);
  const Range job_columns = next_piece(all.count, columns);
  return {number, job_columns, job_elements, job_bins};
}

const char* TableShape::name(const Layout& layout) const {
  if (window_bins < layout.bins.value()) return "cpu/windows";
  if (width > kMaxNarrowWidth) return "cpu/rows";
  return copies > 1 ? "cpu/copies" : "cpu/table";
}

}  // namespace torch_tileops::cpu
