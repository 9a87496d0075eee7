// The `table` strategy, for bins that fit shared memory. Each block reduces a share of the entries
// there, and a second kernel merges the blocks' tables.
#pragma once

#include <optional>

#include "core/backend.h"
#include "core/reducers.h"
#include "gpu/runtime/limits.h"

namespace torch_tileops::gpu {

// How a block reads its entries.
enum class Reading : std::uint8_t {
  kStrided,  // One element per load; any layout.
  kPacked,   // kValuePack consecutive elements per load.
  kCounted,  // kCountPackBytes of a narrow index per load, and no values.
};

inline constexpr int kCountPackBytes = 16;

// Of a table's float64 sums: how many are cleared together, and how many one word keeps track of.
inline constexpr int kSpillsPerLine = 4;
inline constexpr int kSpillsPerState = 16 * kSpillsPerLine;

// How the blocks divide a scatter. A block takes one plane, a band of columns, a window of bins and
// a split of the walk, and reduces them in shared memory.
struct TableShape {
  Reading reading;
  bool has_short_stride;  // If not, a reader cannot step, and each entry is located on its own.
  int threads;
  int band_shift;     // log2 of the columns in a band
  int slots;          // Cells per bin, a power of two. Thread t uses slot t % slots.
  int slot_shift;     // Its log2.
  int bin_bytes;      // The size of one bin's slots.
  int window_bins;    // Bins in a window.
  int annexes;        // How many crowded bins can get kBanks slots more.
  int regular_cells;  // Those of the window's bins, of one more for strays, and kBanks idle.
  int cells;          // With the annexes.
  // Where a float32 cell could take too many additions, a private one becomes a float64, which
  // counts as two cells (`wide_shift` is 1). Shared ones are spilled, and `spill_states` words
  // track that.
  int wide_shift;
  int spill_states;
  int shared_bytes;
  Divisor windows, bands, splits;
  int64_t split_length;

  int64_t blocks(const Layout& layout) const {
    return layout.outer.size.value() * splits.value() * bands.value() * windows.value();
  }
  TILEOPS_HOST_DEVICE int band() const { return 1 << band_shift; }
  // Whether a block sees all entries of its bins, and writes the target itself.
  TILEOPS_HOST_DEVICE bool finishes() const { return splits.value() == 1; }
  // Then no two threads share a cell, and none needs an atomic.
  TILEOPS_HOST_DEVICE bool is_private() const { return slots == threads; }
  TILEOPS_HOST_DEVICE bool spills() const { return spill_states > 0; }
  TILEOPS_HOST_DEVICE int spill_sums() const { return spill_states * kSpillsPerState; }
};

// These follow a table's cells in shared memory. Then come its spills' states and, if it has
// annexes, a byte per bin.
struct TableFlags {
  uint32_t annexes_taken;
  uint32_t met_bad_index;
};

// Two ways to get enough blocks: narrow bands that each take the whole walk, or splits of the walk.
enum class Splitting : std::uint8_t { kWhole, kSplit };

// Only how the blocks divide the call, for tables with `room` for so many cells. With none, one
// window has all bins.
std::optional<TableShape> deal_to_tables(const Scatter& call, const DeviceLimits& limits,
                                         std::optional<int64_t> room, Splitting splitting);
// Nothing if the bins are too many, or too many for a fixed order.
std::optional<TableShape> fit_table(const Scatter& call, const DeviceLimits& limits,
                                    Splitting splitting);
// A table for a block that gets about `entries` 32-bit scalars from another kernel, as in a
// partition.
TableShape table_for_window(const Scatter& call, int window, int threads, int64_t entries,
                            int shared_bytes);
// Whether Reading::kPacked can begin at the first entry.
bool starts_with_a_pack(const Scatter& call);

const char* name_of(const TableShape& shape);

void reduce_in_tables(const Scatter& call, const TableShape& shape, Context& context);

}  // namespace torch_tileops::gpu
