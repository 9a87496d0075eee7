#include <algorithm>

#include "core/exact/sums.h"
#include "gpu/scatter/integer/integer.h"

namespace torch_tileops::gpu {
namespace {

// Shared memory comes out of the L1 cache, which the loads in flight need too.
constexpr int kUsualPercent = 60;
// Enough for every float32.
constexpr int64_t kMostRanges = 8;
constexpr int64_t kMostPlainSums = int64_t{1} << 23;

int64_t integer_capacity(const DeviceLimits& limits) {
  return (limits.shared_bytes - kIntegerHeaderBytes) / kIntegerCellBytes - kBanks;
}

// Gives a table its room, which each block then divides into ranges of exponents and slots.
void add_room(TableShape& shape, int usual_ranges, const DeviceLimits& limits) {
  const int64_t capacity = integer_capacity(limits);
  const int64_t copy = int64_t{shape.window_bins} * shape.band();
  const int64_t entries = shape.split_length * shape.band();
  shape.slots = shape.band();
  while (shape.slots < kBanks && int64_t{shape.window_bins} * shape.slots * 8 <= entries)
    shape.slots *= 2;
  const int64_t wanted = kMostRanges * shape.window_bins * shape.slots;
  const int64_t usual = std::max(capacity * kUsualPercent / 100, usual_ranges * copy);
  shape.cells = static_cast<int>(std::min({wanted, usual, capacity}) / copy * copy);
  shape.shared_bytes = kIntegerHeaderBytes + (shape.cells + kBanks) * kIntegerCellBytes;
}

std::optional<TableShape> deal_features(const Scatter& call, const DeviceLimits& limits) {
  const Layout& layout = call.layout;
  const IndexPart& index = layout.parts[0];
  const bool has_plain_index = layout.part_count == 1 && width_of(index.values.type) <= 2 &&
                               index.bits_limit == static_cast<uint64_t>(index.size.value());
  if (!has_plain_index || layout.inner.rank() == 0 || !accumulates_in_float32(call.values.type))
    return std::nullopt;
  const Axis& features = layout.axes[layout.inner.begin];
  if (features.stride[kValues] != 0 || features.size.value() < kFeaturesOfAThread ||
      features.stride[kIndex] != 1)
    return std::nullopt;
  Scatter regrouped = call;
  regrouped.layout.inner.size =
      Divisor(tileops::div_ceil<int64_t>(features.size.value(), kFeaturesOfAThread) *
              columns_of_a_feature(layout));
  regrouped.layout.bins = Divisor(layout.bins.value() * kFeaturesOfAThread);
  const auto blocks =
      deal_to_tables(regrouped, limits, integer_capacity(limits), Splitting::kSplit);
  return blocks && blocks->has_short_stride && blocks->windows.value() == 1 ? blocks : std::nullopt;
}

}  // namespace

std::optional<int64_t> bytes_of_sums(const Scatter& call) {
  if (!sums_floats(call) || call.needs_groups()) return std::nullopt;
  const int64_t cells = padded_cells(call.layout);
  if (!keeps_limbs(call)) {
    const bool fits = !has_float64_terms(call) && cells <= kMostPlainSums;
    return fits ? std::optional(cells * int64_t{sizeof(double)}) : std::nullopt;
  }
  const int64_t each = limb_bytes_of_cell(has_float64_terms(call));
  const int64_t counts = call.needs_counts() ? sizeof(int64_t) : 0;
  return cells <= kExactWorkspace / (each + counts) ? std::optional(cells * each) : std::nullopt;
}

std::optional<IntegerShape> fit_integer_tables(const Scatter& call, const DeviceLimits& limits) {
  if (!bytes_of_sums(call)) return std::nullopt;
  if (auto blocks = deal_features(call, limits)) {
    add_room(*blocks, 1, limits);
    return IntegerShape{*blocks, /*reads_features=*/true};
  }
  // The two terms of a float64 lie a range apart.
  const int terms = has_float64_terms(call) ? 2 : 1;
  auto blocks = deal_to_tables(call, limits, integer_capacity(limits) / terms, Splitting::kSplit);
  if (!blocks) return std::nullopt;
  if (terms > 1) blocks->reading = Reading::kStrided;
  add_room(*blocks, 2 * terms, limits);
  return IntegerShape{*blocks};
}

std::optional<IntegerShape> fit_integer_atomics(const Scatter& call, const DeviceLimits& limits) {
  if (!keeps_limbs(call) || !bytes_of_sums(call)) return std::nullopt;
  auto blocks = deal_to_tables(call, limits, /*room=*/std::nullopt, Splitting::kSplit);
  if (!blocks) return std::nullopt;
  blocks->reading = Reading::kStrided;
  blocks->shared_bytes = kIntegerHeaderBytes;
  return IntegerShape{*blocks};
}

TableShape integer_table_for_window(int window, int64_t entries, const DeviceLimits& limits) {
  TableShape shape = {};
  shape.threads = kMaxBlockThreads;
  shape.window_bins = window;
  shape.split_length = entries;
  add_room(shape, 1, limits);
  return shape;
}

}  // namespace torch_tileops::gpu
