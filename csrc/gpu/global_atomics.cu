// The scatter that is right for every layout: atomics on wide cells in global memory.
#include "gpu/combine.cuh"
#include "gpu/kernels.h"
#include "gpu/launch.cuh"
#include "gpu/report.cuh"

namespace torch_tileops::gpu {
namespace {

template <class Cell>
__global__ void fill_kernel(Cell* cells, int64_t count, Cell value) {
  for_each_item(count, [&](int64_t cell) { cells[cell] = value; });
}

template <class Reducer>
__global__ void __launch_bounds__(Launcher::kLoopThreads)
    global_atomics_kernel(const TILEOPS_GRID_CONSTANT Scatter call, Reducer reducer,
                          typename Reducer::Cell* cells, ErrorSink errors) {
  const Layout& layout = call.layout;
  // A thread holds its latest cell back, so that a bin that draws everything costs few atomics.
  int64_t held_place = kNoBin;
  auto held = Reducer::identity();
  const auto release = [&] {
    if (held_place != kNoBin)
      atomic_combine(reducer, cells + held_place, held, MemoryScope::kDevice);
  };
  for_each_item(layout.entries(), [&](int64_t entry) {
    const Point point = layout.point_of(entry);
    const auto cell = cell_at(call, reducer, point);
    const int64_t bin = layout.bin_at(point);
    if (bin == kNoBin) return report(errors, layout, point);
    const int64_t place =
        (point.outer * layout.bins.value() + bin) * layout.inner.size.value() + point.inner;
    if (place != held_place) release();
    held = place == held_place ? Reducer::combine(held, cell) : cell;
    held_place = place;
  });
  release();
}

}  // namespace

Partials reduce_in_global_memory(const Scatter& call, Context& context) {
  return with_reducer(call, [&](auto reducer) {
    using Wide = typename decltype(reducer)::Wide;
    using Cell = typename Wide::Cell;
    const int64_t count = call.layout.cells();
    Cell* cells = context.allocate<Cell>(count);
    const Launcher launcher(context);
    launcher.run_over(count, fill_kernel<Cell>, cells, count, Wide::identity());
    launcher.run_over(call.layout.entries(), global_atomics_kernel<Wide>, call, reducer.wide(),
                      cells, launcher.errors(call.report_bad_index));
    return Partials{cells, 1, true};
  });
}

}  // namespace torch_tileops::gpu
