#include "cpu/scatter/grouped/grouped.h"

#include <atomic>

#include "core/accuracy.h"
#include "core/collectors.h"
#include "cpu/messages/pieces.h"
#include "cpu/plans/plans.h"
#include "cpu/primitives/simd.h"

namespace torch_tileops::cpu {
namespace {

constexpr int kRowShift = 6;
constexpr int kChunkShift = 8;
static_assert(2 << kRowShift <= kMaxFloatAdditions);
constexpr int kRowsAhead = 8;
// Fewer values are likely to be in a cache already.
constexpr int64_t kCachedBytes = int64_t{1} << 18;
// Rows that are added in one pass, which loads and stores the states once for all of them.
constexpr int kRowsAtOnce = 4;
// Workers take turns at batches of tasks, as groups differ in size.
constexpr int64_t kBatchesPerWorker = 64;
constexpr int64_t kMinBatchElements = 32768;

template <class Collector>
class RowWorker {
 public:
  using Value = typename Collector::Value;
  using State = typename Collector::State;

  RowWorker(const Scatter& call, const Collector& collector, const Ladder& ladder,
            const Chunks<State>& chunks, const ListedMessage<Value>* messages)
      : call_(call),
        layout_(call.layout),
        collector_(collector),
        ladder_(ladder),
        chunks_(chunks),
        messages_(messages),
        weighing_(weighing_of(call)),
        prefetches_(messages != nullptr ||
                    call.layout.entries() * width_of(call.values.type) > kCachedBytes) {}

  bool met_damage() const { return met_damage_; }

  // A chunk of `level`, or above the ladder's top a group.
  void run(int level, int64_t number) {
    const bool is_last = level > ladder_.levels();
    const Task task = is_last
                          ? Task::of_range(layout_, call_.groups, number)
                          : Task::of_chunk(layout_, call_.groups, ladder_.rows_of(level, number));
    met_damage_ |= task.is_damaged;
    if (task.group == kNoBin) return;
    const Divisor::Result group = layout_.bins.divide(task.group);
    for_each_piece(layout_, [&](const RowPiece& piece) {
      piece_ = piece;
      column_ = {group.quotient, 0, piece.first_column};
      target_offset_ =
          layout_.column_offset(kTarget, column_) + layout_.target_offset(group.remainder);
      count_ = 0;
      // The last piece's states are still clean if it had no rows.
      if (piece.width > clean_states_) std::fill_n(states_, piece.width, Collector::identity());
      clean_states_ = task.rows.size() == 0 ? piece.width : 0;
      Range range = task.rows;
      add_rows(ladder_.climb(range, 0, level - 1));
      for (int rung = 1; range.size() > 0; ++rung) {
        add_chunks(ladder_.start(rung), ladder_.climb(range, rung, level - 1));
      }
      if (is_last) return write_target();
      std::copy_n(states_, piece.width, states_of(ladder_.start(level) + number));
      chunks_.counts[ladder_.start(level) + number] = count_;
    });
  }

 private:
  State* states_of(int64_t chunk) const {
    return chunks_.states + chunk * layout_.inner.size.value() + piece_.first_column;
  }

  int64_t step_at(int64_t place) const {
    return call_.groups.order[place] - column_.outer * layout_.length();
  }

  // From step 0's row to that at `place`, or kNoBin.
  int64_t row_offset(int64_t place) const {
    if (messages_ != nullptr) return messages_[place].offset;
    const int64_t step = step_at(place);
    return in_bounds(step, layout_.length()) ? layout_.offset(kValues, layout_.walk, step) : kNoBin;
  }

  template <class Element>
  struct Row {
    const Element* elements;
    Value factor;
    int64_t step;
  };

