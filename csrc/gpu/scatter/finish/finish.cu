// Merges a scatter's partial results, in a fixed order, into the target.
#include "gpu/runtime/launch.cuh"
#include "gpu/scatter/finish/column_end.cuh"
#include "gpu/scatter/finish/finish.h"

namespace torch_tileops::gpu {
namespace {

using tileops::Tile;

// 2^team_shift neighbouring lanes share a cell, so that a few cells with many partials do not queue
// up behind one thread's loads.
template <class Reducer>
__global__ void __launch_bounds__(Launcher::kLoopThreads)
    finish_kernel(const TILEOPS_GRID_CONSTANT Scatter call, Reducer reducer, Partials partials,
                  int team_shift, int64_t items, bool is_flat) {
  using Wide = typename Reducer::Wide;
  using Total = typename Wide::Cell;
  constexpr int kInFlight = 8;
  const Layout& layout = call.layout;
  const int team = 1 << team_shift;
  follow_kernel_before();
  for_each_item(items, [&](int64_t item) {
    const int64_t cell = item >> team_shift;
    const int member = static_cast<int>(item) & (team - 1);
    const bool exists = cell < layout.cells();
    int64_t origin = cell, stride = layout.cells();
    int64_t count = exists ? partials.count : 0;
    if (exists && partials.first_tables != nullptr) {
      const std::int32_t* tables = partials.first_tables + (cell >> partials.window_shift);
      stride = int64_t{1} << partials.window_shift;
      origin = tables[0] * stride + (cell & (stride - 1));
      count = tables[1] - tables[0];
    }

    const auto* cells = static_cast<const typename Reducer::Cell*>(partials.cells) + origin;
    Total total = Wide::identity();
    if (count == 1 && member == 0) total = Reducer::widen(*cells);
    for (int64_t first = member; count > 1 && first < count; first += kInFlight * team) {
      const auto numbers = Tile<int64_t, kInFlight>::iota() * team + first;
      const auto loaded =
          tileops::gather(cells, numbers * stride, numbers < count, Reducer::identity());
      for (const auto partial : loaded.elements)
        total = Wide::combine(total, Reducer::widen(partial));
    }
    total = tileops::wave_reduce(
        total, [](Total a, Total b) { return Wide::combine(a, b); }, team);
    if (exists && member == 0) finish_cell(call, reducer.wide(), total, cell, is_flat);
  });
}

template <class Reducer>
void finish_with(Reducer reducer, const Scatter& call, const Partials& partials,
                 const Launcher& launcher) {
  const DeviceLimits& limits = launcher.limits();
  const int64_t cells = call.layout.cells();
  const int64_t largest_team = std::min<int64_t>(
      {limits.wave_size, partials.count, int64_t{limits.processors} * kMaxBlockThreads / cells});
  const int team_shift = 63 - __builtin_clzll(std::max<int64_t>(largest_team, 1));
  // Whole waves, as every lane takes part in the shuffles.
  const int64_t items =
      tileops::div_ceil<int64_t>(cells << team_shift, limits.wave_size) * limits.wave_size;
  launcher.early().run_over(items, finish_kernel<Reducer>, call, reducer, partials, team_shift,
                            items, call.layout.has_flat_target());
}

}  // namespace

void finish(const Scatter& call, const Partials& partials, Context& context) {
  if (partials.cells == nullptr) return;
  with_reducer(call,
               [&](auto reducer) { finish_with(reducer, call, partials, Launcher(context)); });
}

}  // namespace torch_tileops::gpu
