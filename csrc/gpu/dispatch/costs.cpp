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

constexpr double kMaxCrowdedWidth = 16;  // Wider rows seldom recur within a batch.
constexpr double kFewCells = 2048;
// The L2 cache does the atomics, so memory that is faster than an H100's does not speed them up.
constexpr double kFastestAtomicByte = 1.0 / 2800;
// The fit sees only calls in any order, where a sort of narrow rows is never a rival. So these are
// set by hand: what such a row costs out of turn, and how much longer exact groups take.
constexpr int64_t kLoneSectorBytes = 64;
constexpr double kExactGroups = 1.7;

// How many of a row's elements lie side by side in memory.
int64_t contiguous_columns(const Layout& layout) {
  if (layout.inner.rank() == 0) return 1;
  const Axis& last = layout.axes[layout.inner.end - 1];
  return last.stride[kValues] <= 1 && !last.moves_index() ? last.size.value() : 1;
}

}  // namespace

double sort_nanoseconds(int64_t entries, int64_t groups, const DeviceLimits& limits,
                        const CostTerms& terms) {
  const double passes = sort_passes(groups);
  return terms.sort_start + passes * terms.sort_pass_start +
         real(entries) * terms.sorted_entry * (passes + 0.5) / limits.processors;
}

Costs::Costs(const Scatter& call, const Layout& rows, const DeviceLimits& limits,
             const CostTerms& terms)
    : call_(call),
      layout_(call.layout),
      rows_(rows),
      limits_(limits),
      terms_(terms),
      width_(width_of(call.values.type)),
      entries_(real(layout_.entries())),
      cells_(real(layout_.cells())),
      byte_(limits.nanoseconds_per_byte()),
      share_(1.0 / limits.processors) {}

Cost Costs::of(const TableShape& shape) const {
  const bool exchanges = !shape.is_private() && !combines_natively(call_);
  const bool collides = exchanges && shape.slots < kBanks * shape.band();
  const double entry =
      (shape.reading == Reading::kStrided ? terms_.table_entry : terms_.packed_entry) +
      (needs_64_bits(call_) ? terms_.wide_entry : 0) + (exchanges ? terms_.exchanged_entry : 0) +
      (shape.annexes > 0 ? terms_.annexed_entry : 0) +
      (collides ? terms_.colliding_entry / (shape.slots >> shape.band_shift) : 0);
  const double tables =
      of_blocks(shape, terms_.table_start, entry, shape.cells * terms_.table_cell);
  if (shape.finishes()) return with_counting(1, tables);
  const double merge =
      cells_ * (terms_.finished_cell * share_ + real(shape.splits.value()) * 8 * byte_);
  return with_counting(2, tables + terms_.kernel_start + merge);
}

Cost Costs::of(const IntegerShape& shape) const {
  const TableShape& blocks = shape.blocks;
  const double terms = has_float64_terms(call_) ? 2 : 1;
  const double entry = shape.reads_features
                           ? terms_.integer_features
                           : terms * (blocks.reading == Reading::kStrided ? terms_.integer_entry
                                                                          : terms_.packed_integer);
  const double cells = shape.has_tables() ? terms * blocks.window_bins * blocks.band() : 0;
  const double reading =
      of_blocks(blocks, terms_.integer_start, entry, cells * terms_.integer_cell);
  const double width = std::min<double>(real(layout_.inner.size.value()), blocks.band());
  const double atomics = terms * entries_ / width * terms_.limb_trips *
                         atomics_on(width * sizeof(int64_t), terms * cells_ * sizeof(int64_t));
  return with_counting(3, std::max(reading, shape.has_tables() ? 0 : atomics) + of_sums());
}

