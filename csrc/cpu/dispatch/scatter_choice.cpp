#include "cpu/dispatch/choice.h"
#include "cpu/scatter/table/update.h"

namespace torch_tileops::cpu {
namespace {

using tileops::div_ceil;

// Enough columns to use all of each cache line that a run of the walk brings in.
constexpr int64_t kMaxColumns = 32;
// Copies pay while they fit the L1 cache.
constexpr int64_t kMaxCopiedCells = 4200;
// 128 MB a thread. A larger target is reduced window by window, each reading the index again.
constexpr int64_t kMaxTableCells = int64_t{1} << 24;
// Wide rows always repay their sorting. Narrower ones need a larger table to lose against: its
// cells times their width.
constexpr int64_t kAlwaysGroupedWidth = 128;
constexpr int64_t kMinGroupedWidth = 16;
constexpr int64_t kMinGroupedLoad = int64_t{1} << 22;
// Many short planes are better taken as the columns of rows, than as a table each.
constexpr int64_t kMaxGroupedPlaneLength = 32;
// With fewer entries than this, clearing and writing a table costs more than it gains.
constexpr int64_t kEntriesWorthATableRow = 3;
constexpr int64_t kEntriesWorthASort = int64_t{1} << 19;
constexpr int64_t kCellsWorthASortedRow = 64;
constexpr int64_t kMaxDirectWidth = kAlwaysGroupedWidth;
// So few bins need a table's copies.
constexpr int64_t kMaxCrowdedBins = 16;

bool fits_direct(const Scatter& call) {
  const Layout& layout = call.layout;
  const bool has_plain_result = call.initial == Initial::kNothing && !is_extreme(call.reduce) &&
                                (is_float(call.target.type) ||
                                 (width_of(call.target.type) >= 4 && call.reduce != Reduce::kMean));
  const Columns columns(layout);
  return has_plain_result && columns.count == 1 && columns.width <= kMaxDirectWidth &&
         !Numbers::need_64_bits(std::max(layout.length(), layout.bins.value() * columns.width)) &&
         layout.has_flat_target();
}

bool planes_share_index(const Layout& layout) {
  return layout.outer.rank() == 1 && !layout.axes[layout.outer.begin].moves_index();
}

bool has_many_short_planes(const Layout& layout) {
  return layout.inner.rank() == 0 && planes_share_index(layout) &&
         layout.outer.size.value() >= kMinGroupedWidth && layout.length() <= kMaxGroupedPlaneLength;
}

bool prefers_groups(const Layout& layout) {
  const int64_t width = Columns(layout).width;
  if (width >= kAlwaysGroupedWidth || has_many_short_planes(layout)) return true;
  return width >= kMinGroupedWidth && layout.bins.value() > kMinGroupedLoad / (width * width);
}

bool prefers_direct(const Layout& layout) {
  const int64_t width = Columns(layout).width;
  const int64_t bins = layout.bins.value();
  if (has_many_short_planes(layout)) return false;
  if (width == kMaxDirectWidth)
    return layout.length() * width < kEntriesWorthASort && bins > kMaxCrowdedBins;
  if (layout.length() <= kMaxRun || layout.length() < kEntriesWorthATableRow * bins) return true;
  if (width > kMaxNarrowWidth)
    return bins * width > 4 * kCachedTableCells && 2 * width < kAlwaysGroupedWidth;
  return planes_share_index(layout) && layout.outer.size.value() >= int64_t{2} * kPlanesAtOnce &&
         bins > kMaxCrowdedBins;
}

}  // namespace

Strategy choose(const Scatter& call, const Context& context) {
  if (call.needs_groups()) return Strategy::kGrouped;
  const auto forced = context.forced_strategy();
  const bool is_direct = forced ? forced == Strategy::kGlobal : prefers_direct(call.layout);
  if (is_direct && fits_direct(call)) return Strategy::kGlobal;
  const bool spares_cells =
      groups_sparsely(call) && call.layout.length() < call.layout.bins.value() *
                                                          Columns(call.layout).width /
                                                          kCellsWorthASortedRow;
  const bool is_grouped =
      forced ? forced == Strategy::kGrouped : spares_cells || prefers_groups(call.layout);
  return is_grouped && call.values.data != nullptr ? Strategy::kGrouped : Strategy::kTable;
}

DirectShape::DirectShape(const Layout& layout, const Context& context) {
  const Columns columns(layout);
  width = static_cast<int>(columns.width);
  row_stride = columns.row_stride(kValues);
  const int workers = workers_for(layout.entries() + layout.cells(), context);
  teams = static_cast<int>(std::min<int64_t>(workers, layout.outer.size.value()));
  // Each window reads the whole index.
  const int64_t plane_cells = layout.bins.value() * width;
  windows = plane_cells > 4 * kCachedTableCells || width >= kMinGroupedWidth ? workers / teams : 1;
  together = planes_share_index(layout) && plane_cells <= kCachedTableCells ? kPlanesAtOnce : 1;
}

TableShape::TableShape(const Layout& layout, const Context& context) : all(layout) {
  const int64_t bins = layout.bins.value();
  workers = workers_for(layout.entries() + layout.cells(), context);
  width = std::min<int64_t>(all.width, kMaxRun);
  rows = std::min(bins, kMaxTableCells / width);
  columns = std::min({all.count, kMaxColumns, kMaxTableCells / (rows * width)});
  const int64_t tiles =
      layout.outer.size.value() * div_ceil(all.count, columns) * div_ceil(all.width, width);

  // Few jobs are shared out by the walk if the extra tables cost less than the entries do, and
  // otherwise by bins.
  if (tiles * div_ceil(bins, rows) < 4 * int64_t{workers}) {
    if (rows == bins && bins * workers <= layout.length() && tiles * cells() <= kMaxTableCells) {
      splits = workers;
    } else {
      rows = std::min(rows, div_ceil(bins, div_ceil<int64_t>(workers, tiles)));
    }
  }
  jobs = tiles * div_ceil(bins, rows);
  const bool is_long = rows * kCopies * 4 <= layout.length() / splits;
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
  const Range job_bins = next_piece(layout.bins.value(), rows);
  const Range job_elements = next_piece(all.width, width);
  const Range job_columns = next_piece(all.count, columns);
  return {number, job_columns, job_elements, job_bins};
}

const char* TableShape::name(const Layout& layout) const {
  if (rows < layout.bins.value()) return "cpu/windows";
  if (width > kMaxNarrowWidth) return "cpu/rows";
  return copies > 1 ? "cpu/copies" : "cpu/table";
}

}  // namespace torch_tileops::cpu
