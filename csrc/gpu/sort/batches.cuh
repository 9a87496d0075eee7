// One pass of the radix sort, as a block sees it. It orders a batch of its entries by one digit in
// shared memory, so that those of a digit leave for global memory side by side.
#pragma once

#include "gpu/primitives/block.cuh"
#include "gpu/primitives/peers.cuh"
#include "gpu/primitives/walk.cuh"
#include "gpu/runtime/api.h"
#include "gpu/runtime/phases.cuh"
#include "gpu/sort/sort.h"

namespace torch_tileops::gpu {

template <class Number>
struct SortPass {
  const Number* keys;
  const Number* positions;  // Null in the first pass, when they are 0, 1, 2 and so on.
  Number* sorted_keys;
  Number* sorted_positions;
  int shift;
  int digits;

  TILEOPS_DEVICE int digit_of(Number key) const {
    return static_cast<int>(key >> shift) & (digits - 1);
  }
};

// Which entries of each batch a thread has. A wave's are consecutive, which keeps the order stable.
template <class Number>
struct SortBatches {
  static constexpr int kMaxRounds = runtime::kSortedBytesPerThread / sizeof(Number);
  using Numbers = Tile<Number, kMaxRounds>;

  Number entries;
  int count;
  int rounds;  // entries per thread

  TILEOPS_DEVICE Number begin(int batch) const {
    return static_cast<Number>(batch) * rounds * tileops::block_dim_x();
  }
  TILEOPS_DEVICE int length(int batch) const {
    return static_cast<int>(tileops::minimum(begin(batch + 1), entries) - begin(batch));
  }
  TILEOPS_DEVICE Numbers positions(int batch) const {
    return tileops::cast<Number>(offsets()) + (begin(batch) + first_offset());
  }

  // Entries that do not exist get the highest digit, and so come last.
  TILEOPS_DEVICE Numbers load(const Number* numbers, int batch) const {
    return tileops::gather(settled(numbers + begin(batch) + first_offset()), offsets(),
                           exist(batch), ~Number{0});
  }
  TILEOPS_DEVICE void store(Number* numbers, int batch, const Numbers& values) const {
    tileops::scatter(settled(numbers + begin(batch) + first_offset()), offsets(), values,
                     exist(batch));
  }

  // By recursion, as Clang will not unroll a loop that ends early.
  template <int kRound = 0, class Body>
  TILEOPS_DEVICE void for_each_round(Body body) const {
    body(kRound);
    if constexpr (kRound + 1 < kMaxRounds) {
      if (kRound + 1 < rounds) for_each_round<kRound + 1>(body);
    }
  }

 private:
  TILEOPS_DEVICE int first_offset() const {
    return (tileops::thread_idx_x() - tileops::lane_id()) * rounds + tileops::lane_id();
  }
  TILEOPS_DEVICE static auto offsets() {
    return Tile<int, kMaxRounds>::iota() * tileops::wave_size();
  }
  TILEOPS_DEVICE auto exist(int batch) const {
    return offsets() <
           tileops::minimum(length(batch) - first_offset(), rounds * tileops::wave_size());
  }
};

// Thread d looks after digit d.
template <class Number>
class BatchSorter {
 public:
  static int shared_bytes(int rounds, int threads, int wave_size) {
    return threads * (rounds * int{sizeof(Entry)} + int{sizeof(Number)}) +
           (threads / wave_size * threads + kMaxWavesPerBlock) * int{sizeof(int)};
  }

  TILEOPS_DEVICE BatchSorter(const SortPass<Number>& pass, const SortBatches<Number>& batches)
      : pass_(pass), batches_(batches) {}

