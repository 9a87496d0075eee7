#include <algorithm>
#include <cstdlib>

#include "core/exact/sums.h"
#include "gpu/scatter/integer/integer.h"

namespace torch_tileops::gpu {
namespace {

int64_t knob(const char* name, int64_t usual) {
  const char* v = std::getenv(name);
  return v ? std::atoll(v) : usual;
}  // KNOB

// Shared memory comes out of the L1 cache, which the loads in flight need too.
constexpr int kUsualPercent = 60;
// Enough for every float32.
constexpr int64_t kMostRanges = 8;
constexpr int64_t kMostPlainSums = int64_t{1} << 23;

int64_t integer_capacity(const DeviceLimits& limits) {
  return (limits.shared_bytes - kIntegerHeaderBytes) / kIntegerCellBytes - kBanks;
}

// Gives a table its room, which each block then divides into ranges of exponents and slots.
void add_room(TableShape& shape, int least_ranges, const DeviceLimits& limits) {
  const int64_t capacity = integer_capacity(limits);
  const int64_t copy = int64_t{shape.window_bins} * shape.band();
  const int64_t entries = shape.split_length * shape.band();
  shape.slots = shape.band();
  while (shape.slots < kBanks && int64_t{shape.window_bins} * shape.slots * 8 <= entries)
    shape.slots *= 2;
  const int64_t wanted = kMostRanges * shape.window_bins * shape.slots;
  const int64_t usual = std::max(capacity * knob("PCT", kUsualPercent) / 100, least_ranges * copy);
  shape.cells = static_cast<int>(std::min({wanted, usual, capacity}) / copy * copy);
  shape.shared_bytes = kIntegerHeaderBytes + (shape.cells + kBanks) * kIntegerCellBytes;
}

}  // namespace

std::optional<int64_t> bytes_of_sums(const Scatter& call) {
  if (!sums_floats(call) || call.needs_groups()) return std::nullopt;
  const int64_t cells = call.layout.cells();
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
  // The two terms of a float64 lie a range apart.
  const int terms = has_float64_terms(call) ? 2 : 1;
  auto blocks = deal_to_tables(call, limits, integer_capacity(limits) / terms, Splitting::kSplit);
  if (!blocks) return std::nullopt;
  if (terms > 1) blocks->reading = Reading::kStrided;
  add_room(*blocks, knob("BANDS", 1) * terms, limits);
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
