#include "cpu/scatter/direct/direct.h"

namespace torch_tileops::cpu {
namespace {

// Each window reads the whole index. Rows this wide are worth that.
constexpr int kWidthWorthWindows = 16;

}  // namespace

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

DirectShape::DirectShape(const Layout& layout, const Context& context) {
  const Columns columns(layout);
  width = static_cast<int>(columns.width);
  row_stride = columns.row_stride(kValues);
  const int workers = workers_for(layout.entries() + layout.cells(), context);
  teams = static_cast<int>(std::min<int64_t>(workers, layout.outer.size.value()));
  const int64_t plane_cells = layout.bins.value() * width;
  windows =
      plane_cells > 4 * kCachedTableCells || width >= kWidthWorthWindows ? workers / teams : 1;
  together = planes_share_index(layout) && plane_cells <= kCachedTableCells ? kPlanesAtOnce : 1;
}

}  // namespace torch_tileops::cpu
