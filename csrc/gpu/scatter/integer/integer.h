// The `integer` strategy sums floats as fixed-point integers. Those have an atomic in shared
// memory, which floats lack, and their sum is exact. Each block has a table of them, or at least a
// cache, and adds that to the cells' sums in global memory.
#pragma once

#include <optional>

#include "core/backend.h"
#include "gpu/scatter/table/table.h"

namespace torch_tileops::gpu {

// Of a block's cache, which takes what its table has no cell for.
inline constexpr int kCachedLimbs = 512;
inline constexpr int kIntegerHeaderBytes = kCachedLimbs * 12 + 32;
inline constexpr int kIntegerCellBytes = 8;

inline constexpr int kFeaturesOfAThread = 4;

// For a layout whose first inner axis is that of the features.
TILEOPS_HOST_DEVICE int columns_of_a_feature(const Layout& layout) {
  return static_cast<int>(
      layout.axes[layout.inner.begin].size.divide(layout.inner.size.value()).quotient);
}

struct IntegerShape {
  // How the blocks divide the call. Its `slots` is the most that would pay, and its `cells` what
  // a table has room for. That is 0 if the bins are too many for a table.
  TableShape blocks;
  bool reads_features = false;  // Then `blocks` has the bins and columns of FeatureReader.

  bool has_tables() const { return blocks.cells > 0; }
};

// The cells from one bin's sums in global memory to the next. An atomic on a row of three then
// stays within one sector.
TILEOPS_HOST_DEVICE int64_t padded_row(const Layout& layout) {
  return layout.inner.size.value() == 3 ? 4 : layout.inner.size.value();
}
inline int64_t padded_cells(const Layout& layout) {
  return layout.outer.size.value() * layout.bins.value() * padded_row(layout);
}

// Whether the sums in global memory are limbs. A float64 each does for any order.
inline bool keeps_limbs(const Scatter& call) { return call.is_deterministic; }
// The size of those sums, or nothing if the call cannot have them.
std::optional<int64_t> bytes_of_sums(const Scatter& call);

std::optional<IntegerShape> fit_integer_tables(const Scatter& call, const DeviceLimits& limits);
std::optional<IntegerShape> fit_integer_atomics(const Scatter& call, const DeviceLimits& limits);
// For a block that gets about `entries` scalars from another kernel, as in a partition.
TableShape integer_table_for_window(int window, int64_t entries, const DeviceLimits& limits);

void reduce_in_integers(const Scatter& call, const IntegerShape& shape, Context& context);

}  // namespace torch_tileops::gpu
