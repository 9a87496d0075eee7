// Atomics in the order of the entries, on any target. The entries are sorted by element, and a wave
// replays a chunk of them in order.
//
// An element's streak of entries may go on beyond its chunk. So each chunk's last streak, its tail,
// is first combined into one entry. The tails form a shorter sorted list, which takes effect in the
// same way before the chunks do.
#include "gpu/atomics/apply.cuh"
#include "gpu/atomics/atomics.h"
#include "gpu/atomics/entries.cuh"
#include "gpu/primitives/peers.cuh"
#include "gpu/runtime/launch.cuh"
#include "gpu/sort/sort.h"

namespace torch_tileops::gpu {
namespace {

constexpr int kEntriesPerChunk = 256;

// The call's entries, or the tails of the level below.
template <class Word>
struct Level {
  // Null for the call's entries. For tails, first their cells and then what they found.
  Word* words;
  int64_t count;
  int64_t stride;  // How many of the call's entries each stands for.

  TILEOPS_HOST_DEVICE int64_t chunks() const {
    return (count + kEntriesPerChunk - 1) / kEntriesPerChunk;
  }
  TILEOPS_DEVICE int64_t key_at(const KeyedPositions& sorted, int64_t ordinal) const {
    return ordinal < count ? sorted.keys[(ordinal + 1) * stride - 1] : sorted.highest_key;
  }
};

template <class Word>
__global__ void __launch_bounds__(Launcher::kLoopThreads)
    key_entries_kernel(const TILEOPS_GRID_CONSTANT Atomic call, KeyedPositions pairs) {
  for_each_item(pairs.count, [&](int64_t number) {
    const OneEntry<Word> entry(call, number);
    const int64_t bin = entry.bin();
    pairs.put(number, bin);
    if (bin == kNoBin)
      entry.store_old(call.expected != nullptr ? entry.expected() : Tile<Word, 1>{});
  });
}

// Without `replays` it only combines the tails. The last chunk has none.
template <class Word>
__global__ void __launch_bounds__(Launcher::kLoopThreads)
    chunk_kernel(const TILEOPS_GRID_CONSTANT Atomic call, Algebra<Word> algebra,
                 KeyedPositions sorted, Level<Word> level, Level<Word> tails, bool replays) {
  using namespace tileops;
  for_each_item((replays ? level.chunks() : tails.count) * wave_size(), [&](int64_t item) {
    const int64_t chunk = item / wave_size();
    const int64_t tail_key = tails.key_at(sorted, chunk);
    if (!replays && tail_key == sorted.highest_key) return;
    // With `replays`, the element's value so far along the tail. Without, the tail's total so far.
    bool has_carry = replays && tail_key != sorted.highest_key;
    Word carry = has_carry ? tails.words[chunk] : 0;

    for (int step = 0; step < kEntriesPerChunk; step += wave_size()) {
      const int64_t ordinal = chunk * kEntriesPerChunk + step + lane_id();
      const int64_t key = level.key_at(sorted, ordinal);
      const bool counts = key != sorted.highest_key && (replays || key == tail_key);
      if (wave_ballot(counts) == 0) continue;
      const bool is_own = level.words == nullptr;
      const OneEntry<Word> entry(call, counts && is_own ? sorted.positions[ordinal] : 0, counts);
      const Word word = is_own   ? algebra.encode(entry.values()[0])
                        : counts ? level.words[ordinal]
                                 : 0;
      const Peers peers = Peers::in_streak(key);
      const Word through = peers.inclusive_scan(word, algebra);

      if (replays) {
        const bool goes = counts && key != tail_key && peers.is_last();
        const int64_t offset = goes ? call.layout.target_offset(key) : 0;
        const Word fetched = algebra.encode(apply(algebra, call.target, offset, through, goes));
        const Word shared = wave_shuffle(fetched, peers.last());
        const Word held = key == tail_key ? carry : shared;
        const Word previous = wave_shuffle(through, peers.previous());
        const Word found = peers.is_first() ? held : algebra(held, previous);
        if (is_own) entry.store_old({algebra.decode(found)});
        if (!is_own && counts) level.words[ordinal] = found;
      }
      const Word last = wave_shuffle(through, wave_size() - 1);
      if (wave_shuffle(key, wave_size() - 1) != tail_key) continue;
      carry = has_carry ? algebra(carry, last) : last;
      has_carry = true;
    }
    if (!replays && lane_id() == 0) tails.words[chunk] = carry;
  });
}

// Compare-and-swaps do not combine, so a streak's first thread walks all of it. Under a relaxed
// order, an entry that would fail on what the element last held need not go to memory.
template <class Word>
__global__ void __launch_bounds__(Launcher::kLoopThreads)
    swap_streaks_kernel(const TILEOPS_GRID_CONSTANT Atomic call, KeyedPositions sorted) {
  for_each_item(sorted.count, [&](int64_t first) {
    const int64_t key = sorted.keys[first];
    if (key == sorted.highest_key || (first > 0 && sorted.keys[first - 1] == key)) return;
    const int64_t offset = call.layout.target_offset(key);
    Word held = 0;
    for (int64_t ordinal = first; ordinal < sorted.count && sorted.keys[ordinal] == key;
         ++ordinal) {
      const OneEntry<Word> entry(call, sorted.positions[ordinal]);
      const Word expected = entry.expected()[0];
      const Word desired = entry.values()[0];
      if (ordinal == first || held == expected || call.operation.order != MemoryOrder::kRelaxed) {
        held = swap_if<Word>(call.operation, call.target, offset, expected, desired, true);
      }
      entry.store_old({held});
      if (held == expected) held = desired;
    }
  });
}

template <class Word>
void take_effect(const Atomic& call, const Algebra<Word>& algebra, const KeyedPositions& sorted,
                 const Level<Word>& level, Context& context) {
  const Launcher launcher(context);
  const int64_t threads = level.chunks() * launcher.limits().wave_size;
  Level<Word> tails = {nullptr, level.chunks() - 1, level.stride * kEntriesPerChunk};
  if (tails.count > 0) {
    tails.words = context.allocate<Word>(tails.count);
    launcher.run_over(threads, chunk_kernel<Word>, call, algebra, sorted, level, tails, false);
    take_effect(call, algebra, sorted, tails, context);
  }
  launcher.run_over(threads, chunk_kernel<Word>, call, algebra, sorted, level, tails, true);
}

template <class Word>
void sort_and_replay(const Algebra<Word>& algebra, const Atomic& call, Context& context) {
  const Launcher launcher(context);
  KeyedPositions pairs(call.layout.length(), call.layout.bins.value(), context);
  launcher.run_over(pairs.count, key_entries_kernel<Word>, call, pairs);
  sort_by_key(pairs, context);
  if (call.operation.update == Update::kCas) {
    return launcher.run_over(pairs.count, swap_streaks_kernel<Word>, call, pairs);
  }
  take_effect(call, algebra, pairs, Level<Word>{nullptr, pairs.count, 1}, context);
}

}  // namespace

void update_sorted(const Atomic& call, Context& context) {
  with_algebra(call.operation, [&](auto algebra) { sort_and_replay(algebra, call, context); });
}

}  // namespace torch_tileops::gpu
