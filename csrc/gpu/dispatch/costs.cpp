#include "gpu/dispatch/costs.h"

#include <algorithm>
#include <cmath>

#include "core/reducers.h"
#include "gpu/primitives/shared_atomics.h"
#include "gpu/scatter/grouped/grouped.h"
#include "gpu/sort/sort.h"

namespace torch_tileops::gpu {
namespace {

using tileops::div_ceil;

// Times in nanoseconds, for the whole GPU unless a comment says otherwise. They are fitted on an
// H100, to every strategy in the named benchmarks and in 3,200 cases of benchmarks/sweep.py, so
// they allow for that mix of skews.
constexpr double kCall = 7000;    // on the host
constexpr double kLaunch = 5000;  // likewise, with an allocation
constexpr double kKernelStart = 1900;
constexpr double kFinishedCell = 0.013;
constexpr double kPlainByte = 0.00042;
constexpr double kCountingStart = 12000;
constexpr double kCountedEntry = 0.0026;

constexpr double kTableStart = 2600;  // of one block
constexpr double kTableEntry = 180;   // of one thread, like the next three
constexpr double kPackedEntry = 160;
constexpr double kCollidingEntry = 120;  // more, if floats have fewer slots than a wave has lanes
constexpr double kTableCell = 610;
constexpr double kShortestRead = 15;  // bytes

constexpr double kPhasesStart = 11000;
constexpr double kGlobalEntry = 0.0027;   // at least
constexpr double kCombinedEntry = 0.007;  // likewise
constexpr double kMaxCrowdedWidth = 16;   // Wider rows seldom recur within a batch.
constexpr double kQueuedStep = 3.5;       // in a bin of average load, if nothing is combined
constexpr double kAtomicRow = 0.01;       // at least
constexpr double kAtomicByte = 0.0012;
constexpr double kMissedSector = 0.03;  // at least
constexpr double kMissedRow = 0.0035;
constexpr double kMissedByte = 0.001;
// Factors on the time of a float sum's atomic.
constexpr double kIntegerTrips = 0.56;
constexpr double kExtremeTrips = 0.78;
constexpr double kVectorTrips = 0.7;
constexpr double kQueuedPack = 12;
constexpr double kCachedEnds = 0.5;  // of clearing and finishing, if the cells stay in the L2 cache

constexpr double kPartitionStart = 41000;
constexpr double kPartitionEntry = 0.0086;
constexpr double kUnpackedEntry = 0.02;

constexpr double kSortStart = 14000;
constexpr double kSortEntryAndPass = 0.018;
constexpr double kGroupedStart = 9700;
constexpr double kLadderLevel = 11000;
constexpr double kScatteredRow = 0.014;
constexpr double kGroupedEntry = 0.00073;  // of one thread's columns
constexpr double kGroupThread = 0.013;

// The host and the GPU work side by side. The faster of them still counts a little, since the
// program has other work for it.
double total(double launches, double on_gpu) {
  const double on_host = kCall + launches * kLaunch;
  return std::max(on_host, on_gpu) + std::min(on_host, on_gpu) / 8;
}

// How many of a row's elements lie side by side in memory.
int64_t contiguous_columns(const Layout& layout) {
  if (layout.inner.rank() == 0) return 1;
  const Axis& last = layout.axes[layout.inner.end - 1];
  return last.stride[kValues] <= 1 && !last.moves_index() ? last.size.value() : 1;
}

// The time of the atomics on one row of cells, where all cells take `all_bytes`.
double atomic_cost(double row_bytes, double all_bytes) {
  const double misses = std::max(0.0, 1 - kCacheBytes / all_bytes);
  return (1 - misses) * std::max(kAtomicRow, row_bytes * kAtomicByte) +
         misses * std::max(kMissedSector, kMissedRow + row_bytes * kMissedByte);
}

}  // namespace

double sort_cost(int64_t entries, int64_t groups) {
  return kSortStart + real(entries) * kSortEntryAndPass * (sort_passes(groups) + 0.5);
}

Costs::Costs(const Scatter& call, const DeviceLimits& limits)
    : call_(call),
      layout_(call.layout),
      limits_(limits),
      width_(width_of(call.values.type)),
      entries_(real(layout_.entries())),
      cells_(real(layout_.cells())) {}

double Costs::of_two_launches() { return total(2, 2 * kKernelStart); }

double Costs::of(const TableShape& shape) const {
  const int side_by_side =
      std::min(kMaxBlockThreads / shape.threads, limits_.shared_bytes / shape.shared_bytes);
  const int64_t rounds =
      div_ceil<int64_t>(shape.blocks(layout_), int64_t{side_by_side} * limits_.processors);
  const double entries = real(std::min(shape.split_length, layout_.length()) * shape.band());
  const bool collides =
      shape.slots < kBanks * shape.band() && !shape.is_private() && !combines_natively(call_);
  const double entry = (shape.reading == Reading::kStrided ? kTableEntry : kPackedEntry) +
                       (collides ? kCollidingEntry / (shape.slots >> shape.band_shift) : 0);
  const double block = kTableStart + (entries * entry + shape.cells * kTableCell) / shape.threads;

  const bool is_cut = layout_.inner.size.value() > shape.band();
  const double waste = is_cut ? std::max(1.0, kShortestRead / (shape.band() * width_)) : 1;
  const double memory = real(shape.windows.value()) * entries_ * width_ * waste * kByte;
  const double tables = kKernelStart + std::max(real(rounds) * block, memory);
  if (shape.finishes()) return with_counting(1, tables);
  const double merge = cells_ * (kFinishedCell + real(shape.splits.value()) * 8 * kByte);
  return with_counting(2, tables + kKernelStart + merge);
}

double Costs::of(const PartitionShape& shape) const {
  return with_counting(6, kPartitionStart +
                              entries_ * (shape.is_packed ? kPartitionEntry : kUnpackedEntry) +
                              cells_ * (8 * kByte + kFinishedCell));
}

double Costs::of(const GlobalShape& shape) const {
  const double width = real(contiguous_columns(layout_));
  const double trips = is_extreme(call_.reduce)      ? kExtremeTrips
                       : is_float(call_.target.type) ? 1
                                                     : kIntegerTrips;
  const double atomics =
      entries_ / width * atomic_cost(width * shape.cell_bytes, cells_ * shape.cell_bytes);
  const double ends =
      cells_ * shape.cell_bytes * kByte + (shape.finishes ? finishing(shape, shape.cell_bytes) : 0);
  const double reading = entries_ * (width <= kMaxCrowdedWidth ? kCombinedEntry : kGlobalEntry);
  const double queues = width <= kMaxCrowdedWidth ? 0 : entries_ / cells_ * kQueuedStep;
  return with_counting(1, kPhasesStart + std::max(trips * atomics, reading) + queues + ends);
}

double Costs::of(const VectorShape& shape) const {
  constexpr int kCellBytes = sizeof(float) + sizeof(double);
  const int64_t inner = layout_.inner.size.value();
  const double row_bytes = 16 * real(div_ceil<int64_t>(inner, kValuePack));
  const double bytes = cells_ / real(inner) * row_bytes / sizeof(float) * kCellBytes;
  const double atomics = entries_ / real(inner) * atomic_cost(row_bytes, bytes / 2) * kVectorTrips;
  const double queues = entries_ / cells_ * kQueuedPack;
  const double ends =
      (bytes * kByte + finishing(shape, kCellBytes)) * (bytes < kCacheBytes ? kCachedEnds : 1);
  return with_counting(1.25, kPhasesStart + atomics + queues + ends);
}

double Costs::of_grouped() const {
  const Layout rows = by_rows(layout_);
  const int64_t width = contiguous_columns(rows);
  const bool has_packs = accumulates_in_float32(call_.values.type) && width % kValuePack == 0;
  const bool is_sparse = groups_sparsely(call_);
  const double threads =
      ((is_sparse ? entries_ : cells_) * kGroupThread + entries_ * kGroupedEntry) /
      (has_packs ? kValuePack : 1);
  const double cleared = is_sparse && call_.initial == Initial::kNothing ? cells_ : 0;
  const double memory = entries_ * std::max(width_ * kByte, kScatteredRow / real(width)) +
                        cleared * width_of(call_.target.type) * kByte;
  const int levels = ladder_for(rows).levels();
  // Instructions and memory overlap, but not wholly.
  const double reduction = kGroupedStart + levels * kLadderLevel + std::hypot(threads, memory);
  if (call_.groups.exist()) return total(1 + levels, reduction);
  return total(4 + levels, sort_cost(row_count(rows), group_count(rows)) + reduction);
}

double Costs::finishing(const CellsShape& shape, int cell_bytes) const {
  return cells_ * (shape.finishes_packs ? (cell_bytes + 4) * kPlainByte : kFinishedCell);
}

// Adds the time to count the entries. `grouped` alone knows its counts without that.
double Costs::with_counting(double launches, double on_gpu) const {
  if (!call_.needs_counts()) return total(launches, on_gpu);
  return total(launches + 2, on_gpu + kCountingStart + real(layout_.length()) * kCountedEntry);
}

}  // namespace torch_tileops::gpu
