// The plain gather, which can also go in bin order, and the bounds check.
#include "gpu/gather/gather.h"
#include "gpu/gather/units.cuh"
#include "gpu/plans/plans.h"
#include "gpu/primitives/report.cuh"
#include "gpu/runtime/launch.cuh"

namespace torch_tileops::gpu {
namespace {

constexpr int kStepsInFlight = 8;

// For the derivative of max and min, whose elements are floats. Each step gets those elements of
// its bin's unit that it has won. Steps of one bin follow each other, and share their loads.
template <class Bits, class Step, int kCount, class Store>
TILEOPS_DEVICE void hand_to_winners(const Gather& call, int64_t origin,
                                    const Tile<Step, kCount>& offsets,
                                    const Tile<Step, kCount>& steps, Store store) {
  with_bits_of_width(call.width, [&](auto type) {
    using Element = decltype(type);
    if constexpr (kIsWidthOfAFloat<Element> && sizeof(Element) <= sizeof(Bits)) {
      constexpr int kPack = sizeof(Bits) / sizeof(Element);
      Aligned<Element, kPack> elements = {};
      Tile<Step, kPack> winners = {};
      TILEOPS_UNROLL
      for (int i = 0; i < kCount; ++i) {
        if (offsets[i] == kLost<Step>) {
          elements = {};
        } else if (i == 0 || offsets[i] != offsets[i > 0 ? i - 1 : 0]) {
          const int64_t offset = origin + static_cast<int64_t>(offsets[i]);
          elements = static_cast<const Aligned<Element, kPack>*>(call.target)[offset];
          const auto loaded =
              reinterpret_cast<const Aligned<int64_t, kPack>*>(call.winners)[offset];
          winners = tileops::cast<Step>(loaded.tile);
        }
        store(i, bit_cast<Unit<Bits>>(tileops::select(winners == steps[i], elements.tile, 0)));
      }
    }
  });
}

// Threads are numbered [outer, batch, step within the gap, column]. A thread's
// steps in its batch lie `gap` apart, so that each access coalesces with its neighbours'.
struct GatherGrid {
  Divisor batches, gap;
};

template <class Bits, class Step, int kCount>
__global__ void TILEOPS_LAUNCH_BOUNDS(Launcher::kLoopThreads, 4)
    gather_kernel(int64_t first_block, const TILEOPS_GRID_CONSTANT Gather call, GatherGrid grid,
                  ErrorSink errors, ErrorSink plan_errors) {
  const Layout& layout = call.layout;
  const Numbers& order = call.groups.order;

  const auto row = layout.inner.size.divide(own_item(first_block));
  const auto in_gap = grid.gap.divide(row.quotient);
  const auto [outer, batch] = grid.batches.divide(in_gap.quotient);
  const int64_t first = batch * grid.gap.value() * kCount + in_gap.remainder;
  if (outer >= layout.outer.size.value() || first >= layout.length()) return;
  const Point column = {outer, 0, row.remainder};
  Steps<Step, kCount> steps(first, grid.gap.value(), layout.length());
  if (order.data != nullptr) {
    Tile<Step, kCount> listed = {};
    if constexpr (sizeof(Step) == 4) {
      listed = tileops::gather(static_cast<const uint32_t*>(order.data), steps.at);
    } else {
      listed[0] = order[steps.at[0]];
    }
    steps.at = tileops::minimum(listed, layout.length() - 1);
    if (any(steps.at != listed)) report(plan_errors, [] { return damaged_plan(); });
  }
  Tile<Step, kCount> offsets;
  const auto has_bin = read_target_offsets(layout, column, steps.at, offsets);
  report_any(errors, layout, column, steps.at, !has_bin);

  const int64_t origin = layout.column_offset(kTarget, column);
  auto* values =
      settled(static_cast<Unit<Bits>*>(call.values) + layout.column_offset(kValues, column));
  const auto in_values = walk_offsets(layout, kValues, steps.at);
  // A step beyond the end repeats the last one, so its store needs no mask.
  const auto store = [&](int i, const Unit<Bits>& unit) {
    store_unit<Bits>(values + in_values[i], unit);
  };
  if (call.winners != nullptr) return hand_to_winners<Bits>(call, origin, offsets, steps.at, store);
  const auto units = tileops::gather(settled(static_cast<const Unit<Bits>*>(call.target) + origin),
                                     offsets, has_bin, first_bytes_as<Unit<Bits>>(call.fill));
  TILEOPS_UNROLL
  for (int i = 0; i < kCount; ++i) store(i, units[i]);
}

template <class Step, int kCount>
__global__ void __launch_bounds__(Launcher::kLoopThreads)
    check_kernel(const TILEOPS_GRID_CONSTANT Layout layout, int64_t gap, ErrorSink errors) {
  for_each_item(gap, [&](int64_t first) {
    const Steps<Step, kCount> steps(first, gap, layout.length());
    Tile<Step, kCount> bins;
    report_any(errors, layout, {}, steps.at, !read_bins(layout, {}, steps.at, bins));
  });
}

// Rescales the layout to count in the largest packs that its rows allow, and returns a pack's
// bytes.
int count_in_packs(Gather& call) {
  Layout& layout = call.layout;
  int pack = int{sizeof(Bits128)} / call.width;
  while (pack > 1 && !(moves_in_packs(layout, kValues, call.values, call.width, pack) &&
                       moves_in_packs(layout, kTarget, call.target, call.width, pack) &&
                       moves_in_packs(layout, kTarget, call.winners, sizeof(int64_t), pack))) {
    pack /= 2;
  }
  if (pack == 1) return call.width;
  for (int axis = 0; axis + 1 < layout.inner.end; ++axis) {
    for (const Operand operand : {kValues, kTarget}) layout.axes[axis].stride[operand] /= pack;
  }
  for (int part = 0; part < layout.part_count; ++part) layout.parts[part].target_stride /= pack;
  for (Divisor* size : {&layout.axes[layout.inner.end - 1].size, &layout.inner.size}) {
    *size = Divisor(size->value() / pack);
  }
  auto* fill = reinterpret_cast<char*>(&call.fill);
  for (int byte = call.width; byte < pack * call.width; ++byte)
    fill[byte] = fill[byte - call.width];
  return pack * call.width;
}

}  // namespace

void gather_entries(Gather call, GatherChoice choice, Context& context) {
  const Launcher launcher(context);
  const Layout& layout = call.layout;
  // The kernel with 32-bit steps cannot read a plan's 64-bit order, so such a plan is not used.
  if (!choice.by_bin || (call.groups.order.is_wide && !Numbers::need_64_bits(layout.length())))
    call.groups = {};
  if (choice.by_bin && !call.groups.exist())
    call.groups.order = order_rows(by_rows(layout), context);
  const int unit_bytes = count_in_packs(call);
  if (choice.window_bins > 0)
    return gather_by_windows(call, unit_bytes, choice.window_bins, context);
  // In bin order, neighbouring steps share their row.
  const int64_t gap =
      choice.by_bin
          ? 1
          : std::clamp<int64_t>(Launcher::kLoopThreads / layout.inner.size.value(), 1,
                                tileops::div_ceil<int64_t>(layout.length(), kStepsInFlight));
  with_element_of_width(unit_bytes, [&](auto bits) {
    with_steps<kStepsInFlight>(layout, [&](auto step, auto count) {
      const GatherGrid grid = {Divisor(tileops::div_ceil(layout.length(), gap * count)),
                               Divisor(gap)};
      const int64_t items = layout.columns() * grid.batches.value() * gap;
      launcher.run_blocks(tileops::div_ceil<int64_t>(items, Launcher::kLoopThreads),
                          gather_kernel<decltype(bits), decltype(step), count>,
                          Launcher::kLoopThreads, 0, call, grid,
                          launcher.errors(call.report_bad_index), launcher.errors(true));
    });
  });
}

void check_entries(const Layout& layout, Context& context) {
  const Launcher launcher(context);
  with_steps<kStepsInFlight>(layout, [&](auto step, auto count) {
    const auto gap = tileops::div_ceil<int64_t>(layout.length(), count);
    launcher.run_over(gap, check_kernel<decltype(step), count>, layout, gap, launcher.errors(true));
  });
}

}  // namespace torch_tileops::gpu
