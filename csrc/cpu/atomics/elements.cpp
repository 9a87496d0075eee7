// Atomics on single elements: through private tables if the target is small, and else entry by
// entry.
#include <utility>

#include "cpu/atomics/apply.h"
#include "cpu/atomics/atomics.h"
#include "cpu/atomics/turn.h"
#include "cpu/primitives/decode.h"

namespace torch_tileops::cpu {
namespace {

// A table must stay in the L2 cache, and have enough entries to repay its clearing and merging.
constexpr int64_t kMaxTableElements = int64_t{1} << 16;
constexpr int64_t kEntriesPerTableCell = 4;
// An atomic stalls the CPU until its cache line arrives, so lines are asked for this far ahead.
constexpr int kPrefetchDistance = 16;

// One operand along a run.
template <class T>
struct Strided {
  const T* first;
  int64_t stride;

  Strided(const void* data, const Layout& layout, int operand, Run run)
      : first(static_cast<const T*>(data) + layout.offset(operand, run.first)),
        stride(layout.step_axis().stride[operand]) {}

  T operator[](int entry) const { return first[entry * stride]; }
};

template <class Destination>
void drop_masked(const Atomic& call, Run run, Destination* destinations, Destination nowhere) {
  if (call.mask == nullptr) return;
  const Strided<bool> mask(call.mask, call.layout, kMask, run);
  for (int i = 0; i < run.count; ++i) destinations[i] = mask[i] ? destinations[i] : nowhere;
}

// Lets `entries` take effect on `table`, whose last cell takes those that do not count. With
// kReplays, they also return what they found.
template <bool kReplays, class Bits, class Word>
void run_on_table(const Atomic& call, const Algebra<Word> algebra, Range entries, Word* table) {
  const Layout& layout = call.layout;
  const auto spare = static_cast<uint32_t>(layout.bins.value());
  uint32_t bins[kMaxRun];
  Word cells[kMaxRun];
  for_each_run(layout, entries, kMaxRun, [&](int64_t step, int count) {
    const Run run = {{0, step, 0}, count};
    decode_local_bins(layout, run, {0, spare}, spare, bins);
    drop_masked(call, run, bins, spare);
    const Strided<Bits> values(call.values, layout, kValues, run);
    if (values.stride == 0) {
      std::fill_n(cells, count, algebra.encode(Word{values[0]}));
    } else {
      for (int i = 0; i < count; ++i) cells[i] = algebra.encode(Word{values[i]});
    }
    algebra.with_rule([&](auto rule) {
      for (int i = 0; i < count; ++i) {
        const Word found = table[bins[i]];
        table[bins[i]] = rule(found, cells[i]);
        if constexpr (kReplays) cells[i] = found;
      }
    });
    if constexpr (kReplays) {
      Bits* old = static_cast<Bits*>(call.old) + step;
      for (int i = 0; i < count; ++i) old[i] = bins[i] == spare ? 0 : algebra.decode(cells[i]);
    }
  });
}

// Each worker totals its share. One atomic per element then tells each what it would have found,
// and it replays its share from there. The entries thus take effect in order.
template <class Bits, class Word>
void update_in_tables(const Atomic& call, const Algebra<Word>& algebra, int workers,
                      Context& context) {
  const Layout& layout = call.layout;
  const int64_t stride = layout.bins.value() + kGapCells;  // The gap also holds the spare cell.
  Word* tables = context.allocate<Word>(stride * workers);
  context.parallel(workers, [&](int number) {
    Word* table = tables + number * stride;
    std::fill_n(table, stride, algebra.identity());
    run_on_table<false, Bits>(call, algebra, share(layout.length(), workers, number), table);
  });
  for (int64_t cell = 0; cell < layout.bins.value(); ++cell) {
    Word total = algebra.identity();
    for (int number = 0; number < workers; ++number) {
      total = algebra(total, std::exchange(tables[number * stride + cell], total));
    }
    Bits* element = static_cast<Bits*>(call.target) + layout.target_offset(cell);
    const Word held = algebra.encode(Word{apply(algebra, element, total)});
    for (int number = 0; number < workers; ++number) {
      tables[number * stride + cell] = algebra(held, tables[number * stride + cell]);
    }
  }
  context.parallel(workers, [&](int number) {
    run_on_table<true, Bits>(call, algebra, share(layout.length(), workers, number),
                             tables + number * stride);
  });
}

// Applies those of `entries` for which is_mine(offset in the target, or kNoBin) holds.
template <class Bits, class Word, class IsMine>
void update_entries(const Atomic& call, const Algebra<Word> algebra, Range entries,
                    IsMine is_mine) {
  const Layout& layout = call.layout;
  const bool swaps = call.operation.update == Update::kCas;
  Bits* target = static_cast<Bits*>(call.target);
  int64_t offsets[kMaxRun];
  for_each_run(layout, entries, kMaxRun, [&](int64_t step, int count) {
    const Run run = {{0, step, 0}, count};
    decode_target_offsets(layout, run, offsets);
    drop_masked(call, run, offsets, kNoBin);
    const Strided<Bits> values(call.values, layout, kValues, run);
    const Strided<Bits> expected(call.expected, layout, kExpected, run);
    Bits* old = static_cast<Bits*>(call.old) + step;
    for (int i = 0; i < count; ++i) {
      const int64_t ahead = offsets[std::min(i + kPrefetchDistance, count - 1)];
      if (ahead != kNoBin && is_mine(ahead)) __builtin_prefetch(target + ahead, /*rw=*/1);
      if (!is_mine(offsets[i])) continue;
      if (offsets[i] == kNoBin) {
        old[i] = swaps ? expected[i] : 0;
      } else if (swaps) {
        old[i] = swap_if(target + offsets[i], expected[i], values[i]);
      } else {
        old[i] = apply(algebra, target + offsets[i], algebra.encode(Word{values[i]}));
      }
    }
  });
}

// For a fixed order, each worker goes through all entries, and takes those of its own cache lines.
template <class Bits, class Word>
void update_directly(const Atomic& call, const Algebra<Word>& algebra, int workers,
                     Context& context) {
  const int64_t entries = call.layout.length();
  const int64_t owners = call.is_ordered ? int64_t{1} << (31 - __builtin_clz(workers)) : 1;
  const int shares = call.is_ordered ? 1 : workers;
  context.parallel(static_cast<int>(owners) * shares, [&](int number) {
    const int64_t owner = number & (owners - 1);
    update_entries<Bits>(
        call, algebra, share(entries, shares, number / owners), [=](int64_t offset) {
          return (static_cast<uint64_t>(offset) * sizeof(Bits) / 64 & (owners - 1)) ==
                 static_cast<uint64_t>(owner);
        });
  });
}

}  // namespace

Outcome atomic(const Atomic& call, Context& context) {
  const int64_t cells = call.layout.bins.value();
  const int workers = workers_for(call.layout.length(), context);
  const std::optional<Strategy> forced = context.forced_strategy();
  const bool has_identity = call.operation.update < Update::kXchg;
  const bool uses_tables =
      has_identity && cells <= kMaxTableElements &&
      (forced ? forced == Strategy::kTable
              : kEntriesPerTableCell * cells * workers <= call.layout.length());
  const Turn turn(/*wants_to_be_alone=*/false);
  with_algebra(call.operation, [&](auto algebra) {
    with_bits_of(algebra, [&](auto bits) {
      using Bits = decltype(bits);
      if (uses_tables) return update_in_tables<Bits>(call, algebra, workers, context);
      update_directly<Bits>(call, algebra, workers, context);
    });
  });
  return {uses_tables ? "table" : "global"};
}

}  // namespace torch_tileops::cpu
