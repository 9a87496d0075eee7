// Atomics in the order of the entries, on a small target and with no sort. Each wave totals a span
// of the entries in a table of its own. A scan over the spans sends one atomic to each element, and
// tells each span what it would have found. The waves then replay their spans from there.
#include "gpu/atomics/apply.cuh"
#include "gpu/atomics/atomics.h"
#include "gpu/atomics/entries.cuh"
#include "gpu/primitives/block.cuh"
#include "gpu/primitives/peers.cuh"
#include "gpu/runtime/launch.cuh"

namespace torch_tileops::gpu {
namespace {

constexpr int kScanThreads = 256;

// A wave's cell for each element, and the words in which lanes for the same one find each other
// (see Peers::at). One more cell takes the entries that are masked off or out of range.
template <class Word>
struct WaveTable {
  Word* cells;
  uint32_t* meetings;

  TILEOPS_DEVICE uint32_t* meeting(uint32_t cell) const {
    return meetings + cell * Peers::words_per_meeting();
  }
};

// Lets a wave's entries take effect on its table in order, and returns the cells that they found.
template <class Word, int kCount>
TILEOPS_DEVICE Tile<Word, kCount> replay(const Atomic& call, const Algebra<Word>& algebra,
                                         const WaveTable<Word>& table,
                                         const Tile<uint32_t, kCount>& bins,
                                         Tile<Word, kCount> words) {
  const auto take_turns = [&](auto found_and_left) {
    TILEOPS_UNROLL
    for (int i = 0; i < kCount; ++i) {
      const Word held = table.cells[bins[i]];
      const Peers peers = Peers::at(table.meeting(bins[i]));
      const Tile<Word, 2> outcome = found_and_left(peers, held, words[i]);
      tileops::sync_wave();
      if (peers.is_last()) {
        table.cells[bins[i]] = outcome[1];
        Peers::clear(table.meeting(bins[i]));
      }
      tileops::sync_wave();
      words[i] = outcome[0];
    }
  };
  if (algebra.rule() == Rule::kIntegerSum && call.layout.is_constant(kValues)) {
    take_turns([](const Peers& peers, Word held, Word step) {
      const Word found = held + step * peers.rank();
      return Tile<Word, 2>{found, found + step};
    });
  } else {
    take_turns([&](const Peers& peers, Word held, Word word) {
      const Word left = algebra(held, peers.inclusive_scan(word, algebra));
      const Word previous = tileops::wave_shuffle(left, peers.previous());
      return Tile<Word, 2>{peers.is_first() ? held : previous, left};
    });
  }
  return words;
}

// `tables` is [cell, span]: first what each span adds, then what it finds.
template <class Word, class Step, int kCount, bool kReplays>
__global__ void TILEOPS_LAUNCH_BOUNDS(256, sizeof(Word) == 4 ? 4 : 3)
    span_kernel(const TILEOPS_GRID_CONSTANT Atomic call, Algebra<Word> algebra, WaveTables shape,
                Word* tables) {
  using namespace tileops;
  const int wave = thread_idx_x() / wave_size();
  const int64_t span = int64_t{block_idx_x()} * shape.waves_per_block + wave;
  if (span >= shape.spans) return;
  const auto size = static_cast<int>(call.layout.bins.value());
  auto* all_cells = reinterpret_cast<Word*>(dynamic_shared_memory());
  auto* all_meetings = reinterpret_cast<uint32_t*>(all_cells + shape.waves_per_block * (size + 1));
  const WaveTable<Word> table = {all_cells + wave * (size + 1),
                                 all_meetings + wave * (size + 1) * Peers::words_per_meeting()};
  for (int cell = lane_id(); cell <= size; cell += wave_size()) {
    table.cells[cell] =
        kReplays && cell < size ? tables[cell * shape.spans + span] : algebra.identity();
    Peers::clear(table.meeting(cell));
  }
  sync_wave();

  const auto end = static_cast<Step>(minimum((span + 1) * shape.span_length, call.layout.length()));
  for (auto first = static_cast<Step>(span * shape.span_length); first < end;
       first += wave_size() * kCount) {
    const Entries<Word, Step, kCount> entries(call, first + lane_id(), wave_size(), end);
    const auto bins = cast<uint32_t>(minimum(entries.bins(), size));
    const auto words = algebra.encode(entries.values());
    if (kReplays || !is_native_in_shared(call.operation)) {
      const auto found = replay(call, algebra, table, bins, words);
      if (kReplays) entries.store_old(found_by(bins, size, algebra.decode(found)));
    } else {  // These totals do not depend on the order.
      algebra.with_rule([&](auto rule) {
        fetch_by_rule(rule, table.cells, bins, words, true, MemoryScope::kBlock);
      });
    }
  }

  sync_wave();
  for (int cell = lane_id(); !kReplays && cell < size; cell += wave_size()) {
    tables[cell * shape.spans + span] = table.cells[cell];
  }
}

// A block per cell.
template <class Word>
__global__ void __launch_bounds__(kScanThreads)
    scan_spans_kernel(const TILEOPS_GRID_CONSTANT Atomic call, Algebra<Word> algebra, int spans,
                      Word* tables) {
  using namespace tileops;
  auto* scratch = reinterpret_cast<Word*>(dynamic_shared_memory());
  Word& held = scratch[kMaxWavesPerBlock];
  Word* of_spans = tables + int64_t{block_idx_x()} * spans;
  const int share = div_ceil(spans, kScanThreads);
  const int begin = thread_idx_x() * share;
  const int end = minimum(begin + share, spans);

  Word own = algebra.identity();
  for (int span = begin; span < end; ++span) own = algebra(own, of_spans[span]);
  const Scanned<Word> scanned = block_scan(own, algebra, algebra.identity(), scratch);
  // The loop, unlike a float instruction, leaves the bits alone if no entry came here.
  if (thread_idx_x() == 0) {
    const int64_t offset = call.layout.target_offset(block_idx_x());
    held = algebra.encode(apply_by_loop(algebra, call.target, offset, scanned.total));
  }
  sync_block();
  Word running = algebra(held, scanned.before);
  for (int span = begin; span < end; ++span) {
    const Word added = of_spans[span];
    of_spans[span] = running;
    running = algebra(running, added);
  }
}

template <class Word>
void launch_spans(const Algebra<Word>& algebra, const Atomic& call, const WaveTables& shape,
                  Context& context) {
  const Launcher launcher(context);
  const int64_t cells = call.layout.bins.value();
  Word* tables = context.allocate<Word>(cells * shape.spans);
  const auto run_spans = [&](auto replays) {
    with_steps<kSpanEntries>(call.layout, [&](auto step, auto count) {
      launcher.run(span_kernel<Word, decltype(step), count, decltype(replays)::value>,
                   tileops::div_ceil<int64_t>(shape.spans, shape.waves_per_block),
                   shape.waves_per_block * launcher.limits().wave_size,
                   shape.waves_per_block * shape.table_bytes, call, algebra, shape, tables);
    });
  };
  run_spans(std::false_type{});
  launcher.run(scan_spans_kernel<Word>, cells, kScanThreads, (kMaxWavesPerBlock + 1) * sizeof(Word),
               call, algebra, static_cast<int>(shape.spans), tables);
  run_spans(std::true_type{});
}

}  // namespace

void update_in_tables(const Atomic& call, const WaveTables& shape, Context& context) {
  with_algebra(call.operation, [&](auto algebra) { launch_spans(algebra, call, shape, context); });
}

}  // namespace torch_tileops::gpu
