// The `owner` strategy, for short walks: one launch, no workspace, and no atomic on a value. A
// block owns a window of bins and a band of columns. It reads the whole index, groups its own
// entries in shared memory, reduces them, and writes its part of the target.
//
// Such a kernel lasts a few microseconds, of which every 200 instructions of a thread take one.
#pragma once

#include <optional>

#include "core/backend.h"
#include "gpu/runtime/limits.h"

namespace torch_tileops::gpu {

// A thread remembers which of its entries the block owns in the bits of one word.
inline constexpr int kMaxStepsPerThread = 32;
inline constexpr int kLocalBinBits = 8;
inline constexpr int kShortGroup = 16;    // entries at most
inline constexpr int kShortestPiece = 8;  // of a block's entries, for one team of threads

struct OwnerShape {
  int pack;  // Columns per thread.
  int threads;
  int team_shift;  // log2 of the threads that share a row of the band
  int window_bins;
  int counters_per_bin;  // One, or for a fixed order one per wave.
  Divisor windows, bands;
  // Where the parts of shared memory begin, in bytes. The states of bins and pieces come first.
  int short_lists_at, list_at, counters_at, shared_bytes;

  int64_t blocks(const Layout& rows) const {
    return rows.outer.size.value() * windows.value() * bands.value();
  }
};

// These take a layout from by_rows().
std::optional<OwnerShape> fit_owner(const Scatter& call, const Layout& rows,
                                    const DeviceLimits& limits);
void reduce_by_owners(const Scatter& call, const OwnerShape& shape, Context& context);

}  // namespace torch_tileops::gpu
