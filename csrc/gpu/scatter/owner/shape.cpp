#include <algorithm>

#include "core/accuracy.h"
#include "core/collectors.h"
#include "gpu/primitives/alignment.h"
#include "gpu/scatter/owner/owner.h"

namespace torch_tileops::gpu {
namespace {

using tileops::div_ceil;

// The policy, chosen for an H100. If all entries are in one bin, one block lists them all and loads
// a whole band. That must take under ten times as long as even bins, which bounds the walk, and the
// loads that it leaves a thread. A larger call takes longer anyway, and so bears more of them.
constexpr int64_t kLongestWalk = 24576;
constexpr int64_t kFewestCrowdedLoads = 128, kMostCrowdedLoads = 256;
constexpr int64_t kLoadsPerCrowdedLoad = 16;  // on a processor, with even bins
constexpr int kWidestBand = 256;              // bytes
constexpr int kFewestThreads = 256;
// Each block pays for the whole index, so a processor gets one. Two overlap each other's waits,
// which pays if the walk is short and the loads are many.
constexpr int64_t kLongestWalkOfTwoBlocks = 8192;
constexpr int64_t kLoadsWorthTwoBlocks = 2048;
static_assert(kLongestWalk <= int64_t{kMaxStepsPerThread} * kMaxBlockThreads);

bool has_short_call(const Scatter& call, const Layout& rows) {
  const int64_t step_bytes = rows.step_axis().stride[kValues] * width_of(call.values.type);
  return rows.length() <= kLongestWalk && rows.bins.value() > 0 && call.values.data != nullptr &&
         !call.messages.exist() && rows.part_count == 1 && rows.outer.rank() <= 1 &&
         rows.walk.rank() == 1 && rows.inner.rank() <= 2 && rows.fits_32_bits() &&
         !Numbers::need_64_bits(step_bytes);
}

// The widest team that leaves at most a fifth of all bands' threads idle.
int team_for(int64_t packs, int64_t most) {
  const int64_t widest = ceil_power_of_two(most + 1) / 2;
  int64_t team = std::min(ceil_power_of_two(packs), widest);
  while (4 * team > widest && 4 * div_ceil(packs, team) * team > 5 * packs) team /= 2;
  return static_cast<int>(team);
}

// Lays out shared memory, which may narrow the window. False if there is too little.
bool divide_shared_memory(OwnerShape& shape, int64_t length, int state_bytes,
                          const DeviceLimits& limits) {
  constexpr int kWord = sizeof(uint32_t), kAlignment = 16;
  constexpr int kShortListBytes = kShortGroup * sizeof(std::uint16_t);
  const int steps = static_cast<int>(length);
  const int row_bytes = shape.pack * state_bytes << shape.team_shift;
  const int pieces =
      std::max(shape.threads >> shape.team_shift, div_ceil(steps, kMaxFloatAdditions));
  const int list_bytes = (steps + kShortestPiece) * kWord;
  const int scan_bytes = (1 + shape.threads / limits.wave_size) * kWord;
  const int fixed_bytes = pieces * row_bytes + kAlignment + list_bytes + scan_bytes;
  const int bin_bytes = row_bytes + kShortListBytes + (1 + shape.counters_per_bin) * kWord;
  const int room = (limits.shared_bytes - fixed_bytes) / bin_bytes;
  if (room < std::min(shape.window_bins, kBanks)) return false;
  shape.window_bins = std::min(shape.window_bins, room);
  shape.short_lists_at =
      div_ceil((shape.window_bins + pieces) * row_bytes, kAlignment) * kAlignment;
  shape.list_at = shape.short_lists_at + shape.window_bins * kShortListBytes;
  shape.counters_at = shape.list_at + list_bytes;
  shape.shared_bytes = fixed_bytes + shape.window_bins * bin_bytes;
  return true;
}

}  // namespace

std::optional<OwnerShape> fit_owner(const Scatter& call, const Layout& rows,
                                    const DeviceLimits& limits) {
  if (!has_short_call(call, rows)) return std::nullopt;
  const int64_t length = rows.length(), bins = rows.bins.value();
  const int state_bytes = with_collector(
      call, [](auto collector) { return int{sizeof(typename decltype(collector)::State)}; });
  OwnerShape shape = {};
  const bool has_packs =
      moves_in_packs(rows, kValues, call.values) && moves_in_packs(rows, kTarget, call.target);
  shape.pack = has_packs ? kValuePack : 1;

  const int64_t loads = rows.entries() / shape.pack / limits.processors;
  // Wide states leave registers for half as many loads in flight.
  const int64_t crowded_loads =
      std::clamp(loads / kLoadsPerCrowdedLoad, kFewestCrowdedLoads, kMostCrowdedLoads) /
      (state_bytes > 4 ? 2 : 1);
  const int64_t packs = rows.inner.size.value() / shape.pack;
  const int team =
      team_for(packs, std::min<int64_t>({kWidestBand / shape.pack / width_of(call.values.type),
                                         kBanks, crowded_loads * kMaxBlockThreads / 2 / length}));
  shape.team_shift = __builtin_ctz(team);
  shape.bands = Divisor(div_ceil<int64_t>(packs, team));

  const int side_by_side =
      length <= kLongestWalkOfTwoBlocks && loads > kLoadsWorthTwoBlocks ? 2 : 1;
  const int64_t windows = std::max<int64_t>(
      int64_t{side_by_side} * limits.processors / rows.outer.size.value() / shape.bands.value(), 1);
  shape.window_bins =
      static_cast<int>(std::min(div_ceil(bins, windows), int64_t{1} << kLocalBinBits));
  const int64_t busy =
      std::max({div_ceil<int64_t>(length, kMaxStepsPerThread), length * team / crowded_loads,
                length * shape.window_bins / bins * team / kShortestPiece});
  shape.threads = static_cast<int>(std::clamp<int64_t>(ceil_power_of_two(busy), kFewestThreads,
                                                       kMaxBlockThreads / side_by_side));
  shape.counters_per_bin = call.needs_fixed_order() ? shape.threads / limits.wave_size : 1;

  if (!divide_shared_memory(shape, length, state_bytes, limits)) return std::nullopt;
  shape.windows = Divisor(div_ceil<int64_t>(bins, shape.window_bins));
  if (shape.blocks(rows) > kMaxGridThreads / kMaxBlockThreads) return std::nullopt;
  return shape;
}

}  // namespace torch_tileops::gpu
