#include <cmath>

#include "core/accuracy.h"
#include "core/reducers.h"
#include "gpu/runtime/limits.h"
#include "gpu/scatter/global/global.h"

namespace torch_tileops::gpu {
namespace {

// Atomics on one address take turns. With more atomics a row than this, even a single crowded bin
// is only a few times slower than even ones, so blocks need not combine their entries.
constexpr int64_t kMaxCombinedWidth = 255;

// A pass over narrow rows costs about a third of what their cache misses do.
int windows_for(const Layout& layout, int cell_bytes, const DeviceLimits& limits) {
  constexpr double kFewestCaches = 2, kMostCaches = 4;
  const double caches = real(layout.cells()) * cell_bytes / limits.cache_bytes;
  const bool pays = layout.outer.rank() == 0 && layout.inner.size.value() <= kColumnsOfASector &&
                    layout.length() > layout.bins.value() && caches >= kFewestCaches &&
                    caches <= kMostCaches;
  return pays ? static_cast<int>(std::ceil(caches)) : 1;
}

}  // namespace

CellsShape fit_cells(const Scatter& call, int cell_bytes, int64_t atomics_per_row) {
  const Layout& layout = call.layout;
  const int target_bytes = width_of(call.target.type);
  CellsShape shape = {};
  shape.is_flat = layout.has_flat_target();
  const bool is_new_and_flat =
      call.initial == Initial::kNothing && shape.is_flat && call.second == nullptr;
  shape.is_direct = is_new_and_flat && cell_bytes == target_bytes;
  shape.finishes_packs =
      is_new_and_flat && !call.needs_counts() && accumulates_in_float32(call.target.type);
  shape.combines = layout.length() > kMaxFloatAdditions && atomics_per_row <= kMaxCombinedWidth;
  return shape;
}

// A product has no atomic, and a crowd's compare-and-swaps would nearly all fail.
std::optional<GlobalShape> fit_global(const Scatter& call, const DeviceLimits& limits) {
  if (multiplies(call.reduce)) return std::nullopt;
  const Layout& layout = call.layout;
  const bool fits_32_bits = layout.fits_32_bits() && !Numbers::need_64_bits(layout.cells());
  const bool is_wide = !fits_32_bits || width_of(call.target.type) == 8 || sums_floats(call) ||
                       call.reduce == Reduce::kMean;
  const int cell_bytes =
      needs_64_bits(call) || call.second != nullptr || (is_wide && !is_extreme(call.reduce)) ? 8
                                                                                             : 4;
  const CellsShape cells = fit_cells(call, cell_bytes, layout.inner.size.value());
  const bool takes_planes_in_turn =
      layout.outer.rank() > 0 && real(layout.cells()) * cell_bytes > limits.cached_bytes();
  const bool finishes = !cells.is_direct || is_extreme(call.reduce) || call.reduce == Reduce::kMean;
  const int windows = windows_for(layout, cell_bytes, limits);
  return GlobalShape{
      cells,    fits_32_bits, is_wide, takes_planes_in_turn,
      finishes, cell_bytes,   windows, tileops::div_ceil<int64_t>(layout.bins.value(), windows)};
}

}  // namespace torch_tileops::gpu
