// One kernel clears the cells, adds to them and finishes them, so that a small call is one launch.
#include "gpu/primitives/batch_slots.cuh"
#include "gpu/primitives/packs.cuh"
#include "gpu/primitives/report.cuh"
#include "gpu/runtime/launch.cuh"
#include "gpu/scatter/global/cells.cuh"
#include "gpu/scatter/global/global.h"

namespace torch_tileops::gpu {
namespace {

constexpr int kEntriesInFlight = 4;

template <class Reducer, class Destination>
using CellCombiner = BatchCombiner<Reducer, Destination, 1, 11>;
static_assert(CellCombiner<Sum<double>, uint32_t>::Slots::kSlots >=
              2 * kEntriesInFlight * Launcher::kLoopThreads);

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

// Applies the entries to their cells. An extreme reads its cell first, and all of those loads start
// before any atomic.
template <class Reducer, class Cell, class Destination, int kCount>
TILEOPS_DEVICE void send(Reducer reducer, Cell* cells,
                         const Tile<Destination, kCount>& destinations,
                         const Tile<Tile<Cell, 1>, kCount>& entries) {
  using namespace tileops;
  constexpr bool kIsExtreme = !Reducer::kCellIsValue;
  const auto seen = Tile<Cell, kCount>::generate([&](int i) {
    const bool is_read = kIsExtreme && destinations[i] != kLost<Destination>;
    return is_read ? atomic_load(cells + destinations[i], MemoryOrder::kRelaxed)
                   : Reducer::identity();
  });
  TILEOPS_UNROLL
  for (int i = 0; i < kCount; ++i) {
    if (destinations[i] == kLost<Destination>) continue;
    if constexpr (kIsExtreme) {
      if (entries[i][0] > seen[i])
        atomic_max(cells + destinations[i], entries[i][0], MemoryOrder::kRelaxed);
    } else {
      atomic_combine(reducer, cells + destinations[i], entries[i][0], MemoryScope::kDevice);
    }
  }
}

// An item is a few consecutive steps of one column, and items are numbered [outer, batch, column].
template <class Step, int kCount, class Reducer>
TILEOPS_DEVICE void add_entries(Portion portion, const Scatter& call, Reducer reducer,
                                const GlobalShape& shape, Divisor batches,
                                typename Reducer::Cell* cells, ErrorSink errors) {
  const Layout& layout = call.layout;
  const int64_t items = layout.columns() * batches.value();
  CellCombiner<Reducer, Step> combiner(reducer);
  if (shape.combines) forget_recent();
  for_each_item_in_whole_blocks(portion, items, [&](int64_t item) {
    const auto row = layout.inner.size.divide(tileops::minimum(item, items - 1));
    const auto split = batches.divide(row.quotient);
    const Point column = {split.quotient, 0, row.remainder};
    const Steps<Step, kCount> steps(split.remainder * kCount, 1, layout.length());
    const auto pending = request_values<typename Reducer::Value>(call, column, steps.at);
    Tile<Step, kCount> bins;
    const auto has_bin = read_bins(layout, column, steps.at, bins);
    const auto values = pending.values(call.values.type);
    Tile<Step, kCount> destinations;
    Tile<Tile<typename Reducer::Cell, 1>, kCount> entries;
    TILEOPS_UNROLL
    for (int i = 0; i < kCount; ++i) {
      const auto destination =
          static_cast<Step>(bins[i] * static_cast<Step>(layout.inner.size.value()) +
                            static_cast<Step>(layout.cell_of(column, 0)));
      destinations[i] =
          has_bin[i] && steps.exists[i] && item < items ? destination : Step{kLost<Step>};
      if constexpr (kLocates<Reducer>) {
        entries[i][0] = reducer.locate(reducer.keys.encode(values[i][0]), steps.at[i]);
      } else {
        entries[i][0] = reducer.encode(call.values.data == nullptr ? 1 : values[i][0]);
      }
    }
    // Consecutive entries of one bin are combined in registers.
    TILEOPS_UNROLL
    for (int i = 1; i < kCount; ++i) {
      if (destinations[i] != destinations[i - 1]) continue;
      entries[i][0] = Reducer::combine(entries[i - 1][0], entries[i][0]);
      destinations[i - 1] = kLost<Step>;
    }
    if (shape.combines && is_crowded(destinations, item, layout.inner.size.value()))
      combiner.combine(destinations, entries);
    send(reducer, cells, destinations, entries);
    report_any(errors, layout, column, steps.at, !has_bin);
  });
}

template <class Reducer, class Step, int kCount>
__global__ void TILEOPS_LAUNCH_BOUNDS(Launcher::kLoopThreads, Launcher::kResidentBlocks)
    global_kernel(Phases phases, const TILEOPS_GRID_CONSTANT Scatter call, Reducer reducer,
                  GlobalShape shape, Divisor batches, typename Reducer::Cell* cells,
                  ErrorSink errors) {
  phases.run([&](int phase, Portion portion) {
    if (phase == kClear) fill_cells(portion, cells, call.layout.cells(), Reducer::identity());
    if (phase == kAdd)
      add_entries<Step, kCount>(portion, call, reducer, shape, batches, cells, errors);
    if (phase == kFinish) finish_cells(portion, call, reducer, shape, cells);
  });
}

template <class Step, int kCount, class Reducer>
void launch_global(Reducer reducer, const Scatter& call, const GlobalShape& shape,
                   Context& context) {
  using Cell = typename Reducer::Cell;
  const Layout& layout = call.layout;
  Cell* cells = shape.is_direct ? call.target.as<Cell>() : context.allocate<Cell>(layout.cells());
  const Divisor batches(tileops::div_ceil<int64_t>(layout.length(), kCount));
  const Launcher launcher(context);
  launcher.run_phases_over(
      1 + (shape.finishes ? kFinish : kAdd),
      std::max(layout.columns() * batches.value(), layout.cells() / kCellsInFlight),
      shape.takes_planes_in_turn, global_kernel<Reducer, Step, kCount>,
      shape.combines ? CellCombiner<Reducer, Step>::kBytes : 0, call, reducer, shape, batches,
      cells, launcher.errors(call.report_bad_index));
}

}  // namespace

void reduce_in_global_memory(const Scatter& call, const GlobalShape& shape, Context& context) {
  if (call.second != nullptr) {
    return with_located_extreme(call, [&](auto reducer) {
      launch_global<uint32_t, kEntriesInFlight>(reducer, call, shape, context);
    });
  }
  with_reducer(call, [&](auto reducer) {
    using Reducer = decltype(reducer);
    if constexpr (!std::is_same_v<Reducer, Product<typename Reducer::Value>>) {  // never chosen
      if (!shape.fits_32_bits)
        return launch_global<uint64_t, kEntriesInFlight / 2>(reducer.wide(), call, shape, context);
      if constexpr (!std::is_same_v<Reducer, Sum<float>>) {  // always wide
        if (!shape.is_wide)
          return launch_global<uint32_t, kEntriesInFlight>(reducer, call, shape, context);
      }
      launch_global<uint32_t, kEntriesInFlight>(reducer.wide(), call, shape, context);
    }
  });
}

}  // namespace torch_tileops::gpu
