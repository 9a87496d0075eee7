// Atomics in any order. A block takes a batch of entries, and combines those that share an element
// in shared memory, so that a crowded element costs one atomic a batch. Each entry then works out
// what it would have found.
#include "gpu/atomics/apply.cuh"
#include "gpu/atomics/atomics.h"
#include "gpu/atomics/entries.cuh"
#include "gpu/primitives/batch_slots.cuh"
#include "gpu/primitives/peers.cuh"
#include "gpu/runtime/launch.cuh"
#include "gpu/sort/sort.h"

namespace torch_tileops::gpu {
namespace {

constexpr int kBatchThreads = 256;
constexpr int kResidentEntries = 16;
constexpr int kHashedEntries = 4;

constexpr int kSlotBits = 11;

using Slots = BatchSlots<uint32_t, kSlotBits>;
static_assert(Slots::kSlots >= 2 * kBatchThreads * kHashedEntries);

// Entries are numbered with 31 bits here, so one launch has room for a block per batch.
template <class Word, int kCount>
TILEOPS_DEVICE Entries<Word, uint32_t, kCount> entries_of_batch(const Atomic& call) {
  return {call, tileops::block_idx_x() * kBatchThreads * kCount + tileops::thread_idx_x(),
          kBatchThreads, call.layout.length()};
}

// For a target small enough for a slot per element in shared memory, and a rule that has an
// instruction there. One more slot takes the entries that are masked off or out of range.
__global__ void TILEOPS_LAUNCH_BOUNDS(kBatchThreads, 4)
    resident_kernel(const TILEOPS_GRID_CONSTANT Atomic call, Algebra<uint32_t> algebra) {
  using namespace tileops;
  using Word = uint32_t;
  const auto size = static_cast<int>(call.layout.bins.value());
  auto* totals = reinterpret_cast<Word*>(dynamic_shared_memory());
  for_each_in_block(size + 1, [&](int slot) { totals[slot] = algebra.identity(); });

  const auto entries = entries_of_batch<Word, kResidentEntries>(call);
  const auto slots = minimum(entries.bins(), size);
  auto words = algebra.encode(entries.values());
  sync_block();

  words = algebra.with_rule([&](auto rule) {
    return fetch_by_rule(rule, totals, slots, words, true, MemoryScope::kBlock);
  });
  sync_block();

  for_each_in_block(size, [&](int slot) {
    const int64_t offset = call.layout.target_offset(slot);
    totals[slot] = algebra.encode(apply(algebra, call.target, offset, totals[slot], true));
  });
  sync_block();

  words = algebra.decode(algebra(gather(totals, slots), words));
  entries.store_old(found_by(slots, size, words));
}

// Of the entries for one element, the leader sends the total to memory, and the followers work out
// from its answer what they would have found. Returns that for all.
template <class Word, class Bins, class Words, class Send>
TILEOPS_DEVICE Words line_up(const Algebra<Word>& algebra, const Bins& bins, const Words& words,
                             Send send) {
  using namespace tileops;
  auto* totals = reinterpret_cast<Word*>(dynamic_shared_memory() + kRecentBytes);
  const Slots table(totals + Slots::kSlots);
  for_each_in_block(Slots::kSlots, [&](int slot) { table.release(slot); });
  sync_block();

  const auto claims = table.claim(bins);
  const auto& slots = claims.slots;
  const auto &leads = claims.leads, &follows = claims.follows;
  scatter(totals, slots, words, leads);
  sync_block();

  Words before;
  TILEOPS_UNROLL
  for (int i = 0; i < kHashedEntries; ++i) {
    const auto fetch = [&](Word total, bool is_due) {
      return algebra.with_rule([&](auto rule) {
        return fetch_by_rule(rule, totals, slots[i], total, is_due && follows[i],
                             MemoryScope::kBlock);
      });
    };
    // Compare-and-swap would serve one lane at a time, so a wave's followers combine first.
    const Peers fellows =
        is_native_in_shared(algebra.operation())
            ? Peers::alone()
            : Peers::with_key(follows[i] ? slots[i] : Slots::kSlots + lane_id(), kSlotBits + 1);
    before[i] = fellows.fetch_together(words[i], algebra, fetch);
  }
  sync_block();

  const auto found = send(gather(totals, slots, leads), leads);
  scatter(totals, slots, found, leads);
  sync_block();

  const auto after = algebra(algebra.encode(gather(totals, slots, follows)), before);
  return select(follows, algebra.decode(after), found);
}

// For any other target or rule.
template <class Word>
__global__ void TILEOPS_LAUNCH_BOUNDS(kBatchThreads, 4)
    hashed_kernel(const TILEOPS_GRID_CONSTANT Atomic call, Algebra<Word> algebra) {
  const Layout& layout = call.layout;
  const auto entries = entries_of_batch<Word, kHashedEntries>(call);
  const auto bins = entries.bins();
  const auto words = algebra.encode(entries.values());
  const auto send = [&](const auto& totals, const auto& mask) {
    const auto offset_of = [&](uint32_t bin) -> uint32_t { return layout.target_offset(bin); };
    const auto offsets = layout.part_count == 1 ? bins * layout.parts[0].target_stride
                                                : tileops::map(offset_of, bins);
    return apply(algebra, call.target, offsets, totals, mask);
  };
  entries.store_old(is_crowded(bins, own_item(0), 1)
                        ? line_up(algebra, bins, words, send)
                        : send(words, bins != uint32_t{kLost<uint32_t>}));
}

// Of the lanes for one element, only one tries its swap. The others count as failing just before it
// or just after, whichever value differs from what they expect. If neither does, they take another
// turn.
template <class Word>
TILEOPS_DEVICE Word swap_together(const Atomic& call, const Peers& peers, int64_t offset,
                                  Word expected, Word desired, bool waits) {
  using namespace tileops;
  Word old = expected;
  for (uint64_t waiting = wave_ballot(waits); waiting != 0; waiting = wave_ballot(waits)) {
    const int leader = peers.last_among(waiting);
    const bool leads = waits && leader == lane_id();
    const Word fetched =
        swap_if<Word>(call.operation, call.target, offset, expected, desired, leads);
    const Word found = wave_shuffle(fetched, leader);
    const Word left = wave_shuffle(fetched == expected ? desired : fetched, leader);
    if (waits) old = leads || expected != found ? found : left;
    waits = waits && !leads && old == expected && desired != expected;
  }
  return old;
}

// For a compare-and-swap, or a call that needs 64-bit offsets. Only the entries of one wave are
// combined.
template <class Word>
__global__ void __launch_bounds__(Launcher::kLoopThreads)
    waves_kernel(const TILEOPS_GRID_CONSTANT Atomic call, Algebra<Word> algebra, int bin_bits) {
  for_each_item_in_whole_blocks(Portion::of_block(), call.layout.length(), [&](int64_t number) {
    const OneEntry<Word> entry(call, number, number < call.layout.length());
    const Word value = entry.values()[0];
    const int64_t bin = entry.bin();
    const bool counts = bin != kNoBin;
    const int64_t offset = counts ? call.layout.target_offset(bin) : 0;
    const Peers peers = Peers::with_key(bin + 1, bin_bits);
    if (call.operation.update == Update::kCas)
      return entry.store_old(
          {swap_together(call, peers, offset, entry.expected()[0], value, counts)});
    const Word found =
        peers.fetch_together(algebra.encode(value), algebra, [&](Word total, bool is_due) {
          return algebra.encode(apply(algebra, call.target, offset, total, is_due && counts));
        });
    entry.store_old({counts ? algebra.decode(found) : 0});
  });
}

template <class Word>
void launch_batches(const Algebra<Word>& algebra, const Atomic& call, Combining combining,
                    const Launcher& launcher) {
  const int64_t entries = call.layout.length(), bins = call.layout.bins.value();
  if (combining == Combining::kResident) {
    launcher.run(resident_kernel,
                 tileops::div_ceil<int64_t>(entries, kBatchThreads * kResidentEntries),
                 kBatchThreads, static_cast<int>((bins + 1) * sizeof(uint32_t)), call,
                 Algebra<uint32_t>(call.operation));
  } else if (combining == Combining::kHashed) {
    launcher.run(hashed_kernel<Word>,
                 tileops::div_ceil<int64_t>(entries, kBatchThreads * kHashedEntries), kBatchThreads,
                 kRecentBytes + Slots::kSlots * int{sizeof(Word) + sizeof(uint32_t)}, call,
                 algebra);
  } else {
    launcher.run_over(entries, waves_kernel<Word>, call, algebra, key_bits(bins));
  }
}

}  // namespace

void update_in_batches(const Atomic& call, Combining combining, Context& context) {
  with_algebra(call.operation,
               [&](auto algebra) { launch_batches(algebra, call, combining, Launcher(context)); });
}

}  // namespace torch_tileops::gpu
