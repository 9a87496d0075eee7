#include "core/exact/limbs.h"
#include "cpu/dispatch/choice.h"
#include "cpu/messages/pieces.h"
#include "cpu/scatter/direct/direct.h"
#include "cpu/scatter/grouped/grouped.h"
#include "cpu/scatter/in_place/in_place.h"
#include "cpu/scatter/limbs/limbs.h"
#include "cpu/scatter/table/table.h"

namespace torch_tileops::cpu {
namespace {

// Rows of kAlwaysGroupedWidth always repay a sort. Narrower ones do once a table would be large:
// when its cells times the width exceed kMinGroupedLoad.
constexpr int64_t kAlwaysGroupedWidth = 128;
constexpr int64_t kMinGroupedWidth = 16;
constexpr int64_t kMinGroupedLoad = int64_t{1} << 22;
// Planes this short are better taken as the columns of one grouped reduction than as a table each.
constexpr int64_t kMaxGroupedPlaneLength = 32;
// With fewer entries a bin than this, clearing and writing a table costs more than it gains.
constexpr int64_t kEntriesWorthATableRow = 3;
constexpr int64_t kEntriesWorthASort = int64_t{1} << 19;
constexpr int64_t kCellsWorthASortedRow = 64;
// In place, an entry whose addition is counted costs as much as this many cells of a table.
constexpr int64_t kCellsWorthACountedEntry = 4;
// With so few bins, entries would wait for each other's stores without a table's copies.
constexpr int64_t kMaxCrowdedBins = 16;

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

// Rows with gaps would fall apart into scalars.
bool prefers_dense_rows(const Layout& layout) {
  return by_dense_rows(layout).inner.size.value() >= Columns(layout).width &&
         !has_many_short_planes(layout);
}

bool prefers_in_place(const Layout& layout) {
  const int64_t bins = layout.bins.value(), width = Columns(layout).width;
  const int64_t entry_cost = layout.length() > kMaxFloatAdditions ? kCellsWorthACountedEntry : 1;
  return layout.length() < std::min(kEntriesWorthATableRow * bins, bins * width / entry_cost) &&
         prefers_dense_rows(layout);
}

// A group of such rows would cost more to find than to add.
bool sums_narrow_messages(const Scatter& call) {
  return call.messages.exist() && call.reduce == Reduce::kSum && is_float(call.values.type) &&
         weighing_of(call) == Weighing::kByRow && !call.weight_gradient.is_wanted() &&
         call.layout.inner.size.value() <= kMaxNarrowWidth;
}

// Clearing and rounding a cell's limbs costs about as much as sorting an entry for every two.
bool prefers_limbs(const Scatter& call) {
  const int64_t limbs = limb_bytes_of_cell(has_float64_terms(call)) / int64_t{sizeof(int64_t)};
  const int64_t width = Columns(call.layout).width;
  return width <= kMaxNarrowWidth &&
         call.layout.length() / (limbs * width) >= call.layout.bins.value() / 2;
}

}  // namespace

Method choose(const Scatter& call, const Context& context) {
  const auto forced = context.forced_strategy();
  if (call.is_exact) {
    const bool wants_limbs = forced ? forced != Strategy::kGrouped : prefers_limbs(call);
    return wants_limbs && fits_limbs(call) ? Method::kLimbs : Method::kGrouped;
  }
  if (call.locates_in_cells() && Columns(call.layout).width == 1 && forced != Strategy::kGrouped)
    return Method::kTable;
  if (sums_narrow_messages(call) && forced != Strategy::kGrouped && fits_direct(call))
    return Method::kDirect;
  if (call.needs_groups()) return Method::kGrouped;
  if (fits_short_planes(call) &&
      (forced ? forced == Strategy::kGlobal : prefers_dense_rows(call.layout)))
    return Method::kShortPlanes;
  if (fits_in_place(call) && (forced ? forced == Strategy::kGlobal : prefers_in_place(call.layout)))
    return Method::kInPlace;
  const bool spares_cells =
      call.groups_sparsely() && call.layout.length() < call.layout.bins.value() *
                                                           Columns(call.layout).width /
                                                           kCellsWorthASortedRow;
  // Those would be cleared and finished beside the target.
  const bool has_own_cells = call.reduce == Reduce::kMean || is_narrow_float(call.target.type);
  const bool is_direct = forced ? forced == Strategy::kGlobal
                                : prefers_direct(call.layout) && !(spares_cells && has_own_cells);
  if (is_direct && fits_direct(call)) return Method::kDirect;
  const bool is_grouped =
      forced ? forced == Strategy::kGrouped : spares_cells || prefers_groups(call.layout);
  return is_grouped && call.values.data != nullptr ? Method::kGrouped : Method::kTable;
}

}  // namespace torch_tileops::cpu
