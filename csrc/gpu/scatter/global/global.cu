// One kernel clears the cells, adds to them and finishes them, so that a small call is one launch.
#include "gpu/messages/weights.cuh"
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

// The sources and weights of a few messages, whose loads are in flight beside those of the index.
template <class Value, int kCount>
class PendingMessages {
 public:
  PendingMessages() = default;

  template <class Step>
  TILEOPS_DEVICE PendingMessages(const Scatter& call, Point column,
                                 const Tile<Step, kCount>& steps) {
    const SourcePart& part = call.messages.parts[0];
    const auto source_at = [&](int i) {
      return part.values.as<const char>() + steps[i] * part.stride * width_of(part.values.type);
    };
    sources_ = {part.values.type, source_at, Mask<kCount>::full(true)};
    const int64_t first_weight = call.layout.column_offset(kWeight, column);
    const auto offsets = walk_offsets(call.layout, kWeight, steps);
    weights_ = load_weights<Value, 1, kCount>(call.messages.weight,
                                              [&](int i) { return first_weight + offsets[i]; });
  }

  // It reads those that are taken, and drops any with a bad source.
  TILEOPS_DEVICE Packs<Value, 1, kCount> values(const Scatter& call, Point column,
                                                Mask<kCount>& is_taken) const {
    const SourcePart& part = call.messages.parts[0];
    const auto sources = sources_.values(part.values.type);
    is_taken = is_taken &
               tileops::map([&](auto source) { return in_bounds(source[0], part.size); }, sources);
    const int64_t first_value = call.layout.column_offset(kValues, column);
    const auto address = [&](int i) {
      return call.values.as<const char>() +
             (first_value + sources[i][0] * part.source_stride) * width_of(call.values.type);
    };
    return tileops::map([](const auto& value, const auto& weight) { return value * weight; },
                        load_packs<Value, 1>(call.values.type, address, is_taken), weights_);
  }

 private:
  PendingPacks<int64_t, 1, kCount> sources_;
  Packs<Value, 1, kCount> weights_ = {};
};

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
template <class Step, int kCount, bool kHasMessages, class Reducer>
TILEOPS_DEVICE void add_entries(Portion portion, RangeOf<Step> window, const Scatter& call,
                                Reducer reducer, const GlobalShape& shape, Divisor batches,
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
    using Value = typename Reducer::Value;
    const auto pending = kHasMessages ? PendingPacks<Value, 1, kCount>{}
                                      : request_values<Value>(call, column, steps.at);
    const auto messages = kHasMessages ? PendingMessages<Value, kCount>(call, column, steps.at)
                                       : PendingMessages<Value, kCount>();
    Tile<Step, kCount> bins;
    const auto has_bin = read_bins(layout, column, steps.at, bins);
    auto is_taken = steps.exists & (item < items) & (bins - window.begin < window.size());
    Packs<Value, 1, kCount> values;
    if constexpr (kHasMessages) {
      values = messages.values(call, column, is_taken);
    } else {
      values = pending.values(call.values.type);
    }
    Tile<Step, kCount> destinations;
    Tile<Tile<typename Reducer::Cell, 1>, kCount> entries;
    TILEOPS_UNROLL
    for (int i = 0; i < kCount; ++i) {
      const auto destination =
          static_cast<Step>(bins[i] * static_cast<Step>(layout.inner.size.value()) +
                            static_cast<Step>(layout.cell_of(column, 0)));
      destinations[i] = is_taken[i] ? destination : Step{kLost<Step>};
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

template <class Reducer, class Step, int kCount, bool kHasMessages>
__global__ void TILEOPS_LAUNCH_BOUNDS(Launcher::kLoopThreads, Launcher::kResidentBlocks)
    global_kernel(Phases phases, const TILEOPS_GRID_CONSTANT Scatter call, Reducer reducer,
                  GlobalShape shape, Divisor batches, typename Reducer::Cell* cells,
                  ErrorSink errors) {
  phases.run([&](int phase, Portion portion) {
    if (phase == kClear) fill_cells(portion, cells, call.layout.cells(), Reducer::identity());
    if (phase >= kAdd && phase < kAdd + shape.windows) {
      const auto window = piece<Step>(call.layout.bins.value(), shape.window_bins, phase - kAdd);
      add_entries<Step, kCount, kHasMessages>(portion, window, call, reducer, shape, batches, cells,
                                              errors);
    }
    if (phase == kAdd + shape.windows) finish_cells(portion, call, reducer, shape, cells);
  });
}

template <class Step, int kCount, bool kHasMessages = false, class Reducer>
void launch_global(Reducer reducer, const Scatter& call, const GlobalShape& shape,
                   Context& context) {
  using Cell = typename Reducer::Cell;
  const Layout& layout = call.layout;
  Cell* cells = shape.is_direct ? call.target.as<Cell>() : context.allocate<Cell>(layout.cells());
  const Divisor batches(tileops::div_ceil<int64_t>(layout.length(), kCount));
  const Launcher launcher(context);
  launcher.run_phases_over(
      kAdd + shape.windows + shape.finishes,
      std::max(layout.columns() * batches.value(), layout.cells() / kCellsInFlight),
      shape.takes_planes_in_turn, global_kernel<Reducer, Step, kCount, kHasMessages>,
      shape.combines ? CellCombiner<Reducer, Step>::kBytes : 0, call, reducer, shape, batches,
      cells, launcher.errors(call.report_bad_index));
}

}  // namespace

void reduce_in_global_memory(const Scatter& call, const GlobalShape& shape, Context& context) {
  if (call.messages.exist())
    return launch_global<uint32_t, kEntriesInFlight, true>(Sum<double>{}, call, shape, context);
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
