#include <algorithm>

#include "gpu/dispatch/choice.h"

namespace torch_tileops::gpu {
namespace {

using tileops::div_ceil;

// The policy, chosen for an H100.
// With fewer waves on a processor, waiting for memory costs more than a sort would.
constexpr int kMinWaves = 4;
constexpr int kFullWaves = 32;
constexpr int kWavesPerBlock = 4;
// A span must have enough entries to repay the table that it clears and writes out.
constexpr int64_t kEntriesPerTableCell = 4;
constexpr int64_t kMinSpan = 512;
// Below this, more launches cost more than a crowded compare-and-swap loop does.
constexpr int64_t kEntriesWorthTables = int64_t{1} << 16;
// Each batch visits every slot, so the slots must not outnumber its entries.
constexpr int64_t kMaxResidentCells = 4096;
// A sort takes about as long as atomics on this many bytes, plus this many for each tile.
constexpr int64_t kSortBytes = int64_t{24} << 20;
constexpr int64_t kSortBytesPerTile = 128;
// Unsorted tiles at one site take turns. With no more tiles than these, a call with all of them at
// one site takes only a few times as long as one with them spread evenly.
constexpr int64_t kMaxLoopingTiles = 16;
constexpr int64_t kMaxQueuedTiles = 16384;
constexpr int64_t kElementsPerQueuedTile = 128;

std::optional<WaveTables> fit_tables(const Atomic& call, const DeviceLimits& limits) {
  // These have no identity for a table to start from.
  if (call.operation.update >= Update::kXchg) return std::nullopt;
  const int64_t cells = call.layout.bins.value();
  if (cells > limits.shared_bytes) return std::nullopt;
  const int64_t entries = call.layout.length();
  const int64_t table_bytes =
      (cells + 1) * (std::max(call.operation.width(), 4) + limits.wave_size / 8);
  const int64_t room = limits.shared_bytes / table_bytes;
  if (room < kMinWaves) return std::nullopt;
  const int64_t resident = std::min<int64_t>(room, kFullWaves) / kWavesPerBlock * kWavesPerBlock;
  const int64_t granule = int64_t{limits.wave_size} * kSpanEntries;
  const int64_t wanted = std::max(
      {div_ceil(entries, resident * limits.processors), kEntriesPerTableCell * cells, kMinSpan});
  const int64_t span_length = div_ceil(wanted, granule) * granule;
  return WaveTables{div_ceil(entries, span_length), span_length, kWavesPerBlock,
                    static_cast<int>(table_bytes)};
}

Combining choose_combining(const Atomic& call) {
  const int64_t cells = call.layout.bins.value();
  if (call.operation.update == Update::kCas || !call.layout.fits_32_bits())
    return Combining::kWaves;
  const bool fits = is_native_in_shared(call.operation) && call.layout.walk.rank() == 1 &&
                    cells <= std::min(kMaxResidentCells, call.layout.length());
  return fits && call.operation.update != Update::kXchg ? Combining::kResident : Combining::kHashed;
}

}  // namespace

AtomicChoice choose(const Atomic& call, const DeviceLimits& limits,
                    std::optional<Strategy> forced) {
  const std::optional<WaveTables> tables = fit_tables(call, limits);
  // `table` sends only one atomic to each element, and needs none in shared memory for a float sum.
  const bool has_slow_atomics = !is_native(call.operation) || call.operation.rounds();
  const bool is_long = call.layout.length() >= kEntriesWorthTables;
  const bool prefers_tables = has_slow_atomics && is_long;
  if (tables && (forced ? forced == Strategy::kTable : call.is_ordered || prefers_tables)) {
    return {Strategy::kTable, *tables};
  }
  const bool sorts =
      forced ? forced == Strategy::kGrouped : is_long && fails_in_crowds(call.operation);
  if (call.is_ordered || sorts) return {Strategy::kGrouped};
  return {Strategy::kGlobal, {}, choose_combining(call)};
}

Strategy choose(const TileAtomic& call, std::optional<Strategy> forced) {
  if (call.is_ordered || forced == Strategy::kGrouped) return Strategy::kGrouped;
  if (forced) return Strategy::kGlobal;
  const auto tiles = static_cast<double>(call.space.tiles());
  const double elements = tiles * static_cast<double>(call.space.volume());
  const bool may_crowd = fails_in_crowds(call.operation)
                             ? tiles > kMaxLoopingTiles
                             : tiles > kMaxQueuedTiles + elements / kElementsPerQueuedTile;
  if (may_crowd) return Strategy::kGrouped;
  // Large tiles make the sort cheap; many to a site make it pay.
  const double saved_share = std::max(1 - static_cast<double>(call.space.sites()) / tiles, 0.125);
  const double saved_bytes = saved_share * elements * call.operation.width();
  return saved_bytes > kSortBytes + kSortBytesPerTile * tiles ? Strategy::kGrouped
                                                              : Strategy::kGlobal;
}

}  // namespace torch_tileops::gpu
