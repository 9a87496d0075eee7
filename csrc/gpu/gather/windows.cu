// A gather from a target that outgrows the cache. It goes through the index once for each window of
// bins, and copies only that window's rows. Each row is then fetched once, with no sort.
#include "gpu/gather/gather.h"
#include "gpu/gather/units.cuh"
#include "gpu/primitives/report.cuh"
#include "gpu/runtime/launch.cuh"

namespace torch_tileops::gpu {
namespace {

constexpr int kWindowThreads = 128;
constexpr int kStepsEach = 4;
constexpr int kMaxBatch = kWindowThreads * kStepsEach;
constexpr int kUnitsInFlight = 4;
// So little that the blocks which run at one time are nearly all in one window.
constexpr int64_t kBytesPerBlock = 12 * 1024;

// Blocks are numbered [outer, window, batch].
struct WindowGrid {
  Divisor windows, batches;
  uint32_t window_bins, batch_steps;
};

// The rows that a block copies, in no order.
struct Copies {
  struct alignas(8) Row {
    uint32_t from, to;
  } rows[kMaxBatch];
  int count;
};

TILEOPS_DEVICE void list_copies(const Layout& layout, RangeOf<uint32_t> batch,
                                RangeOf<uint32_t> window, Copies& copies, ErrorSink errors) {
  using namespace tileops;
  const Steps<uint32_t, kStepsEach> steps(batch.begin + thread_idx_x(), kWindowThreads, batch.end);
  Tile<uint32_t, kStepsEach> bins;
  const auto has_bin = read_bins(layout, {}, steps.at, bins);
  report_any(errors, layout, {}, steps.at, !has_bin);
  // Steps that have no bin get the fill value, from the blocks of the first window.
  const auto is_taken = steps.exists & (select(has_bin, bins, 0) - window.begin < window.size());
  const auto in_values = walk_offsets(layout, kValues, steps.at);
  TILEOPS_UNROLL
  for (int i = 0; i < kStepsEach; ++i) {
    if (!is_taken[i]) continue;
    const int slot = atomic_add(&copies.count, 1, MemoryOrder::kRelaxed, MemoryScope::kBlock);
    copies.rows[slot] = {
        has_bin[i] ? static_cast<uint32_t>(layout.target_offset(bins[i])) : kLost<uint32_t>,
        in_values[i]};
  }
}

template <class Bits>
__global__ void TILEOPS_LAUNCH_BOUNDS(kWindowThreads, 8)
    windows_kernel(int64_t first_block, const TILEOPS_GRID_CONSTANT Gather call, WindowGrid grid,
                   ErrorSink errors) {
  using namespace tileops;
  const Layout& layout = call.layout;
  const auto [plane_and_window, batch] = grid.batches.divide(first_block + block_idx_x());
  const auto [outer, window] = grid.windows.divide(plane_and_window);
  auto& copies = *reinterpret_cast<Copies*>(dynamic_shared_memory());
  if (thread_idx_x() == 0) copies.count = 0;
  sync_block();
  list_copies(layout, piece<uint32_t>(layout.length(), grid.batch_steps, batch),
              piece<uint32_t>(layout.bins.value(), grid.window_bins, window), copies, errors);
  sync_block();

  const auto* target = settled(static_cast<const Unit<Bits>*>(call.target) +
                               layout.offset(kTarget, layout.outer, outer));
  auto* values =
      settled(static_cast<Unit<Bits>*>(call.values) + layout.offset(kValues, layout.outer, outer));
  // Threads go through [row, column] side by side.
  const auto width = static_cast<uint32_t>(layout.inner.size.value());
  const uint32_t count = copies.count, rows_apart = kWindowThreads / width,
                 columns_apart = kWindowThreads % width;
  uint32_t row = thread_idx_x() / width, column = thread_idx_x() % width;
  TILEOPS_NO_UNROLL
  while (row < count) {
    Tile<uint32_t, kUnitsInFlight> from, to;
    Mask<kUnitsInFlight> exists, has_bin;
    TILEOPS_UNROLL
    for (int i = 0; i < kUnitsInFlight; ++i) {
      const Copies::Row copy = copies.rows[minimum(row, count - 1)];
      exists[i] = row < count;
      has_bin[i] = copy.from != kLost<uint32_t>;
      from[i] = copy.from + column;
      to[i] = copy.to + column;
      column += columns_apart;
      row += rows_apart + (column >= width);
      column -= column >= width ? width : 0;
    }
    const auto units = gather(target, from, has_bin, first_bytes_as<Unit<Bits>>(call.fill));
    TILEOPS_UNROLL
    for (int i = 0; i < kUnitsInFlight; ++i) {
      if (exists[i]) store_unit<Bits>(values + to[i], units[i]);
    }
  }
}

}  // namespace

void gather_by_windows(const Gather& call, int unit_bytes, int64_t window_bins, Context& context) {
  using tileops::div_ceil;
  const Launcher launcher(context);
  const Layout& layout = call.layout;
  const int64_t windows = div_ceil(layout.bins.value(), window_bins);
  const int64_t batch_steps = std::clamp<int64_t>(
      kBytesPerBlock * windows / (layout.inner.size.value() * unit_bytes), 1, kMaxBatch);
  const WindowGrid grid = {Divisor(windows), Divisor(div_ceil(layout.length(), batch_steps)),
                           static_cast<uint32_t>(window_bins), static_cast<uint32_t>(batch_steps)};
  with_element_of_width(unit_bytes, [&](auto bits) {
    launcher.run_blocks(layout.outer.size.value() * windows * grid.batches.value(),
                        windows_kernel<decltype(bits)>, kWindowThreads, sizeof(Copies), call, grid,
                        launcher.errors(call.report_bad_index));
  });
}

}  // namespace torch_tileops::gpu
