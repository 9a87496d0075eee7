#include <tileops/arithmetic.h>

#include <algorithm>
#include <cstdint>
#include <limits>

#include "core/accuracy.h"
#include "core/reducers.h"
#include "gpu/primitives/shared_atomics.h"
#include "gpu/scatter/table/table.h"

namespace torch_tileops::gpu {
namespace {

using tileops::div_ceil;

// The policy, chosen for an H100.
// Wider tiles only shrink the table's share of each column.
constexpr int kMaxTile = 64;
// A narrower tile would waste most of each 32-byte sector that it reads.
constexpr int kMinTile = 8;
// Each window reads every entry again. With more, a partition is faster.
constexpr int kMaxWindows = 5;
// Shared memory comes out of the L1 cache, which the loads in flight need too.
constexpr int kSparePercent = 60;
// Doing without atomics is worth more of it.
constexpr int kPrivatePercent = 90;
// Beyond this, more slots no longer thin out collisions by enough to pay for their clearing.
constexpr int kMaxSharedSlots = 256;
// A bin is hot if it draws slots / kHotShare of the entries. Rows are numbered in a byte.
constexpr int kHotShare = 256;
constexpr int kMinHotRows = 96;
constexpr int64_t kEntriesWorthASplit = 8192;
constexpr int kSmallBlockThreads = 256;
constexpr int kMinWholeWalkTile = 4;
// A fixed order needs a private table. With fewer threads than this, a sort is faster.
constexpr int kMinPrivateThreads = 64;

// Whether the operands can be read in aligned packs, after skipping the same few entries in each.
bool packs_line_up(const Scatter& call, int pack) {
  const Layout& layout = call.layout;
  if (layout.walk.rank() != 1 || layout.inner.rank() != 0) return false;
  const auto phase = [](const Buffer& buffer) {
    return reinterpret_cast<std::uintptr_t>(buffer.data) / width_of(buffer.type);
  };
  const auto lines_up = [&](int operand, const Buffer& buffer) {
    for (int axis = layout.outer.begin; axis < layout.outer.end; ++axis) {
      const int64_t* stride = layout.axes[axis].stride;
      if ((stride[operand] - stride[kIndex]) % pack != 0) return false;
    }
    return layout.step_axis().stride[operand] == 1 &&
           (phase(buffer) - phase(layout.parts[0].values)) % pack == 0;
  };
  for (int part = 0; part < layout.part_count; ++part) {
    if (!lines_up(kIndex + part, layout.parts[part].values)) return false;
  }
  return call.values.data == nullptr || lines_up(kValues, call.values);
}

// Whether one stride leads from step to step, and a block's worth of it fits 32 bits.
bool has_short_stride(const Layout& layout) {
  constexpr int64_t kLongest = std::numeric_limits<int>::max() / kMaxBlockThreads / sizeof(int64_t);
  const int64_t* stride = layout.step_axis().stride;
  return layout.walk.rank() == 1 && *std::max_element(stride, stride + kOperands) <= kLongest;
}

Reading choose_reading(const Scatter& call) {
  const Layout& layout = call.layout;
  const int width = width_of(layout.parts[0].values.type);
  // Packs leave it to the table to discard a bad index, whose bits must then lie beyond the bins.
  const bool negatives_hit_bins =
      is_signed(layout.parts[0].values.type) &&
      layout.parts[0].bits_limit < static_cast<uint64_t>(layout.parts[0].size.value());
  if (negatives_hit_bins) return Reading::kStrided;
  const bool is_narrow_count =
      call.values.data == nullptr && width <= 2 &&
      (layout.part_count == 1 ||
       (layout.part_count == 2 && width_of(layout.parts[1].values.type) == width));
  if (is_narrow_count && packs_line_up(call, kCountPackBytes / width)) {
    return Reading::kCounted;
  }
  return layout.part_count == 1 && packs_line_up(call, kValuePack) ? Reading::kPacked
                                                                   : Reading::kStrided;
}

// Enough splits to occupy every processor to the end, while each still pays for its table.
int64_t choose_splits(const Layout& layout, const TableShape& shape, int processors) {
  const int64_t jobs = layout.outer.size.value() * shape.tiles.value() * shape.windows.value();
  const int64_t entries = layout.length() * shape.tile();
  const int64_t worthwhile =
      entries / std::max(kEntriesWorthASplit, int64_t{shape.rows} * shape.tile());
  const int64_t per_round = processors / jobs;
  const int64_t needed = div_ceil(layout.length(), kMaxEntriesPerNarrowCell);
  const bool one_round_is_full = 8 * per_round * jobs >= 7 * int64_t{processors};
  const int64_t wanted =
      one_round_is_full ? per_round * div_ceil(needed, per_round) : 4 * int64_t{processors} / jobs;
  return std::max(needed, std::min(wanted, worthwhile));
}

// Native increments and plain loads only want a bank of their own. Other updates also
// suffer from every other thread that is after the same cell.
bool bears_crowds(const Scatter& call) {
  return call.values.data == nullptr || is_extreme(call.reduce);
}

// Whether a cell with so many `slots` could take more additions than a float32 may. Only a walk's
// steps are dealt out evenly.
bool outgrows_floats(const TableShape& shape, const Scatter& call, int slots, bool walks) {
  if (!sums_floats(call) || needs_64_bits(call)) return false;
  const int lanes = shape.threads / shape.tile();
  const int pack = shape.reading == Reading::kPacked ? kValuePack : 1;
  // The steps before the first pack and after the last come on top.
  const int64_t of_thread =
      div_ceil<int64_t>(shape.split_length, int64_t{lanes} * pack) * pack + (pack > 1);
  const int64_t additions = std::min(of_thread * (shape.threads / slots), call.layout.length());
  return !walks || additions > max_float_additions(call);
}

// Spends the shared memory that one copy of the table leaves over on keeping threads apart.
void add_copies(TableShape& shape, const Scatter& call, int cell_bytes, int shared_bytes,
                bool walks) {
  const int64_t block_entries = shape.split_length * shape.tile();
  const auto has_room = [&](int64_t slots, int percent) {
    const bool is_wide =
        slots == shape.threads && outgrows_floats(shape, call, shape.threads, walks);
    return (shape.rows + 1) * slots * cell_bytes << is_wide <=
           int64_t{shared_bytes} * percent / 100;
  };
  const auto fits = [&](int slots, int percent) {
    return has_room(slots, percent) && int64_t{shape.rows} * slots <= 2 * block_entries;
  };

  shape.slots = shape.tile();
  if (call.needs_fixed_order()) {
    while (shape.threads > kMinPrivateThreads && !fits(shape.threads, kPrivatePercent))
      shape.threads /= 2;
    if (has_room(shape.threads, kPrivatePercent)) shape.slots = shape.threads;
  } else {
    if (shape.reading != Reading::kCounted && fits(shape.threads, kPrivatePercent))
      shape.slots = shape.threads;
    const int max_slots = bears_crowds(call) ? kBanks : kMaxSharedSlots;
    while (shape.slots < max_slots && fits(2 * shape.slots, kSparePercent)) shape.slots *= 2;
  }
  if (!outgrows_floats(shape, call, shape.slots, walks)) return;
  if (shape.is_private()) {
    shape.wide_shift = 1;
  } else {
    shape.spill_states = div_ceil(shape.rows * shape.tile(), kSpillsPerState);
  }
}

// Sets what is left aside for crowded bins, if the slots are too few to bear them, and sums up.
void add_hot_rows(TableShape& shape, const Scatter& call, int cell_bytes, int shared_bytes) {
  shape.slot_shift = __builtin_ctz(shape.slots);
  shape.row_bytes = shape.slots * cell_bytes << shape.wide_shift;
  shape.regular_cells = ((shape.rows + 1) * shape.slots << shape.wide_shift) + kBanks;
  const int regular_bytes = shape.regular_cells * cell_bytes + int{sizeof(TableFlags)} +
                            shape.spill_states * int{sizeof(uint32_t)};
  const int map_bytes = shape.rows + kBanks;
  if (!bears_crowds(call) && shape.slots < kBanks) {
    const int room = (shared_bytes - regular_bytes - map_bytes) / (kBanks * cell_bytes);
    shape.hot_rows = std::clamp(room, 0, kHotShare / shape.slots - 1);
  }
  shape.cells = shape.regular_cells + shape.hot_rows * kBanks;
  shape.shared_bytes = regular_bytes;
  if (shape.hot_rows > 0) shape.shared_bytes += shape.hot_rows * kBanks * cell_bytes + map_bytes;
}

}  // namespace

std::optional<TableShape> fit_table(const Scatter& call, const DeviceLimits& limits, Walk walk) {
  const Layout& layout = call.layout;
  const int64_t bins = layout.bins.value();
  const int64_t inner = layout.inner.size.value();
  const int cell_bytes = needs_64_bits(call) ? 8 : 4;
  const int64_t reserved = int64_t{sizeof(TableFlags)} + limits.shared_bytes / kSpillsPerState + 4;
  // Without an instruction, crowded bins need hot rows. So some of those, and their map, must fit.
  const int64_t capacity =
      combines_natively(call)
          ? (limits.shared_bytes - reserved) / cell_bytes - kBanks
          : (limits.shared_bytes - reserved - (kMinHotRows + 2) * kBanks * cell_bytes) /
                (cell_bytes + 1);
  if (bins == 0 || bins >= capacity * kMaxWindows ||
      (walk == Walk::kWhole && layout.length() > kMaxEntriesPerNarrowCell))
    return std::nullopt;

  int64_t tile = std::min<int64_t>(ceil_power_of_two(inner), kMaxTile);
  const int64_t min_tile = std::max<int64_t>(tile * kMinTile / kMaxTile, 1);
  while (tile > min_tile && (bins + 1) * tile > capacity) tile /= 2;
  const auto is_too_wide = [&] {
    return 2 * layout.outer.size.value() * div_ceil(inner, tile) <= limits.processors ||
           (bins + 1) * tile > capacity;
  };
  while (walk == Walk::kWhole && tile > kMinWholeWalkTile && is_too_wide()) tile /= 2;
  const int64_t windows = div_ceil(bins, capacity / tile - 1);
  if (windows > kMaxWindows) return std::nullopt;

  TableShape shape = {};
  shape.reading = choose_reading(call);
  shape.has_short_stride = has_short_stride(layout);
  shape.tile_shift = __builtin_ctzll(tile);
  shape.rows = static_cast<int>(div_ceil(bins, windows));
  shape.windows = Divisor(windows);
  shape.tiles = Divisor(div_ceil(inner, tile));
  // Small blocks overlap each other's start and end, if there are more than processors.
  const int64_t jobs = layout.outer.size.value() * shape.tiles.value() * windows;
  const bool is_small = std::max(layout.length(), bins) * tile <
                        (jobs > limits.processors ? kEntriesWorthASplit : kMaxBlockThreads);
  shape.threads = is_small ? kSmallBlockThreads : kMaxBlockThreads;

  // A split starts where a wave's loads are aligned, if the walk does.
  const int64_t granule = int64_t{limits.wave_size} * kCountPackBytes / tile;
  const int64_t splits = walk == Walk::kWhole ? 1 : choose_splits(layout, shape, limits.processors);
  shape.split_length = div_ceil(div_ceil(layout.length(), splits), granule) * granule;
  shape.splits = Divisor(div_ceil(layout.length(), shape.split_length));
  if (shape.blocks(layout) > kMaxGridThreads / shape.threads) return std::nullopt;
  add_copies(shape, call, cell_bytes, limits.shared_bytes, /*walks=*/true);
  if (call.needs_fixed_order() && !shape.is_private()) return std::nullopt;
  add_hot_rows(shape, call, cell_bytes, limits.shared_bytes);
  // A tile as wide as the block is private even where its wide cells have no room.
  if (shape.shared_bytes > limits.shared_bytes) return std::nullopt;
  return shape;
}

TableShape table_for_window(const Scatter& call, int window, int threads, int64_t entries,
                            int shared_bytes) {
  TableShape shape = {};
  shape.threads = threads;
  shape.rows = window;
  shape.split_length = entries;
  add_copies(shape, call, sizeof(uint32_t), shared_bytes, /*walks=*/false);
  add_hot_rows(shape, call, sizeof(uint32_t), shared_bytes);
  return shape;
}

bool starts_with_a_pack(const Scatter& call) {
  const Buffer& index = call.layout.parts[0].values;
  return choose_reading(call) == Reading::kPacked &&
         reinterpret_cast<std::uintptr_t>(index.data) / width_of(index.type) % kValuePack == 0;
}

const char* name_of(const TableShape& shape) {
  static constexpr const char* kNames[][3] = {
      {"table/strided/shared", "table/strided/hot", "table/strided/private"},
      {"table/packed/shared", "table/packed/hot", "table/packed/private"},
      {"table/counted/shared"},
  };
  return kNames[static_cast<int>(shape.reading)][shape.is_private() ? 2 : shape.hot_rows > 0];
}

}  // namespace torch_tileops::gpu
