#include "cpu/loops/loops.h"

#include <numeric>

#include "cpu/primitives/runs.h"

namespace torch_tileops::cpu {
namespace {

// Calls body(call, span). Each worker has a copy of the call, which no store can then alias.
template <class Body>
void for_each_span(const EdgeCopy& call, Context& context, Body body) {
  const int workers = workers_for(call.length + call.new_loops, context);
  context.parallel(workers, [&](int worker) {
    const EdgeCopy own = call;
    const Range spans = share(own.spans, workers, worker);
    for (int64_t span = spans.begin; span < spans.end; ++span) body(own, static_cast<int>(span));
  });
}

}  // namespace

void count_edges(const EdgeCopy& call, Context& context) {
  for_each_span(call, context, [](const EdgeCopy& own, int span) {
    const Range edges = own.span(span, own.length);
    int64_t kept = edges.size();
    for (int64_t i = edges.begin; i < edges.end; ++i) kept -= own.read(i).is_loop() ? 1 : 0;
    own.kept_before[span + 1] = kept;
  });
  call.kept_before[0] = 0;
  std::partial_sum(call.kept_before, call.kept_before + call.spans + 1, call.kept_before);
}

void copy_edges(const EdgeCopy& call, Context& context) {
  for_each_span(call, context, [](const EdgeCopy& own, int span) {
    const Range edges = own.span(span, own.length), room = own.room(span);
    const bool has_loops_to_drop = room.size() < edges.size();
    for (int64_t i = edges.begin, to = room.begin; i < edges.end && to < room.end; ++i) {
      const GraphEdge edge = own.read(i);
      own.write(to, edge);
      to += has_loops_to_drop && edge.is_loop() ? 0 : 1;
    }
    const Range nodes = own.span(span, own.new_loops);
    for (int64_t node = nodes.begin; node < nodes.end; ++node)
      own.write(own.kept + node, {node, node});
  });
}

}  // namespace torch_tileops::cpu
