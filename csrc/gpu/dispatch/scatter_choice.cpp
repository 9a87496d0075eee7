#include <algorithm>
#include <limits>

#include "core/accuracy.h"
#include "core/reducers.h"
#include "gpu/dispatch/choice.h"
#include "gpu/dispatch/costs.h"

namespace torch_tileops::gpu {
namespace {

using tileops::div_ceil;

constexpr int kLineBytes = 128;
constexpr int kSectorBytes = 32;
constexpr int kMinBuckets = 32;  // With fewer, a wave's lanes queue for the same counters.
constexpr int kMaxBuckets = 2048;
constexpr int kTablesPerProcessor = 3;        // so that the last ones to start end soon
constexpr int kCacheSharedBytes = 56 * 1024;  // of which a table takes enough for a slot per lane
// Atomics on one address take turns. With more atomics a row than this, even one bin's queue is
// only a few times as long as the work.
constexpr int64_t kMaxCombinedWidth = 255;
constexpr int64_t kMinSlabBytes = 256;  // With less, too many groups wait for a wave's longest.
constexpr int64_t kReadsWorthSlabs = 4;
constexpr int64_t kWindowBytes = 12 << 20;  // of a gather's table
// In nanoseconds. A row that is written out of turn pays for the sectors that it shares.
constexpr double kStepInWindow = 0.002;
constexpr double kHalfWrittenSectors = 0.2;

std::optional<PartitionShape> fit_partition(const Scatter& call, const DeviceLimits& limits) {
  const Layout& layout = call.layout;
  const int64_t bins = layout.bins.value();
  if (layout.columns() != 1 || needs_64_bits(call) || multiplies(call.reduce)) return std::nullopt;
  // A window's cells leave room for its hot rows, and its bins are numbered in 16 bits.
  const int64_t largest = std::min<int64_t>(ceil_power_of_two(limits.shared_bytes / 12), 1 << 15);
  const int64_t window = std::clamp<int64_t>(ceil_power_of_two(bins) / kMinBuckets, 1, largest);
  if (div_ceil(bins, window) > kMaxBuckets) return std::nullopt;

  PartitionShape shape = {};
  shape.is_packed = starts_with_a_pack(call);
  shape.window_shift = __builtin_ctzll(window);
  shape.buckets = static_cast<int>(div_ceil(bins, window));
  // Many buckets need long tiles, or their segments would be shorter than a sector.
  shape.threads = shape.buckets > 256 ? kMaxTableThreads : kMaxTableThreads / 2;
  while (shape.shared_bytes() > limits.shared_bytes) shape.threads /= 2;
  shape.tiles = div_ceil<int64_t>(layout.length(), shape.tile_length());
  const int64_t fair = layout.length() / (int64_t{kTablesPerProcessor} * limits.processors);
  shape.quota = std::min(std::max({fair, 4 * window, int64_t{shape.tile_length()}}),
                         kMaxEntriesPerNarrowCell / 2);
  shape.most_tables = shape.buckets + layout.length() / shape.quota;
  shape.table = table_for_window(call, static_cast<int>(window), kMaxTableThreads, shape.quota,
                                 limits.shared_bytes);
  // A cache must have a few tiles to pay for its sample, and leave room for the processor's other
  // block.
  if (sums_floats(call) && shape.tiles >= 8 * int64_t{limits.processors}) {
    shape.cache = table_for_window(call, kHotBins, shape.threads, shape.quota, kCacheSharedBytes);
    if (shape.shared_bytes() * kMaxTableThreads / shape.threads > limits.shared_bytes)
      shape.cache = {};
  }
  return shape;
}

CellsShape fit_cells(const Scatter& call, int cell_bytes, int64_t atomics_per_row) {
  const Layout& layout = call.layout;
  const int target_bytes = width_of(call.target.type);
  CellsShape shape = {};
  shape.is_flat = layout.has_flat_target();
  const bool is_new_and_flat = call.initial == Initial::kNothing && shape.is_flat;
  shape.is_direct = is_new_and_flat && cell_bytes == target_bytes;
  shape.finishes_packs =
      is_new_and_flat && !call.needs_counts() && accumulates_in_float32(call.target.type);
  shape.combines = layout.length() > kMaxFloatAdditions && atomics_per_row <= kMaxCombinedWidth;
  return shape;
}

// A product has no atomic, and a crowd's compare-and-swaps would nearly all fail.
std::optional<GlobalShape> fit_global(const Scatter& call) {
  if (multiplies(call.reduce)) return std::nullopt;
  const Layout& layout = call.layout;
  const bool fits_32_bits = layout.fits_32_bits() && !Numbers::need_64_bits(layout.cells());
  const bool is_wide = !fits_32_bits || width_of(call.target.type) == 8 || sums_floats(call) ||
                       call.reduce == Reduce::kMean;
  const int cell_bytes = needs_64_bits(call) || (is_wide && !is_extreme(call.reduce)) ? 8 : 4;
  const CellsShape cells = fit_cells(call, cell_bytes, layout.inner.size.value());
  const bool takes_planes_in_turn =
      layout.outer.rank() > 0 && real(layout.cells()) * cell_bytes > kCacheBytes;
  const bool finishes = !cells.is_direct || is_extreme(call.reduce) || call.reduce == Reduce::kMean;
  return GlobalShape{cells, fits_32_bits, is_wide, takes_planes_in_turn, finishes, cell_bytes};
}

std::optional<VectorShape> fit_vector(const Scatter& call) {
  const Layout& layout = call.layout;
  if (!sums_floats(call) || !is_float(call.values.type) || width_of(call.target.type) == 8 ||
      !layout.fits_32_bits() || Numbers::need_64_bits(layout.cells()) || layout.inner.rank() != 1 ||
      layout.axes[layout.inner.begin].moves_index()) {
    return std::nullopt;
  }
  const int64_t inner = layout.inner.size.value();
  VectorShape shape = {fit_cells(call, sizeof(float), div_ceil<int64_t>(inner, kValuePack))};
  if (inner % kValuePack != 0) shape.is_direct = shape.finishes_packs = false;
  return shape;
}

}  // namespace

Choice choose(const Scatter& call, const DeviceLimits& limits, std::optional<Strategy> forced) {
  Choice choice;
  if (call.needs_groups()) return choice;
  const Costs costs(call, limits);
  double lowest = std::numeric_limits<double>::infinity();
  const auto offer = [&](Strategy strategy, double cost) {
    if (forced && strategy != forced) cost *= 1e9;
    if (cost >= lowest) return false;
    lowest = cost;
    choice.strategy = strategy;
    return true;
  };
  const auto offer_table = [&](Walk walk) {
    const auto table = choose_table(call, limits, walk);
    if (table && offer(Strategy::kTable, costs.of(*table))) choice.table = *table;
  };
  offer_table(Walk::kWhole);
  if (const auto global = call.needs_fixed_order() ? std::nullopt : fit_global(call)) {
    choice.global = *global;
    offer(Strategy::kGlobal, costs.of(*global));
  }
  // A small call cannot spare the time to look at them all.
  if (lowest <= Costs::of_two_launches()) return choice;
  offer_table(Walk::kSplit);
  if (call.values.data != nullptr) offer(Strategy::kGrouped, costs.of_grouped());
  if (call.needs_fixed_order()) return choice;
  if (const auto partition = fit_partition(call, limits)) {
    choice.partition = *partition;
    offer(Strategy::kPartition, costs.of(*partition));
  }
  if (const auto vector = fit_vector(call)) {
    choice.vector = *vector;
    offer(Strategy::kVector, costs.of(*vector));
  }
  return choice;
}

// Short chunks balance better, and long ones need fewer launches and states. The groups of narrow
// rows share a wave, which takes as long as its longest; wide rows leave few tasks to hide a long
// one.
Ladder ladder_for(const Layout& rows) {
  const int64_t width = rows.inner.size.value();
  return {row_count(rows), width < 64 ? 5 : 6, width < 64 || width >= 512 ? 5 : 7};
}

// Messages read each source many times, from the cache if their slab of all sources fits.
int slabs_for(const Scatter& call, int64_t packs, std::optional<Strategy> forced) {
  if (!call.messages.exist()) return 1;
  if (forced == Strategy::kSlabs) return packs % 2 == 0 ? 2 : 1;
  int64_t sources = 1;
  for (int part = 0; part < call.messages.part_count; ++part)
    sources *= call.messages.parts[part].size;
  const int64_t row_bytes = call.layout.inner.size.value() * width_of(call.values.type);
  const auto is_cached = [&](int slabs, double leeway) {
    return real(sources) * real(row_bytes) / slabs <= leeway * kCacheBytes;
  };
  if (call.layout.length() / kReadsWorthSlabs < sources || is_cached(1, 2)) return 1;
  int slabs = 1;
  while (!is_cached(slabs, 1) && packs / slabs % 2 == 0 && row_bytes / slabs / 2 >= kMinSlabBytes)
    slabs *= 2;
  return is_cached(slabs, 2) ? slabs : 1;
}

GatherChoice choose(const Gather& call, std::optional<Strategy> forced) {
  const Layout& layout = call.layout;
  const int64_t bins = layout.bins.value(), inner = layout.inner.size.value();
  const int64_t row_bytes = inner * call.width;
  // Narrow rows would be written in scattered pieces.
  if ((row_bytes < kLineBytes && !forced) || bins == 0 || by_rows(layout).outer.rank() > 0)
    return {};
  const bool fits_windows = call.winners == nullptr && has_dense_rows(layout) &&
                            layout.fits_32_bits() && !Numbers::need_64_bits(inner);
  const int64_t window_bins = div_ceil(kWindowBytes, row_bytes);
  if (forced == Strategy::kWindows && fits_windows)
    return {false, std::min(window_bins, div_ceil<int64_t>(bins, 3))};
  if (forced) return {forced == Strategy::kGrouped};

  const double rows = real(layout.outer.size.value() * layout.length());
  const double bytes_read = real(row_bytes + (call.winners != nullptr ? 8 * inner : 0));
  const double misses = std::max(0.0, 1 - kCacheBytes / (bytes_read * real(bins)));
  const double rereads = rows - real(layout.outer.size.value() * bins);
  const double gain = rereads * bytes_read * misses * kByte -
                      (row_bytes % kSectorBytes != 0 ? rows * kHalfWrittenSectors : 0);
  if (gain <= 0 || call.groups.exist()) return {gain > 0};
  const double sorting = sort_cost(layout.length(), bins);
  const double windows = rows * real(div_ceil(bins, window_bins)) * kStepInWindow;
  if (fits_windows && windows < std::min(gain, sorting)) return {false, window_bins};
  return {gain > sorting};
}

}  // namespace torch_tileops::gpu