  // Neighbouring batches move at the same time, so that the sectors which they share fill up in the
  // cache. A sector that is evicted half written costs a read too.
  //
  // cursor_in(batch) is where the batch's first entry with this thread's digit goes.
  template <class Cursor>
  TILEOPS_DEVICE void move_batches(Portion portion, Cursor cursor_in) const {
    using namespace tileops;
    int batch = portion.number;
    Numbers keys = batches_.load(pass_.keys, batch);
    TILEOPS_NO_UNROLL
    while (batch < batches_.count) {
      const Number cursor = cursor_in(batch);
      const Numbers positions = pass_.positions != nullptr ? batches_.load(pass_.positions, batch)
                                                           : batches_.positions(batch);
      count_in_wave(keys);
      sync_block();
      assign_slots(cursor);
      sync_block();
      stage(keys, positions);
      const int length = batches_.length(batch);
      batch += portion.count;
      if (batch < batches_.count)
        keys = batches_.load(pass_.keys, batch);  // to arrive as these leave
      sync_block();
      write_out(length);
    }
  }

 private:
  using Numbers = typename SortBatches<Number>::Numbers;
  struct alignas(2 * sizeof(Number)) Entry {
    Number key, position;
  };

  TILEOPS_DEVICE static int threads() { return tileops::block_dim_x(); }
  TILEOPS_DEVICE static int waves() { return threads() / tileops::wave_size(); }
  TILEOPS_DEVICE static int wave() { return tileops::thread_idx_x() / tileops::wave_size(); }

  TILEOPS_DEVICE Entry* staged() const { return reinterpret_cast<Entry*>(memory_); }
  // For each digit, what to add to an entry's slot to get its ordinal in the output.
  TILEOPS_DEVICE Number* origins() const {
    return reinterpret_cast<Number*>(staged() + batches_.rounds * threads());
  }
  TILEOPS_DEVICE int* scratch() const { return reinterpret_cast<int*>(origins() + threads()); }
  TILEOPS_DEVICE int* counts(int wave) const {
    return scratch() + kMaxWavesPerBlock + wave * pass_.digits;
  }

  TILEOPS_DEVICE void count_in_wave(const Numbers& keys) const {
    using namespace tileops;
    int* own = counts(wave());
    for (int digit = lane_id(); digit < pass_.digits; digit += wave_size()) own[digit] = 0;
    sync_wave();
    batches_.for_each_round([&](int i) {
      atomic_add(own + pass_.digit_of(keys[i]), 1, MemoryOrder::kRelaxed, MemoryScope::kBlock);
    });
  }

  // Turns each wave's count of a digit into the slot of its first such entry.
  TILEOPS_DEVICE void assign_slots(Number cursor) const {
    const int digit = tileops::thread_idx_x();
    const int counted_waves = digit < pass_.digits ? waves() : 0;
    int total = 0;
    for (int wave = 0; wave < counted_waves; ++wave) total += counts(wave)[digit];
    int slot = block_scan(
                   total, [](int a, int b) { return a + b; }, 0, scratch())
                   .before;
    origins()[digit] = cursor - slot;
    for (int wave = 0; wave < counted_waves; ++wave) {
      const int count = counts(wave)[digit];
      counts(wave)[digit] = slot;
      slot += count;
    }
  }

  TILEOPS_DEVICE void stage(const Numbers& keys, const Numbers& positions) const {
    batches_.for_each_round([&](int i) {
      const int digit = pass_.digit_of(keys[i]);
      const Peers peers = Peers::with_key<kMaxDigitBits>(digit);
      int* next_slot = counts(wave()) + digit;
      const int slot = *next_slot + peers.rank();
      tileops::sync_wave();
      if (peers.is_last()) *next_slot = slot + 1;
      staged()[slot] = {keys[i], positions[i]};
      tileops::sync_wave();
    });
  }

  TILEOPS_DEVICE void write_out(int length) const {
    batches_.for_each_round([&](int i) {
      const int slot = i * threads() + tileops::thread_idx_x();
      if (slot >= length) return;
      const Entry entry = staged()[slot];
      const Number ordinal = origins()[pass_.digit_of(entry.key)] + slot;
      pass_.sorted_keys[ordinal] = entry.key;
      pass_.sorted_positions[ordinal] = entry.position;
    });
  }

  unsigned char* memory_ = tileops::dynamic_shared_memory();
  const SortPass<Number>& pass_;
  const SortBatches<Number>& batches_;
};

}  // namespace torch_tileops::gpu
