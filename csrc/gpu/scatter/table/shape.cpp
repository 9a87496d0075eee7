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
// Wider bands only shrink the table's share of each column.
constexpr int kMaxBand = 64;
// A narrower band would waste most of each 32-byte sector that it reads.
constexpr int kMinBand = 8;
// Each window reads every entry again. With more, a partition is faster.
constexpr int kMaxWindows = 5;
// Shared memory comes out of the L1 cache, which the loads in flight need too.
constexpr int kSparePercent = 60;
// Doing without atomics is worth more of it.
constexpr int kPrivatePercent = 90;
// Beyond this, more slots no longer thin out collisions by enough to pay for their clearing.
constexpr int kMaxSharedSlots = 256;
// A bin is hot if it draws slots / kHotShare of the entries. Annexes are numbered in a byte.
constexpr int kHotShare = 256;
constexpr int kMinAnnexes = 96;
constexpr int64_t kEntriesWorthASplit = 8192;
constexpr int kSmallBlockThreads = 256;
constexpr int kMinWholeWalkBand = 4;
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
int64_t choose_splits(const Layout& layout, const TableShape& shape, int64_t table_bins,
                      int processors) {
  const int64_t jobs = layout.outer.size.value() * shape.bands.value() * shape.windows.value();
  const int64_t entries = layout.length() * shape.band();
  const int64_t worthwhile = entries / std::max(kEntriesWorthASplit, table_bins * shape.band());
  const int64_t per_round = processors / jobs;
  const int64_t needed = div_ceil(layout.length(), kMaxEntriesPerNarrowCell);
  const bool one_round_is_full = 8 * per_round * jobs >= 7 * int64_t{processors};
  const int64_t wanted =
      one_round_is_full ? per_round * div_ceil(needed, per_round) : 4 * int64_t{processors} / jobs;
  return std::max(needed, std::min(wanted, worthwhile));
}

// Whether many threads can update one cell at no extra cost. Counts and extremes can, so they only
// need a bank each.
bool bears_crowds(const Scatter& call) {
  return call.values.data == nullptr || is_extreme(call.reduce);
}

// Whether a cell could take more additions than a float32 may, with so many `slots` a bin. `walks`
// says that the entries are dealt out evenly to the threads; without it there is no bound.
bool outgrows_floats(const TableShape& shape, const Scatter& call, int slots, bool walks) {
  if (!sums_floats(call) || needs_64_bits(call)) return false;
  const int walkers = shape.threads / shape.band();
  const int pack = shape.reading == Reading::kPacked ? kValuePack : 1;
  // The steps before the first pack and after the last come on top.
  const int64_t of_thread =
      div_ceil<int64_t>(shape.split_length, int64_t{walkers} * pack) * pack + (pack > 1);
  const int64_t additions = std::min(of_thread * (shape.threads / slots), call.layout.length());
  return !walks || additions > max_float_additions(call);
}

// Spends the shared memory that one copy of the table leaves over on keeping threads apart.
void add_copies(TableShape& shape, const Scatter& call, int cell_bytes, int shared_bytes,
                bool walks) {
  const int64_t block_entries = shape.split_length * shape.band();
  const auto has_room = [&](int64_t slots, int percent) {
    const bool is_wide =
        slots == shape.threads && outgrows_floats(shape, call, shape.threads, walks);
    return (shape.window_bins + 1) * slots * cell_bytes << is_wide <=
           int64_t{shared_bytes} * percent / 100;
  };
  const auto fits = [&](int slots, int percent) {
    return has_room(slots, percent) && int64_t{shape.window_bins} * slots <= 2 * block_entries;
  };

  shape.slots = shape.band();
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
    shape.spill_states = div_ceil(shape.window_bins * shape.band(), kSpillsPerState);
  }
}

// If the slots are too few for crowded bins, spends the remaining shared memory on annexes. Then
// fills in the table's sizes.
void add_annexes(TableShape& shape, const Scatter& call, int cell_bytes, int shared_bytes) {
  shape.slot_shift = __builtin_ctz(shape.slots);
  shape.bin_bytes = shape.slots * cell_bytes << shape.wide_shift;
  shape.regular_cells = ((shape.window_bins + 1) * shape.slots << shape.wide_shift) + kBanks;
  const int regular_bytes = shape.regular_cells * cell_bytes + int{sizeof(TableFlags)} +
                            shape.spill_states * int{sizeof(uint32_t)};
  const int map_bytes = shape.window_bins + kBanks;
  if (!bears_crowds(call) && shape.slots < kBanks) {
    const int room = (shared_bytes - regular_bytes - map_bytes) / (kBanks * cell_bytes);
    shape.annexes = std::clamp(room, 0, kHotShare / shape.slots - 1);
  }
  shape.cells = shape.regular_cells + shape.annexes * kBanks;
  shape.shared_bytes = regular_bytes;
  if (shape.annexes > 0) shape.shared_bytes += shape.annexes * kBanks * cell_bytes + map_bytes;
}

}  // namespace

