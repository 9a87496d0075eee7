// A block takes a span. Only one that has loops to drop needs barriers to copy it.
#include "gpu/loops/loops.h"
#include "gpu/primitives/block.cuh"
#include "gpu/runtime/launch.cuh"

namespace torch_tileops::gpu {
namespace {

enum EdgePhase : std::uint8_t { kCountEdges, kScanEdgeCounts };

constexpr int kEdgeScanBytes = kMaxWavesPerBlock * sizeof(int64_t);

template <class Body>
TILEOPS_DEVICE void for_each_of(Range range, Body body) {
  for (int64_t i = range.begin + tileops::thread_idx_x(); i < range.end;
       i += tileops::block_dim_x())
    body(i);
}

__global__ void TILEOPS_LAUNCH_BOUNDS(Launcher::kLoopThreads, Launcher::kResidentBlocks)
    count_edges_kernel(Phases phases, const TILEOPS_GRID_CONSTANT EdgeCopy call) {
  phases.run([&](int phase, Portion portion) {
    if (phase == kCountEdges) {
      int64_t own = 0;
      for_each_of(call.span(portion.number, call.length),
                  [&](int64_t i) { own += !call.read(i).is_loop(); });
      const int64_t kept = scan_counts(own).total;
      if (tileops::thread_idx_x() == 0) call.kept_before[portion.number] = kept;
    }
    if (phase == kScanEdgeCounts && portion.number == 0) {
      const int64_t kept = scan_counts_in_place(call.kept_before, call.spans);
      if (tileops::thread_idx_x() == 0) call.kept_before[call.spans] = kept;
    }
  });
}

TILEOPS_DEVICE void copy_without_loops(const EdgeCopy& call, Range edges, Range room) {
  TILEOPS_NO_UNROLL
  for (int64_t first = edges.begin; first < edges.end; first += tileops::block_dim_x()) {
    const int64_t i = first + tileops::thread_idx_x();
    const GraphEdge edge = i < edges.end ? call.read(i) : GraphEdge{0, 0};
    const Scanned<int> kept = scan_counts<int>(!edge.is_loop());
    if (!edge.is_loop() && kept.before < room.size()) call.write(room.begin + kept.before, edge);
    room.begin += kept.total;
  }
}

__global__ void TILEOPS_LAUNCH_BOUNDS(Launcher::kLoopThreads, Launcher::kResidentBlocks)
    copy_edges_kernel(const TILEOPS_GRID_CONSTANT EdgeCopy call) {
  const int span = Portion::of_block().number;
  const Range edges = call.span(span, call.length), room = call.room(span);
  if (room.size() < edges.size()) {
    copy_without_loops(call, edges, room);
  } else {
    for_each_of(edges, [&](int64_t i) { call.write(room.begin + i - edges.begin, call.read(i)); });
  }
  for_each_of(call.span(span, call.new_loops), [&](int64_t node) {
    call.write(call.kept + node, {node, node});
  });
}

}  // namespace

void count_edges(const EdgeCopy& call, Context& context) {
  const Launcher launcher(context);
  launcher.run_phases(kScanEdgeCounts + 1, /*is_brief=*/call.spans <= launcher.limits().processors,
                      count_edges_kernel, call.spans, Launcher::kLoopThreads, kEdgeScanBytes, call);
}

void copy_edges(const EdgeCopy& call, Context& context) {
  Launcher(context).run(copy_edges_kernel, call.spans, Launcher::kLoopThreads, kEdgeScanBytes,
                        call);
}

}  // namespace torch_tileops::gpu