  // Calls visit(offset, factor, step) for each row that counts.
  template <class Visit>
  void for_each_row(const Loose<int64_t>& loose, Visit visit) {
    const int64_t origin = layout_.column_offset(kValues, column_);
    const int64_t last = row_count(layout_) - 1;
    const int64_t weights =
        weighing_ == Weighing::kByPiece ? layout_.column_offset(kWeight, column_) : 0;
    const int64_t weight_stride = layout_.step_axis().stride[kWeight];
    // A row in several pieces comes again soon, and the next groups' do not.
    const bool looks_beyond = piece_.width == layout_.inner.size.value();
    for (int i = 0; i < loose.count; ++i) {
      const int64_t place = loose[i];
      if (prefetches_) {
        const int64_t ahead =
            row_offset(looks_beyond ? std::min(place + kRowsAhead, last)
                                    : loose[std::min(i + kRowsAtOnce, loose.count - 1)]);
        if (ahead != kNoBin) prefetch_row(call_.values, origin + ahead, piece_.width);
      }
      const int64_t step = step_at(place);
      met_damage_ |= !in_bounds(step, layout_.length());
      const int64_t offset = row_offset(place);
      if (offset == kNoBin) continue;
      ++count_;
      Value factor = messages_ != nullptr ? messages_[place].factor : 1;
      if (weighing_ == Weighing::kByPiece) {
        factor = call_.messages.weight.load<Value>(weights + step * weight_stride);
      }
      visit(origin + offset, factor, step);
    }
  }

  void add_rows(const Loose<int64_t>& loose) {
    if (weighing_ != Weighing::kByElement && (piece_.stride[kValues] == 1 || piece_.width == 1)) {
      if (holds<Value>(call_.values)) return add_in_place<Value>(loose);
      if constexpr (std::is_same_v<Value, float>) {
        if (call_.values.type == DType::kBFloat16) return add_in_place<BFloat16>(loose);
      } else if constexpr (std::is_same_v<Collector, Plain<Sum<double>>>) {
        if (call_.values.type == DType::kFloat32) return add_in_place<float>(loose);
      }
    }
    for_each_row(loose, [&](int64_t offset, Value factor, int64_t step) {
      Row<Value> row = {
          read_row(call_.values, offset, piece_.stride[kValues], piece_.width, scratch_), factor,
          step};
      if constexpr (std::is_floating_point_v<Value> && std::is_void_v<typename Collector::Second>) {
        if (weighing_ == Weighing::kByElement) row.elements = weigh(row.elements, step, offset);
      }
      add<1>(&row);
    });
  }

  template <class Element>
  void add_in_place(const Loose<int64_t>& loose) {
    Row<Element> rows[kRowsAtOnce];
    int waiting = 0;
    for_each_row(loose, [&](int64_t offset, Value factor, int64_t step) {
      rows[waiting++] = {call_.values.as<const Element>() + offset, factor, step};
      if (waiting < kRowsAtOnce) return;
      add<kRowsAtOnce>(rows);
      waiting = 0;
    });
    for (int i = 0; i < waiting; ++i) add<1>(rows + i);
  }

  template <int kCount, class Element>
  void add(const Row<Element>* given) {
    Row<Element> rows[kCount];
    std::copy_n(given, kCount, rows);
    const Collector collector = collector_;
    const int width = piece_.width;
    TILEOPS_INDEPENDENT
    for (int i = 0; i < width; ++i) {
      State state = states_[i];
#pragma GCC unroll 4
      for (const Row<Element>& row : rows) {
        auto value = convert<Value>(row.elements[i]);
        if constexpr (std::is_floating_point_v<Value>) value *= row.factor;
        state = collector.add(state, value, row.step);
      }
      states_[i] = state;
    }
  }

  __attribute__((noinline)) const Value* weigh(const Value* row, int64_t step, int64_t offset) {
    const Messages& messages = call_.messages;
    const int64_t place = layout_.offset(kWeight, {column_.outer, step, column_.inner});
    const int64_t stride = piece_.stride[kWeight];
    Value weight = 1;
    for (int i = 0; i < piece_.width; ++i) {
      if (messages.weight.data != nullptr && (i == 0 || stride != 0))
        weight = messages.weight.load<Value>(place + i * stride);
      const bool is_out =
          messages.gate.exists() &&
          !is_admitted<Value>(messages.gate, piece_, {offset, target_offset_, place}, i);
      scratch_[i] = is_out ? 0 : row[i] * weight;
    }
    return scratch_;
  }

