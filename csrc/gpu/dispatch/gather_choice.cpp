#include <algorithm>

#include "gpu/dispatch/choice.h"
#include "gpu/dispatch/costs.h"

namespace torch_tileops::gpu {
namespace {

using tileops::div_ceil;

constexpr int kLineBytes = 128;
constexpr int kSectorBytes = 32;
constexpr double kWindowShare = 0.24;  // of the L2 cache
// In nanoseconds. A row that is written out of turn pays for the sectors that it shares.
constexpr double kStepInWindow = 0.002;
constexpr double kHalfWrittenSectors = 0.2;

}  // namespace

GatherChoice choose(const Gather& call, const DeviceLimits& limits,
                    std::optional<Strategy> forced) {
  const Layout& layout = call.layout;
  const int64_t bins = layout.bins.value(), inner = layout.inner.size.value();
  const int64_t row_bytes = inner * call.width;
  // Narrow rows would be written in scattered pieces.
  if ((row_bytes < kLineBytes && !forced) || bins == 0 || by_rows(layout).outer.rank() > 0)
    return {};
  const bool fits_windows = call.winners == nullptr && has_dense_rows(layout) &&
                            layout.fits_32_bits() && !Numbers::need_64_bits(inner);
  const int64_t window_bins =
      div_ceil(static_cast<int64_t>(kWindowShare * limits.cache_bytes), row_bytes);
  if (forced == Strategy::kWindows && fits_windows)
    return {false, std::min(window_bins, div_ceil<int64_t>(bins, 3))};
  if (forced) return {forced == Strategy::kGrouped};

  const double rows = real(layout.outer.size.value() * layout.length());
  const double bytes_read = real(row_bytes + (call.winners != nullptr ? 8 * inner : 0));
  const double misses = std::max(0.0, 1 - limits.cached_bytes() / (bytes_read * real(bins)));
  const double rereads = rows - real(layout.outer.size.value() * bins);
  const double gain = rereads * bytes_read * misses * limits.nanoseconds_per_byte() -
                      (row_bytes % kSectorBytes != 0 ? rows * kHalfWrittenSectors : 0);
  if (gain <= 0 || call.groups.exist()) return {gain > 0};
  const double sorting = sort_nanoseconds(layout.length(), bins, limits);
  const double windows = rows * real(div_ceil(bins, window_bins)) * kStepInWindow;
  if (fits_windows && windows < std::min(gain, sorting)) return {false, window_bins};
  return {gain > sorting};
}

}  // namespace torch_tileops::gpu