Cost Costs::of(const PartitionShape& shape) const {
  if (shape.has_integer_tables) {
    const double chunks = real(div_ceil(layout_.length(), shape.chunk_length()));
    const double entry = terms_.integer_partition_entry +
                         (shape.is_packed ? 0 : terms_.unpacked_entry - terms_.partition_entry);
    const double cells = cells_ * terms_.integer_cell / kMaxBlockThreads * share_;
    return with_counting(3 + 2 * chunks, terms_.chunks_start +
                                             chunks * (terms_.chunk_start + cells) +
                                             entries_ * entry * share_ + of_sums());
  }
  const double entry = shape.is_packed ? terms_.partition_entry : terms_.unpacked_entry;
  return with_counting(6, terms_.partition_start + entries_ * entry * share_ +
                              cells_ * (8 * byte_ + terms_.finished_cell * share_));
}

Cost Costs::of(const GlobalShape& shape) const {
  const double width = real(contiguous_columns(layout_));
  const double trips = is_extreme(call_.reduce)      ? terms_.extreme_trips
                       : is_float(call_.target.type) ? 1
                                                     : terms_.integer_trips;
  const double atomics =
      entries_ / width *
      atomics_on(width * shape.cell_bytes, cells_ * shape.cell_bytes / shape.windows);
  const double ends =
      cells_ * shape.cell_bytes * byte_ + (shape.finishes ? finishing(shape, shape.cell_bytes) : 0);
  const bool combines = width <= kMaxCrowdedWidth;
  const double reading =
      entries_ * shape.windows * (combines ? terms_.combined_entry : terms_.global_entry) * share_;
  const double queues = combines ? 0 : entries_ / cells_ * terms_.queued_step;
  return with_counting(1, terms_.phases_start + crowding(shape) +
                              std::max(trips * atomics, reading) + queues + ends);
}

Cost Costs::of(const VectorShape& shape) const {
  constexpr int kCellBytes = sizeof(float) + sizeof(double);
  const int64_t inner = layout_.inner.size.value();
  const double row_bytes = 16 * real(div_ceil<int64_t>(inner, kValuePack));
  const double bytes = cells_ / real(inner) * row_bytes / sizeof(float) * kCellBytes;
  const double atomics = entries_ / real(inner) *
                         atomics_on(row_bytes * terms_.vector_bytes, bytes / 2) *
                         terms_.vector_trips;
  const double queues =
      atomics * terms_.crowded_trips * std::min(1.0, kFewCells / real(layout_.bins.value()));
  const double ends = (bytes * byte_ + finishing(shape, kCellBytes)) *
                      (bytes < limits_.cached_bytes() ? terms_.cached_ends : 1);
  return with_counting(1.25, terms_.vector_start + crowding(shape) + atomics + queues + ends);
}

Cost Costs::of(const OwnerShape& shape) const {
  const double length = real(rows_.length()), team = 1 << shape.team_shift;
  const double own = length / real(shape.windows.value());
  const double block = shape.threads * terms_.owner_thread + length * terms_.scanned_step +
                       own * (terms_.owned_entry + team * terms_.owned_load) +
                       shape.window_bins * team * terms_.owned_cell;
  const double blocks = real(div_ceil<int64_t>(shape.blocks(rows_), limits_.processors));
  const double row_bytes = std::min(real(contiguous_columns(rows_)), team * shape.pack) * width_;
  const double memory =
      (entries_ + cells_) * width_ * std::max(1.0, terms_.owned_row / row_bytes) * byte_;
  const double crowd = (length - own) * team * terms_.crowded_load;
  return {1, terms_.owner_start + std::hypot(blocks * block, memory) + crowd};
}