  void add_chunks(int64_t start, const Loose<int64_t>& loose) {
    Merged<Collector> merged[kMaxPiece];
    for (int k = 0; k < piece_.width; ++k) merged[k].state = states_[k];
    for (int i = 0; i < loose.count; ++i) {
      const State* more = states_of(start + loose[i]);
      for (int k = 0; k < piece_.width; ++k) merged[k].add(more[k]);
      count_ += chunks_.counts[start + loose[i]];
    }
    for (int k = 0; k < piece_.width; ++k) states_[k] = static_cast<State>(merged[k].state);
  }

  void write_target() {
    const int width = piece_.width;
    const int64_t stride = piece_.stride[kTarget];
    if constexpr (!std::is_void_v<typename Collector::Second>) {
      auto* second = static_cast<typename Collector::Second*>(call_.second);
      for (int i = 0; second != nullptr && i < width; ++i) {
        second[target_offset_ + i * stride] = collector_.second(states_[i]);
      }
    }
    if (count_ == 0 && call_.initial != Initial::kNothing) return;
    const Ending ending(call_);
    const bool is_in_place = holds<Value>(call_.target) && (stride == 1 || width == 1);
    Value* values = is_in_place ? call_.target.as<Value>() + target_offset_ : scratch_;
    if (call_.initial == Initial::kOperand && !is_in_place) {
      convert_row(call_.target, target_offset_, stride, width, scratch_);
    }
    const auto finish = [=, states = states_, collector = collector_, count = count_](auto own_at) {
      TILEOPS_INDEPENDENT
      for (int i = 0; i < width; ++i)
        values[i] = collector.result(ending, states[i], own_at(i), count);
    };
    if (ending.initial == Initial::kOperand) {
      finish([=](int i) { return values[i]; });
    } else {
      finish([](int /*i*/) { return Value{0}; });
    }
    if (!is_in_place) write_row(scratch_, call_.target, target_offset_, stride, width);
  }

  const Scatter& call_;
  const Layout& layout_;
  Collector collector_;
  const Ladder& ladder_;
  Chunks<State> chunks_;
  const ListedMessage<Value>* messages_;
  Weighing weighing_;
  bool prefetches_;
  RowPiece piece_ = {};
  Point column_ = {};
  int64_t target_offset_ = 0;
  int64_t count_ = 0;
  int clean_states_ = 0;
  bool met_damage_ = false;
  alignas(64) State states_[kMaxPiece];
  alignas(64) Value scratch_[kMaxPiece];
};

template <class Collector>
bool reduce_with(const Collector& collector, const Scatter& call, Context& context) {
  using State = typename Collector::State;
  const Layout& layout = call.layout;
  const Ladder ladder(row_count(layout), kRowShift, kChunkShift);
  const Chunks<State> chunks = {
      context.allocate<State>(ladder.chunks() * layout.inner.size.value()),
      context.allocate<int64_t>(ladder.chunks())};
  std::fill_n(chunks.counts, ladder.chunks(), 0);  // A damaged plan may lead to any.
  const int64_t elements = layout.entries() + (call.groups.is_sparse ? 0 : layout.cells());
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
        vectorized([&] {
          for (int64_t task = first; task < std::min(first + batch, tasks); ++task)
            worker.run(level, task);
        });
      }
      if (worker.met_damage()) met_damage = true;
    });
  }
  return met_damage;
}

}  // namespace

Outcome reduce_groups(Scatter call, Context& context) {
  const bool is_sparse = groups_sparsely(call);
  call.layout = by_rows(call.layout);
  Outcome outcome = {"grouped"};
  if (!call.groups.exist()) {
    const int64_t rows = row_count(call.layout);
    call.groups = {context.allocate_numbers(rows, rows), {}, is_sparse};
    call.groups.offsets = context.allocate_numbers(range_count(call.layout, call.groups) + 1, rows);
    outcome = group(call.layout, call.groups, context);
  }
  outcome.met_damaged_plan =
      with_collector(call, [&](auto collector) { return reduce_with(collector, call, context); });
  return outcome;
}

}  // namespace torch_tileops::cpu
