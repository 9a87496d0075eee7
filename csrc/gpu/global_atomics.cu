// The scatter that is right for every layout: atomics on cells in global memory. One kernel clears
// them, adds to them and finishes them, so that a small call is a single launch.
#include "gpu/cell_cache.cuh"
#include "gpu/global_cells.cuh"
#include "gpu/kernels.h"
#include "gpu/launch.cuh"
#include "gpu/packs.cuh"
#include "gpu/report.cuh"

namespace torch_tileops::gpu {
namespace {

enum Phase : std::uint8_t { kClear, kAdd, kFinish };

constexpr int kStepsInFlight = 4;

template <class Value, class Step, int kCount>
TILEOPS_DEVICE PendingPacks<Value, 1, kCount> request_values(const Scatter& call, Point column,
                                                             const Tile<Step, kCount>& steps) {
  if (call.values.data == nullptr) return {};
  const int width = width_of(call.values.type);
  const char* origin =
      call.values.as<const char>() + call.layout.column_offset(kValues, column) * width;
  const auto offsets = walk_offsets(call.layout, kValues, steps);
  return {call.values.type, [&](int i) { return origin + uint64_t{offsets[i]} * width; },
          Mask<kCount>::full(true)};
}

// An item is a few consecutive steps of one column, and items are numbered [outer, batch, column].
// A block takes a span of them, so that its cache suits one stretch of the index.
template <class Step, int kCount, class Reducer>
TILEOPS_DEVICE void add_entries(const Scatter& call, Reducer reducer, const GlobalShape& shape,
                                Divisor batches, typename Reducer::Cell* cells, ErrorSink errors) {
  const Layout& layout = call.layout;
  const int64_t items = layout.columns() * batches.value();
  const int64_t span = (items / tileops::grid_dim_x() / kBanks + 1) * kBanks;
  const int64_t begin = tileops::block_idx_x() * span;
  const int64_t end = tileops::minimum(begin + span, items);
  if (begin >= end) return;

  CellCache<Reducer, Step> cache(reducer, cells, shape.caches);
  TILEOPS_NO_UNROLL
  for (int64_t item = begin + tileops::thread_idx_x(); item < end; item += Launcher::kLoopThreads) {
    const auto row = layout.inner.size.divide(item);
    const auto [outer, batch] = batches.divide(row.quotient);
    const Point column = {outer, 0, row.remainder};
    const Steps<Step, kCount> steps(batch * kCount, 1, layout.length());
    const auto pending = request_values<typename Reducer::Value>(call, column, steps.at);
    Tile<Step, kCount> bins;
    const auto has_bin = read_bins(layout, column, steps.at, bins);
    const auto places = bins * static_cast<Step>(layout.inner.size.value()) +
                        static_cast<Step>(layout.cell_of(column, 0));
    const auto values = pending.values(call.values.type);
    const auto added = Tile<typename Reducer::Cell, kCount>::generate([&](int i) {
      const auto cell = reducer.encode(call.values.data == nullptr ? 1 : values[i][0]);
      return has_bin[i] && steps.exists[i] ? cell : Reducer::identity();
    });
    cache.add(places, added);
    report_any(errors, layout, column, steps.at, !has_bin);
  }
  cache.close();
}

template <class Reducer, class Step, int kCount>
__global__ void TILEOPS_LAUNCH_BOUNDS(Launcher::kLoopThreads, Launcher::kResidentBlocks)
    global_kernel(Phases phases, const TILEOPS_GRID_CONSTANT Scatter call, Reducer reducer,
                  GlobalShape shape, Divisor batches, typename Reducer::Cell* cells,
                  ErrorSink errors) {
  if (phases.enter(kClear)) clear_cells(call.layout, shape, cells, Reducer::identity());
  if (phases.enter(kAdd)) add_entries<Step, kCount>(call, reducer, shape, batches, cells, errors);
  if (phases.enter(kFinish)) finish_cells(call, reducer, shape, cells);
}

template <class Step, int kCount, class Reducer>
void reduce_with(Reducer reducer, const Scatter& call, const GlobalShape& shape, Context& context) {
  using Cell = typename Reducer::Cell;
  const Layout& layout = call.layout;
  Cell* cells = place_cells<Cell>(call, shape, context);
  const Divisor batches(tileops::div_ceil<int64_t>(layout.length(), kCount));
  const int64_t cell_items =
      shape.cells == Cells::kReached ? layout.entries() : layout.cells() / kCellsInFlight;
  const Launcher launcher(context);
  launcher.run_phases_over(shape.finishes ? kFinish : kAdd,
                           std::max(layout.columns() * batches.value(), cell_items),
                           shape.takes_planes_in_turn, global_kernel<Reducer, Step, kCount>,
                           shape.caches ? CellCache<Reducer, Step>::kBytes : 0, call, reducer,
                           shape, batches, cells, launcher.errors(call.report_bad_index));
}

}  // namespace

void reduce_in_global_memory(const Scatter& call, const GlobalShape& shape, Context& context) {
  with_reducer(call, [&](auto reducer) {
    if (!shape.fits_32_bits)
      return reduce_with<uint64_t, kStepsInFlight / 2>(reducer.wide(), call, shape, context);
    if (shape.is_wide)
      return reduce_with<uint32_t, kStepsInFlight>(reducer.wide(), call, shape, context);
    reduce_with<uint32_t, kStepsInFlight>(reducer, call, shape, context);
  });
}

}  // namespace torch_tileops::gpu
