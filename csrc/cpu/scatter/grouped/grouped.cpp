#include "cpu/scatter/grouped/grouped.h"

#include <atomic>

#include "core/accuracy.h"
#include "core/collectors.h"
#include "cpu/messages/pieces.h"
#include "cpu/plans/plans.h"
#include "cpu/primitives/default_arithmetic.h"
#include "cpu/primitives/jobs.h"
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

// The gradients of the weights per column that no task will write.
template <class Value>
TILEOPS_SHARED void clear_left_out(const Scatter& call, const ListedMessage<Value>* messages) {
  const Layout& layout = call.layout;
  const Buffer& result = call.weight_gradient.result;
  const int64_t bytes = layout.inner.size.value() * width_of(result.type);
  for (int64_t ordinal = 0; ordinal < layout.length(); ++ordinal) {
    const int64_t step = call.groups.order[ordinal];
    const bool is_out =
        messages[ordinal].offset == kNoBin || leaves_out(layout, call.groups, ordinal);
    if (is_out && in_bounds(step, layout.length()))
      std::fill_n(result.as<char>() + step * bytes, bytes, 0);
  }
}

template <class Collector>
bool reduce_tasks(const Collector& collector, const Scatter& call, double* dots, Context& context) {
  using Value = typename Collector::Value;
  using State = typename Collector::State;
  const Layout& layout = call.layout;
  const Ladder ladder(row_count(layout), fit_row_shift(call, layout, kRowShift), kChunkShift);
  const Chunks<State> chunks = {
      context.allocate<State>(ladder.chunks() * layout.inner.size.value()),
      context.allocate<int64_t>(ladder.chunks())};
  std::fill_n(chunks.counts, ladder.chunks(), 0);  // A damaged plan may read any.
  const int64_t elements = layout.entries() + (call.groups.are_sparse() ? 0 : layout.cells());
  const int workers = workers_for(elements, context);
  const int64_t batches =
      workers * std::clamp<int64_t>(elements / workers / kMinBatchElements, 1, kBatchesPerWorker);
  const GroupedMessages<Value> messages = {
      call.messages.exist() ? list_messages<Value>(call, context) : nullptr, dots};
  if (call.weight_gradient.columns == 1) clear_left_out(call, messages.list);
  std::atomic<bool> met_damage = false;
  for (int level = 1; level <= ladder.levels() + 1; ++level) {
    const int64_t tasks =
        level > ladder.levels() ? range_count(layout, call.groups) : ladder.size(level);
    Jobs jobs(batches, workers);
    context.parallel(workers, [&](int number) {
      const DefaultArithmetic arithmetic(call.is_exact);
      RowWorker<Collector> worker(call, collector, ladder, chunks, messages);
      jobs.work(number, [&](int64_t job) {
        vectorized_along(layout.inner.size.value(), [&, own = share(tasks, batches, job)] {
          for (int64_t task = own.begin; task < own.end; ++task) worker.run(level, task);
        });
      });
      if (worker.met_damage()) met_damage = true;
    });
  }
  return met_damage;
}

}  // namespace

Outcome reduce_groups(Scatter call, Context& context) {
  // A target that needs no clearing repays the longer sort sooner.
  const bool is_sparse = call.initial == Initial::kNothing
                             ? call.groups_sparsely()
                             : call.groups_sparsely(/*bins_per_entry=*/2);
  const Layout& layout = call.layout = by_rows(call.layout);
  Outcome outcome = {"grouped"};
  if (is_sparse) {
    outcome = group_sparsely(layout, call.groups, context);
    if (call.initial == Initial::kNothing) clear(call.target, layout.cells(), context);
  } else if (!call.groups.exist()) {
    const int64_t rows = row_count(layout);
    call.groups = {context.allocate_numbers(rows, rows),
                   context.allocate_numbers(group_count(layout) + 1, rows)};
    outcome = group(layout, call.groups, context);
  }

  const WeightGradient& gradient = call.weight_gradient;
  const int64_t weights = gradient.is_wanted() ? layout.entries() / gradient.columns : 0;
  double* dots = gradient.columns > 1 ? context.allocate<double>(weights) : nullptr;
  if (dots != nullptr) clear({dots, DType::kFloat64}, weights, context);
  const auto reduce = [&](auto collector) { return reduce_tasks(collector, call, dots, context); };
  outcome.met_damaged_plan =
      call.is_exact
          ? with_term_type(call, [&](auto term) { return reduce(Exact<decltype(term)>{}); })
          : with_collector(call, reduce);
  for (int64_t first = 0; dots != nullptr && first < weights; first += kMaxPiece)
    write_row(dots + first, gradient.result, first, 1,
              static_cast<int>(std::min<int64_t>(weights - first, kMaxPiece)));
  outcome.wrote_weight_gradient = gradient.is_wanted();
  return outcome;
}

}  // namespace torch_tileops::cpu