Cost Costs::of_grouped() const {
  const int64_t width = contiguous_columns(rows_);
  const bool has_packs = accumulates_in_float32(call_.values.type) && width % kValuePack == 0;
  const bool is_sparse = has_sparse_groups(call_);
  const double threads =
      ((is_sparse ? entries_ : cells_) * terms_.group_thread + entries_ * terms_.grouped_entry) *
      share_ / (has_packs ? kValuePack : 1);
  const double misses = missed_share(entries_ * width_);
  const double scattered_row =
      (1 - misses) * terms_.scattered_row + misses * terms_.missed_scattered_row;
  const double cleared = is_sparse && call_.initial == Initial::kNothing ? cells_ : 0;
  const double memory = (entries_ * std::max<double>(width_, scattered_row / real(width)) +
                         cleared * width_of(call_.target.type)) *
                        byte_;
  const int levels = ladder_for(call_, rows_).levels();
  const bool has_lone_sectors = call_.needs_fixed_order() && width * width_ < kLoneSectorBytes / 2;
  const double lone_sectors =
      has_lone_sectors ? real(row_count(rows_)) * misses * kLoneSectorBytes * byte_ : 0;
  // Instructions and memory overlap, but not wholly.
  const double reduction =
      terms_.grouped_start + levels * terms_.ladder_level +
      std::hypot(threads, memory * terms_.grouped_bytes) * (call_.is_exact ? kExactGroups : 1) +
      lone_sectors;
  if (call_.groups.exist()) return {1.0 + levels, reduction};
  return {4.0 + levels,
          sort_nanoseconds(row_count(rows_), group_count(rows_), limits_, terms_) + reduction};
}

// A kernel whose blocks each pay `start`, and their threads together `entry` for each entry, and
// `cells` once.
double Costs::of_blocks(const TableShape& shape, double start, double entry, double cells) const {
  const int side_by_side =
      std::min(kMaxBlockThreads / shape.threads, limits_.shared_bytes / shape.shared_bytes);
  const int64_t rounds =
      div_ceil<int64_t>(shape.blocks(layout_), int64_t{side_by_side} * limits_.processors);
  const double entries = real(std::min(shape.split_length, layout_.length()) * shape.band());
  const double block = start + (entries * entry + cells) / shape.threads;
  const bool is_cut = layout_.inner.size.value() > shape.band();
  const double waste = is_cut ? std::max(1.0, terms_.shortest_read / (shape.band() * width_)) : 1;
  const double windows = real(shape.windows.value());
  const double read = std::min(entries_, entries * real(shape.blocks(layout_)) / windows) *
                      (1 + (windows - 1) * terms_.reread_share);
  const double index_bytes = layout_.inner.rank() == 0 ? width_of(layout_.parts[0].values.type) : 0;
  const double memory = read * (width_ * waste + index_bytes) * byte_, work = real(rounds) * block;
  return terms_.kernel_start + std::max(work, memory) +
         std::min(work, memory) * terms_.unhidden_share;
}

// Clearing and rounding the sums of the `integer` strategy.
double Costs::of_sums() const {
  const double bytes = real(bytes_of_sums(call_).value_or(0));
  return terms_.sums_start + 2 * bytes * byte_ +
         (bytes / sizeof(int64_t) * terms_.rounded_limb + cells_ * terms_.finished_cell) * share_;
}

double Costs::missed_share(double bytes) const {
  return std::max(0.0, 1 - limits_.cached_bytes() / bytes);
}

double Costs::crowding(const CellsShape& shape) const {
  return shape.combines ? terms_.crowded_start * std::min(1.0, kFewCells / cells_) : 0;
}

// The time of the atomics on one row of cells, where all cells take `all_bytes`.
double Costs::atomics_on(double row_bytes, double all_bytes) const {
  const double misses = missed_share(all_bytes);
  const double hit = std::max(terms_.atomic_row, row_bytes * terms_.atomic_byte);
  const double miss =
      std::max(terms_.missed_sector, terms_.missed_row + row_bytes * terms_.missed_byte);
  return ((1 - misses) * hit + misses * miss) * std::max(byte_, kFastestAtomicByte);
}

double Costs::finishing(const CellsShape& shape, int cell_bytes) const {
  return cells_ * (shape.finishes_packs ? (cell_bytes + 4) * terms_.plain_byte * byte_
                                        : terms_.finished_cell * share_);
}

// Adds the time to count the entries, for a strategy that does not learn that as it reduces.
Cost Costs::with_counting(double launches, double nanoseconds) const {
  if (!call_.needs_counts()) return {launches, nanoseconds};
  const double counting =
      terms_.counting_start + real(layout_.length()) * terms_.counted_entry * share_;
  return {launches + 2, nanoseconds + counting};
}

}  // namespace torch_tileops::gpu
