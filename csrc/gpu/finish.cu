// The last kernel of every scatter: merges the partial results, in a fixed order, into the target.
#include "core/finish.h"
#include "gpu/kernels.h"
#include "gpu/launch.cuh"

namespace torch_tileops::gpu {
namespace {

// 2^team_shift neighbouring lanes share a cell, so that a few cells with many partials do not queue
// up behind one thread's loads.
template <class Reducer>
__global__ void __launch_bounds__(Launcher::kLoopThreads)
    finish_kernel(const TILEOPS_GRID_CONSTANT Scatter call, Reducer reducer,
                  const typename Reducer::Cell* partials, int64_t partial_count, int team_shift,
                  int64_t items) {
  using Wide = typename Reducer::Wide;
  using Total = typename Wide::Cell;
  constexpr int kInFlight = 8;
  const Layout& layout = call.layout;
  const int64_t cells = layout.cells();
  const int team = 1 << team_shift;
  for_each_item(items, [&](int64_t item) {
    const int64_t cell = item >> team_shift;
    const int member = static_cast<int>(item) & (team - 1);
    Total total = Wide::identity();
    for (int64_t first = member; cell < cells && first < partial_count; first += kInFlight * team) {
      typename Reducer::Cell loaded[kInFlight];
      TILEOPS_UNROLL
      for (int i = 0; i < kInFlight; ++i) {
        const int64_t partial = first + i * team;
        loaded[i] =
            partial < partial_count ? partials[partial * cells + cell] : Reducer::identity();
      }
      TILEOPS_UNROLL
      for (const auto partial : loaded) total = Wide::combine(total, Reducer::widen(partial));
    }
    total = tileops::wave_reduce(
        total, [](Total a, Total b) { return Wide::combine(a, b); }, team);
    if (cell >= cells || member != 0) return;

    const auto row = layout.inner.size.divide(cell);
    const auto [outer, bin] = layout.bins.divide(row.quotient);
    const Point column = {outer, 0, row.remainder};
    Ending(call).apply(reducer.wide(), total, call.target,
                       layout.offset(kTarget, column) + layout.target_offset(bin),
                       layout.offset(kCounts, column) + bin * call.count_stride);
  });
}

template <class Reducer>
void finish_with(Reducer reducer, const Scatter& call, const Partials& partials,
                 const Launcher& launcher) {
  const DeviceLimits& limits = launcher.limits();
  const int64_t cells = call.layout.cells();
  const int64_t largest_team = std::min<int64_t>(
      {limits.wave_size, partials.count, int64_t{limits.processors} * kMaxTableThreads / cells});
  const int team_shift = 63 - __builtin_clzll(std::max<int64_t>(largest_team, 1));
  // Whole waves, as every lane takes part in the shuffles.
  const int64_t items =
      tileops::div_ceil<int64_t>(cells << team_shift, limits.wave_size) * limits.wave_size;
  launcher.run_over(items, finish_kernel<Reducer>, call, reducer,
                    static_cast<const typename Reducer::Cell*>(partials.cells), partials.count,
                    team_shift, items);
}

}  // namespace

void finish(const Scatter& call, const Partials& partials, Context& context) {
  with_reducer(call, [&](auto reducer) {
    const Launcher launcher(context);
    if (partials.are_wide) return finish_with(reducer.wide(), call, partials, launcher);
    finish_with(reducer, call, partials, launcher);
  });
}

}  // namespace torch_tileops::gpu
