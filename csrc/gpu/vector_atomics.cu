// Float sums of rows, by atomics on four float32 cells at once.
#include "gpu/combine.cuh"
#include "gpu/global_cells.cuh"
#include "gpu/kernels.h"
#include "gpu/launch.cuh"
#include "gpu/packs.cuh"
#include "gpu/report.cuh"

namespace torch_tileops::gpu {
namespace {

enum Phase : std::uint8_t { kClear, kAdd, kAddTiny, kFinish };

constexpr int kStepsInFlight = 2;
constexpr int kSpillShift = 11;

using Values = Tile<float, kValuePack>;

// The cells are [copy, outer, bin, pack], and items are numbered [outer, first step, pack].
struct Sums {
  float* cells;
  int64_t copy_length;
  int copies, spills;
  Divisor packs, gap;
  uint32_t* met_tiny;
};

// A crowded bin's sum would grow until it rounds most of each value away. So now and then, an entry
// moves what it finds to one of the last copies.
TILEOPS_DEVICE void spill(float* cells, float* into) {
  TILEOPS_NO_UNROLL
  for (int i = 0; i < kValuePack; ++i) {
    const float sum = tileops::atomic_xchg(cells + i, 0.0F, MemoryOrder::kRelaxed);
    combine_in_global(Sum<float>{}, into + i, sum);
  }
}

// Calls add(step, place, values) for each pack of each entry that has a bin, with its place in a
// copy.
template <bool kIsPacked, class Add>
TILEOPS_DEVICE void for_each_pack(const Scatter& call, const Sums& sums, ErrorSink errors,
                                  Add add) {
  const Divisor &packs = sums.packs, &gap = sums.gap;
  const Layout& layout = call.layout;
  for_each_item(layout.outer.size.value() * gap.value() * packs.value(), [&](int64_t item) {
    const auto row = packs.divide(item);
    const auto [outer, first] = gap.divide(row.quotient);
    const Point column = {outer, 0, row.remainder * kValuePack};
    const Steps<uint32_t, kStepsInFlight> steps(first, gap.value(), layout.length());
    const int width = width_of(call.values.type);
    const char* origin =
        settled(call.values.as<const char>() + layout.column_offset(kValues, column) * width);
    const auto offsets = walk_offsets(layout, kValues, steps.at);
    const auto row_at = [&](int i) { return origin + uint64_t{offsets[i]} * width; };

    Tile<Values, kStepsInFlight> rows;
    if constexpr (kIsPacked) {
      rows = load_packs<float, kValuePack>(call.values.type, row_at, steps.exists.full(true));
    } else {
      const int64_t stride = layout.axes[layout.inner.begin].stride[kValues] * width;
      const int64_t left = layout.inner.size.value() - column.inner;
      const auto elements = load_packs<float, 1>(
          call.values.type, [&](int i) { return row_at(i / kValuePack) + i % kValuePack * stride; },
          Mask<kStepsInFlight * kValuePack>::generate(
              [&](int i) { return i % kValuePack < left; }));
      TILEOPS_UNROLL
      for (int i = 0; i < elements.kSize; ++i)
        rows[i / kValuePack][i % kValuePack] = elements[i][0];
    }

    Tile<uint32_t, kStepsInFlight> bins;
    const auto has_bin = read_bins(layout, column, steps.at, bins);
    TILEOPS_UNROLL
    for (int i = 0; i < kStepsInFlight; ++i) {
      if (!has_bin[i] || !steps.exists[i]) continue;
      const int64_t group = outer * layout.bins.value() + bins[i];
      add(steps.at[i], (group * packs.value() + row.remainder) * kValuePack, rows[i]);
    }
    report_any(errors, layout, column, steps.at, !has_bin);
  });
}

// Even a zero would flush a subnormal sum, so tiny values wait until the others are in.
template <bool kIsPacked>
__global__ void TILEOPS_LAUNCH_BOUNDS(Launcher::kLoopThreads, Launcher::kResidentBlocks)
    vector_kernel(Phases phases, const TILEOPS_GRID_CONSTANT Scatter call, GlobalShape global,
                  Sums sums, ErrorSink errors) {
  using namespace tileops;
  if (phases.enter(kClear)) {
    fill_cells(sums.cells, (sums.copies + sums.spills) * sums.copy_length, 0.0F);
    fill_cells(sums.met_tiny, 1, 0U);
  }
  if (phases.enter(kAdd)) {
    for_each_pack<kIsPacked>(call, sums, errors, [&](uint32_t step, int64_t place, Values values) {
      if (any(map([](float x) { return x != 0 && is_tiny(x); }, values))) {
        atomic_store(sums.met_tiny, 1, MemoryOrder::kRelaxed);
        values = map([](float x) { return is_tiny(x) ? 0 : x; }, values);
      }
      float* cells = sums.cells + (step & (sums.copies - 1)) * sums.copy_length + place;
      if (!vendor::try_add_four(cells, values.elements)) {
        for (int i = 0; i < kValuePack; ++i) combine_in_global(Sum<float>{}, cells + i, values[i]);
      }
      if (sums.spills > 0 && step * 0x9e3779b9U >> (32 - kSpillShift) == 0) {
        const int64_t copy = sums.copies + (step & (sums.spills - 1));
        spill(cells, sums.cells + copy * sums.copy_length + place);
      }
    });
  }
  if (phases.enter(kAddTiny) && atomic_load(sums.met_tiny, MemoryOrder::kRelaxed) != 0) {
    for_each_pack<kIsPacked>(call, sums, {}, [&](uint32_t /*step*/, int64_t place, Values values) {
      for (int i = 0; i < kValuePack; ++i) {
        if (is_tiny(values[i])) combine_in_global(Sum<float>{}, sums.cells + place + i, values[i]);
      }
    });
  }
  if (phases.enter(kFinish)) finish_cells(call, Sum<float>{}, global, sums.cells);
}

}  // namespace

Partials reduce_by_vector_atomics(const Scatter& call, const VectorShape& shape,
                                  const GlobalShape& global, Context& context) {
  const Layout& layout = call.layout;
  const Divisor packs(tileops::div_ceil<int64_t>(layout.inner.size.value(), kValuePack));
  const Divisor gap(tileops::div_ceil<int64_t>(layout.length(), kStepsInFlight));
  const int64_t pitch = packs.value() * kValuePack;
  const int64_t length = layout.outer.size.value() * layout.bins.value() * pitch;
  const int64_t count = (shape.copies + shape.spills) * length;
  float* cells =
      shape.is_direct ? place_cells<float>(call, global, context) : context.allocate<float>(count);
  const Sums sums = {
      cells, length, shape.copies, shape.spills, packs, gap, context.allocate<uint32_t>(1)};
  const Launcher launcher(context);
  launcher.run_phases_over(
      shape.is_direct && global.finishes ? kFinish : kAddTiny,
      std::max(layout.outer.size.value() * gap.value() * packs.value(), count / kCellsInFlight),
      /*needs_short_blocks=*/false,
      moves_in_packs(layout, kValues, call.values) ? vector_kernel<true> : vector_kernel<false>, 0,
      call, global, sums, launcher.errors(call.report_bad_index));
  return {shape.is_direct ? nullptr : cells, shape.copies + shape.spills, pitch};
}

}  // namespace torch_tileops::gpu
