// The grouped reduction. A thread takes a few neighbouring columns of one group, or of one chunk of
// the ladder, and neighbouring threads take the rest of each row. There is no atomic, and each
// element of the target is written once.
#pragma once

#include "gpu/primitives/report.cuh"
#include "gpu/runtime/launch.cuh"
#include "gpu/scatter/grouped/columns.cuh"
#include "gpu/scatter/grouped/grouped.h"

namespace torch_tileops::gpu {

// A block holds its registers until its longest group is done. So a block has only half this many
// threads, unless one group fills it.
inline constexpr int kMaxRowThreads = 128;

// Threads are numbered [slab, task, pack of the slab].
struct RowGrid {
  int level;  // of the ladder; above its top, the tasks are the groups
  int slabs;
  Divisor tasks, packs;
};

// How a kernel reads its rows, unless it has MessageRows.
struct PlainRows {
  static constexpr bool kNeedsWholeWaves = false;
  template <class Columns>
  static constexpr int kResidentBlocks = Columns::kIsLight
                                             ? (sizeof(typename Columns::Value) == 8 ? 9 : 10)
                                             : 7;

  template <class Columns, class Number>
  TILEOPS_DEVICE static bool add(Columns& columns, const Scatter& /*call*/, const RowList& /*list*/,
                                 const Loose<Number>& loose) {
    return columns.add_rows(loose);
  }
};

template <class Collector, int kPack, class Number, class Rows>
__global__ void TILEOPS_LAUNCH_BOUNDS(
    kMaxRowThreads, (Rows::template kResidentBlocks<Columns<Collector, kPack, Number>>))
    rows_kernel(int64_t first_block, const TILEOPS_GRID_CONSTANT Scatter call, Collector collector,
                RowList list, Ladder ladder, RowGrid grid, Chunks<typename Collector::State> chunks,
                ErrorSink errors) {
  // Few tasks need the level below, so the others go ahead while that level still runs.
  grid.level == 1 ? follow_kernel_before() : overlap_kernels();
  const bool is_last = grid.level > ladder.levels();

  const auto item = grid.packs.divide(static_cast<Number>(own_item(first_block)));
  const auto in_slab = grid.tasks.divide(static_cast<Number>(item.quotient));
  const auto turn = static_cast<Number>(in_slab.quotient),
             number = static_cast<Number>(in_slab.remainder);
  const bool has_turn = turn < static_cast<Number>(grid.slabs);
  if (!has_turn && !Rows::kNeedsWholeWaves) return;
  // Chunks go through the slabs backwards, so that they end with the one that the groups begin
  // with, which is then in the cache.
  const Number slab = !has_turn ? 0 : is_last ? turn : grid.slabs - 1 - turn;
  const Task task =
      !has_turn ? Task{}
      : is_last ? Task::of_range(call.layout, call.groups, number)
                : Task::of_chunk(call.layout, call.groups, ladder.rows_of(grid.level, number));
  if (task.is_damaged) report(errors, [] { return damaged_plan(); });
  const bool is_idle = task.group == kNoBin;
  if (Rows::kNeedsWholeWaves ? tileops::wave_ballot(!is_idle) == 0 : is_idle) return;

  typename Totals<Collector, kPack>::Memory memory;
  Columns<Collector, kPack, Number> columns(
      call, {collector, memory}, list, is_idle ? 0 : task.group,
      static_cast<Number>(slab * grid.packs.value() + item.remainder) * kPack);
  if (call.initial == Initial::kOperand && is_last && !is_idle && task.rows.size() > 0)
    columns.prefetch_target();
  RangeOf<Number> range = {static_cast<Number>(task.rows.begin),
                           static_cast<Number>(is_idle ? task.rows.begin : task.rows.end)};
  if (!Rows::add(columns, call, list, ladder.climb(range, 0, grid.level - 1))) {
    report(errors, [] { return damaged_plan(); });
  }
  if (is_idle) return;
  if (range.size() > 0) runtime::wait_for_kernel_before();
  TILEOPS_NO_UNROLL
  for (int rung = 1; range.size() > 0; ++rung) {
    columns.add_chunks(chunks, ladder.start(rung), ladder.rows_of(rung, 0).size(),
                       ladder.climb(range, rung, grid.level - 1));
  }
  is_last ? columns.write_target() : columns.write_chunk(chunks, ladder.start(grid.level) + number);
}

template <int kPack, class Number, class Rows = PlainRows, class Collector>
void reduce_rows(const Collector& collector, const Scatter& call, const RowList& list,
                 Context& context) {
  using State = typename Collector::State;
  const Launcher launcher(context);
  const Layout& layout = call.layout;
  const int64_t inner = layout.inner.size.value();
  const Ladder ladder = ladder_for(call, layout);
  Chunks<State> chunks = {};
  if (ladder.levels() > 0) {
    chunks = {context.allocate<State>(ladder.chunks() * inner),
              context.allocate<int64_t>(ladder.chunks())};
  }
  const int64_t packs = inner / kPack;
  const int slabs = slabs_for(call, packs, launcher.limits(), context.forced_strategy());
  const int threads = packs / slabs >= kMaxRowThreads ? kMaxRowThreads : kMaxRowThreads / 2;
  for (int level = 1; level <= ladder.levels() + 1; ++level) {
    const int64_t tasks =
        level > ladder.levels() ? range_count(layout, call.groups) : ladder.size(level);
    const RowGrid grid = {level, slabs, Divisor(tasks), Divisor(packs / slabs)};
    launcher.early().run_blocks(tileops::div_ceil<int64_t>(tasks * packs, threads),
                                rows_kernel<Collector, kPack, Number, Rows>, threads, 0, call,
                                collector, list, ladder, grid, chunks, launcher.errors(true));
  }
}

}  // namespace torch_tileops::gpu
