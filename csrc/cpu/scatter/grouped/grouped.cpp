#include "cpu/scatter/grouped/grouped.h"

#include <atomic>

#include "core/accuracy.h"
#include "core/collectors.h"
#include "cpu/messages/pieces.h"
#include "cpu/plans/plans.h"
#include "cpu/primitives/simd.h"
#include "cpu/scatter/grouped/row_worker.h"

namespace torch_tileops::cpu {
namespace {

constexpr int kRowShift = 6;
constexpr int kChunkShift = 8;
static_assert(2 << kRowShift <= kMaxFloatAdditions);
// Workers take turns at batches of tasks, as groups differ in size.
constexpr int64_t kBatchesPerWorker = 64;
constexpr int64_t kMinBatchElements = 32768;

template <class Collector>
bool reduce_tasks(const Collector& collector, const Scatter& call, Context& context) {
  using State = typename Collector::State;
  const Layout& layout = call.layout;
  const Ladder ladder(row_count(layout), kRowShift, kChunkShift);
  const Chunks<State> chunks = {
      context.allocate<State>(ladder.chunks() * layout.inner.size.value()),
      context.allocate<int64_t>(ladder.chunks())};
  std::fill_n(chunks.counts, ladder.chunks(), 0);  // A damaged plan may read any.
  const int64_t elements = layout.entries() + (call.groups.are_sparse() ? 0 : layout.cells());
  const int workers = workers_for(elements, context);
  const int64_t batches =
      workers * std::clamp<int64_t>(elements / workers / kMinBatchElements, 1, kBatchesPerWorker);
  const auto* messages =
      call.messages.exist() ? list_messages<typename Collector::Value>(call, context) : nullptr;
  std::atomic<bool> met_damage = false;
  for (int level = 1; level <= ladder.levels() + 1; ++level) {
    const int64_t tasks =
        level > ladder.levels() ? range_count(layout, call.groups) : ladder.size(level);
    const int64_t batch = tileops::div_ceil(tasks, batches);
    std::atomic<int64_t> next = 0;
    context.parallel(workers, [&](int /*number*/) {
      RowWorker<Collector> worker(call, collector, ladder, chunks, messages);
      for (int64_t first = next.fetch_add(batch); first < tasks; first = next.fetch_add(batch)) {
        vectorized_along(layout.inner.size.value(), [&] {
          for (int64_t task = first; task < std::min(first + batch, tasks); ++task)
            worker.run(level, task);
        });
      }
      if (worker.met_damage()) met_damage = true;
    });
  }
  return met_damage;
}

void clear_target(const Scatter& call, Context& context) {
  const int64_t bytes = call.layout.cells() * width_of(call.target.type);
  const int workers = workers_for(call.layout.cells(), context);
  context.parallel(workers, [&](int number) {
    const Range own = share(bytes, workers, number);
    std::fill_n(call.target.as<char>() + own.begin, own.size(), 0);
  });
}

}  // namespace

Outcome reduce_groups(Scatter call, Context& context) {
  const bool is_sparse = call.groups_sparsely();
  const Layout& layout = call.layout = by_rows(call.layout);
  Outcome outcome = {"grouped"};
  if (is_sparse) {
    outcome = group_sparsely(layout, call.groups, context);
    if (call.initial == Initial::kNothing) clear_target(call, context);
  } else if (!call.groups.exist()) {
    const int64_t rows = row_count(layout);
    call.groups = {context.allocate_numbers(rows, rows),
                   context.allocate_numbers(group_count(layout) + 1, rows)};
    outcome = group(layout, call.groups, context);
  }
  outcome.met_damaged_plan =
      with_collector(call, [&](auto collector) { return reduce_tasks(collector, call, context); });
  return outcome;
}

}  // namespace torch_tileops::cpu