std::optional<TableShape> deal_to_tables(const Scatter& call, const DeviceLimits& limits,
                                         std::optional<int64_t> room, Splitting splitting) {
  const Layout& layout = call.layout;
  const int64_t bins = layout.bins.value();
  const int64_t inner = layout.inner.size.value();
  const int64_t capacity = room.value_or((bins + 1) * kMaxBand);
  if (bins == 0 || bins >= capacity * kMaxWindows ||
      (splitting == Splitting::kWhole && layout.length() > kMaxEntriesPerNarrowCell))
    return std::nullopt;

  int64_t band = std::min<int64_t>(ceil_power_of_two(inner), kMaxBand);
  const int64_t min_band = std::max<int64_t>(band * kMinBand / kMaxBand, 1);
  while (band > min_band && (bins + 1) * band > capacity) band /= 2;
  const auto is_too_wide = [&] {
    return 2 * layout.outer.size.value() * div_ceil(inner, band) <= limits.processors ||
           (bins + 1) * band > capacity;
  };
  while (splitting == Splitting::kWhole && band > kMinWholeWalkBand && is_too_wide()) band /= 2;
  const int64_t windows = div_ceil(bins, capacity / band - 1);
  if (windows > kMaxWindows) return std::nullopt;

  TableShape shape = {};
  shape.reading = choose_reading(call);
  shape.has_short_stride = has_short_stride(layout);
  shape.band_shift = __builtin_ctzll(band);
  shape.window_bins = static_cast<int>(div_ceil(bins, windows));
  shape.windows = Divisor(windows);
  shape.bands = Divisor(div_ceil(inner, band));
  const int64_t table_bins = room ? shape.window_bins : 0;
  // Small blocks overlap each other's start and end, if there are more than processors.
  const int64_t jobs = layout.outer.size.value() * shape.bands.value() * windows;
  const bool is_small = std::max(layout.length(), room ? bins : 0) * band <
                        (jobs > limits.processors ? kEntriesWorthASplit : kMaxBlockThreads);
  shape.threads = is_small ? kSmallBlockThreads : kMaxBlockThreads;

  // A split starts where a wave's loads are aligned, if the walk does.
  const int64_t granule = int64_t{limits.wave_size} * kCountPackBytes / band;
  const int64_t splits = splitting == Splitting::kWhole
                             ? 1
                             : choose_splits(layout, shape, table_bins, limits.processors);
  shape.split_length = div_ceil(div_ceil(layout.length(), splits), granule) * granule;
  shape.splits = Divisor(div_ceil(layout.length(), shape.split_length));
  if (shape.blocks(layout) > kMaxGridThreads / shape.threads) return std::nullopt;
  return shape;
}

std::optional<TableShape> fit_table(const Scatter& call, const DeviceLimits& limits,
                                    Splitting splitting) {
  const int cell_bytes = needs_64_bits(call) ? 8 : 4;
  const int64_t reserved = int64_t{sizeof(TableFlags)} + limits.shared_bytes / kSpillsPerState + 4;
  // Without an atomic instruction, crowded bins need annexes. So some of those, and their map, must
  // fit.
  const int64_t capacity =
      combines_natively(call)
          ? (limits.shared_bytes - reserved) / cell_bytes - kBanks
          : (limits.shared_bytes - reserved - int64_t{kMinAnnexes + 2} * kBanks * cell_bytes) /
                (cell_bytes + 1);
  auto dealt = deal_to_tables(call, limits, capacity, splitting);
  if (!dealt) return std::nullopt;
  TableShape& shape = *dealt;
  add_copies(shape, call, cell_bytes, limits.shared_bytes, /*walks=*/true);
  if (call.needs_fixed_order() && !shape.is_private()) return std::nullopt;
  add_annexes(shape, call, cell_bytes, limits.shared_bytes);
  // A band as wide as the block is private even where its wide cells have no room.
  if (shape.shared_bytes > limits.shared_bytes) return std::nullopt;
  return shape;
}

TableShape table_for_window(const Scatter& call, int window, int threads, int64_t entries,
                            int shared_bytes) {
  TableShape shape = {};
  shape.threads = threads;
  shape.window_bins = window;
  shape.split_length = entries;
  add_copies(shape, call, sizeof(uint32_t), shared_bytes, /*walks=*/false);
  add_annexes(shape, call, sizeof(uint32_t), shared_bytes);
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
  return kNames[static_cast<int>(shape.reading)][shape.is_private() ? 2 : shape.annexes > 0];
}

}  // namespace torch_tileops::gpu
