// A block's bins in shared memory.
//
// Each bin of the window has `slots` cells, and a thread always uses the same slot. With 32 slots
// or more a wave meets no bank conflict, and with a slot per thread nobody needs an atomic. Where
// only a few slots fit, each bin that is hot in a sample of the entries gets an annex of 32 more.
#pragma once

#include <tileops/tileops.h>

#include "gpu/primitives/block.cuh"
#include "gpu/primitives/combine.cuh"
#include "gpu/scatter/table/spills.cuh"
#include "gpu/scatter/table/table.h"

namespace torch_tileops::gpu {

// Bins are few here, so 32 bits number them; anything from `layout.bins` up is no bin.
inline constexpr uint32_t kNoTableBin = ~uint32_t{0};

template <class Reducer>
class Table {
 public:
  using Cell = typename Reducer::Cell;

  // `spill_sums` are those of launch_with_spills().
  TILEOPS_DEVICE Table(const TableShape& shape, Reducer reducer, uint32_t first_bin,
                       double* spill_sums)
      : shape_(shape),
        reducer_(reducer),
        spill_sums_(spill_sums),
        first_bin_(first_bin),
        slot_address_((tileops::thread_idx_x() & (shape.slots - 1)) * kCellBytes << wide_shift()) {}

  // The whole block calls this first. sample() is the bin of an entry of this thread's choosing.
  template <class Sample>
  TILEOPS_DEVICE void prepare(Sample sample) {
    if (tileops::thread_idx_x() == 0) flags() = {};
    for_each_in_block(shape_.spill_states, [&](int word) { spill_states()[word] = 0; });
    if (shape_.annexes > 0) find_hot_bins(local_bin_of(sample()));
    for_each_in_block(shape_.cells, [&](int cell) { cells()[cell] = Reducer::identity(); });
    tileops::sync_block();
  }

  // Adds a batch of entries, and overwrites both arrays. Most batches have no stray (an entry
  // outside the window) and no streak, and skip the code for either.
  template <int kCount>
  TILEOPS_DEVICE void add(uint32_t (&bins)[kCount], Cell (&values)[kCount]) {
    uint32_t highest = 0;
    TILEOPS_UNROLL
    for (const uint32_t bin : bins) highest = tileops::maximum(highest, bin);
    highest_bin_ = tileops::maximum(highest_bin_, highest);
    uint32_t(&local_bins)[kCount] = bins;
    const bool has_strays = first_bin_ != 0 || highest >= static_cast<uint32_t>(shape_.window_bins);
    if (has_strays) {
      TILEOPS_UNROLL
      for (uint32_t& local_bin : local_bins) local_bin = local_bin_of(local_bin);
    }
    if (shape_.is_private()) return add_private(local_bins, values);
    const tileops::vendor::ActiveLanes lanes;
    const bool has_streaks = lanes.any(local_bins[0] == local_bins[1 % kCount]);
    if (has_strays || has_streaks || has_hot_bins_) idle_streaks_and_strays(local_bins, values);
    // The spill comes last, when the batch's registers are free.
    uint32_t drawn_bin = shape_.window_bins;
    Cell drawn_value = 0;
    if constexpr (kSumsFloats) {
      const uint32_t random = shape_.spills() ? random_of_wave() : ~0U;
      if (shape_.spills() && draws_from<kCount>(random)) {
        const uint32_t number = (random >> 16) + tileops::thread_idx_x();
        drawn_bin = pick<kCount>(number, local_bins);
        drawn_value = pick<kCount>(number, values);
      }
    }
    uint32_t(&addresses)[kCount] = local_bins;
    if (has_hot_bins_) {
      TILEOPS_UNROLL
      for (uint32_t& address : addresses) address = address_with_annexes(address);
    } else {
      TILEOPS_UNROLL
      for (uint32_t& address : addresses) address = address_of(address);
    }
    if constexpr (kMultiplies) {
      multiply(lanes, addresses, values);
    } else if (has_shared_atomic(reducer_)) {
      TILEOPS_UNROLL
      for (int i = 0; i < kCount; ++i) {
        if (values[i] != Reducer::identity())
          atomic_combine(reducer_, cell_in(addresses[i]), values[i], kBlock);
      }
    } else {
      add_by_exchange(addresses, values);
    }
    if constexpr (kSumsFloats) {
      if (drawn_bin < static_cast<uint32_t>(shape_.window_bins)) spill(drawn_bin, drawn_value);
    }
    lanes.rejoin();  // or nvcc lets the lanes stay diverged after an atomic's loop
  }

  // Whether one of so many entries is to be drawn for a spill, by the high bits of `random`.
  template <int kCount>
  TILEOPS_DEVICE static bool draws_from(uint32_t random) {
    static_assert(kCount <= kEntriesPerSpill);
    return tileops::mul_hi<uint32_t>(random, kEntriesPerSpill) < kCount;
  }

  // Spills the cell of a drawn entry, unless the sum there is still small enough to take such
  // values well.
  TILEOPS_DEVICE void spill(uint32_t local_bin, float value) const {
    float* cell = cell_in(has_hot_bins_ ? address_with_annexes(local_bin) : address_of(local_bin));
    const float sum = tileops::atomic_load(cell, kRelaxed, kBlock);
    if (is_harmless(sum, value)) return;
    spills().spill(spill_number(local_bin), cell);
  }

  // A lean add() for a table with a slot per lane and no annexes. Strays must have the identity as
  // their value.
  template <int kCount>
  TILEOPS_DEVICE void add_by_lane(uint32_t (&local_bins)[kCount], Cell (&values)[kCount]) {
    for (uint32_t& local_bin : local_bins) local_bin = address_of(local_bin);
    add_by_exchange(local_bins, values);
  }

  TILEOPS_DEVICE void count(uint32_t bin) {
    highest_bin_ = tileops::maximum(highest_bin_, bin);
    atomic_combine(reducer_, cell_in(address_of(local_bin_of(bin))), Cell{1}, MemoryScope::kBlock);
  }

  // The whole block calls this after adding. Tells whether any thread met a bin of `bins` or more.
  TILEOPS_DEVICE bool close(uint32_t bins) {
    for (int local_bin = 0; wide_shift() != 0 && local_bin < shape_.window_bins; ++local_bin)
      *cell_in(address_of(local_bin)) = static_cast<Cell>(*wide_cell_in(address_of(local_bin)));
    if (highest_bin_ >= bins) tileops::atomic_max(&flags().met_bad_index, 1U, kRelaxed, kBlock);
    tileops::sync_block();
    return tileops::wave_read_first_lane(flags().met_bad_index) != 0;
  }

  // The whole block calls this last: emit(bin, cell) for each local bin, in the thread's own
  // column.
  template <class Emit>
  TILEOPS_DEVICE void fold(Emit emit) const {
    if (shape_.slots > shape_.band() || has_hot_bins_) fold_into_first_slots();
    if constexpr (kSumsFloats) {
      if (shape_.spills()) give_spills_back();
    }
    const int column = tileops::thread_idx_x() & (shape_.band() - 1);
    TILEOPS_NO_UNROLL
    for (int local_bin = tileops::thread_idx_x() >> shape_.band_shift;
         local_bin < shape_.window_bins; local_bin += shape_.threads >> shape_.band_shift) {
      emit(first_bin_ + local_bin, cell_at(local_bin * shape_.slots + column));
    }
  }

 private:
  static constexpr bool kSumsFloats = std::is_same_v<Reducer, Sum<float>>;
  static constexpr bool kMultiplies = std::is_same_v<Reducer, Product<typename Reducer::Value>>;
  static constexpr uint32_t kCellBytes = sizeof(Cell);
  static constexpr MemoryOrder kRelaxed = MemoryOrder::kRelaxed;
  static constexpr MemoryScope kBlock = MemoryScope::kBlock;

  TILEOPS_DEVICE Cell* cells() const { return cell_in(0); }
  // An address counts bytes from the table's start, which saves each entry a shift.
  TILEOPS_DEVICE Cell* cell_in(uint32_t address) const {
    return reinterpret_cast<Cell*>(memory_ + address);
  }
  TILEOPS_DEVICE int wide_shift() const { return kSumsFloats ? shape_.wide_shift : 0; }
  TILEOPS_DEVICE double* wide_cell_in(uint32_t address) const {
    return reinterpret_cast<double*>(memory_ + address);
  }
  // A cell by its number, once the table is closed. A float64 cell is by then rounded in place.
  TILEOPS_DEVICE Cell& cell_at(int number) const { return cells()[number << wide_shift()]; }
  TILEOPS_DEVICE TableFlags& flags() const {
    return *reinterpret_cast<TableFlags*>(cells() + shape_.cells);
  }
  TILEOPS_DEVICE uint32_t* spill_states() const {
    return reinterpret_cast<uint32_t*>(&flags() + 1);
  }
  TILEOPS_DEVICE TableSpills spills() const { return {spill_sums_, shape_, spill_states()}; }
  TILEOPS_DEVICE uint32_t spill_number(uint32_t local_bin) const {
    return local_bin << shape_.band_shift | (tileops::thread_idx_x() & (shape_.band() - 1));
  }
  // For each local bin, 0 or the number of its annex, counted from 1.
  TILEOPS_DEVICE std::uint8_t* annex_numbers() const {
    return reinterpret_cast<std::uint8_t*>(spill_states() + shape_.spill_states);
  }

  TILEOPS_DEVICE static uint32_t bank() { return tileops::thread_idx_x() % kBanks; }

  // Strays land in one extra bin after the window, without a branch.
  TILEOPS_DEVICE uint32_t local_bin_of(uint32_t bin) const {
    return tileops::minimum<uint32_t>(bin - first_bin_, shape_.window_bins);
  }
  TILEOPS_DEVICE uint32_t address_of(uint32_t local_bin) const {
    return local_bin * shape_.bin_bytes + slot_address_;
  }
  TILEOPS_DEVICE uint32_t start_of_annex(uint32_t annex) const {
    return shape_.regular_cells + (annex - 1) * kBanks;
  }
  TILEOPS_DEVICE uint32_t address_with_annexes(uint32_t local_bin) const {
    const uint32_t annex = annex_numbers()[local_bin];
    const uint32_t annex_cell = start_of_annex(annex) + bank();
    return annex != 0 ? annex_cell * kCellBytes : address_of(local_bin);
  }

  // Counts the block's sample in the cells, which are not in use yet. The threshold is such that no
  // more bins can reach it than there are annexes.
  TILEOPS_DEVICE void find_hot_bins(uint32_t local_bin) {
    auto* hits = reinterpret_cast<uint32_t*>(cells());
    for_each_in_block(shape_.window_bins + kBanks, [&](int i) {
      hits[i] = 0;
      annex_numbers()[i] = 0;
    });
    tileops::sync_block();
    const uint32_t threshold = shape_.threads / (shape_.annexes + 1) + 1;
    if (local_bin < static_cast<uint32_t>(shape_.window_bins) &&
        tileops::atomic_add(hits + local_bin, 1U, kRelaxed, kBlock) + 1 == threshold) {
      annex_numbers()[local_bin] =
          tileops::atomic_add(&flags().annexes_taken, 1U, kRelaxed, kBlock) + 1;
    }
    tileops::sync_block();
    has_hot_bins_ = tileops::wave_read_first_lane(flags().annexes_taken) != 0;
  }

  template <int kCount>
  TILEOPS_DEVICE void add_private(const uint32_t (&local_bins)[kCount],
                                  const Cell (&values)[kCount]) const {
    if (wide_shift() != 0) {
      TILEOPS_UNROLL
      for (int i = 0; i < kCount; ++i) *wide_cell_in(address_of(local_bins[i])) += values[i];
    } else {
      TILEOPS_UNROLL
      for (int i = 0; i < kCount; ++i) {
        Cell& cell = *cell_in(address_of(local_bins[i]));
        cell = Reducer::combine(cell, values[i]);
      }
    }
  }

  // Merges each streak in registers, into its last entry. The other entries, and the strays, then
  // add the identity to an idle cell in a bank of their own, which needs no branch.
  template <int kCount>
  TILEOPS_DEVICE void idle_streaks_and_strays(uint32_t (&local_bins)[kCount],
                                              Cell (&values)[kCount]) const {
    const uint32_t idle = shape_.window_bins + (bank() >> shape_.slot_shift);
    TILEOPS_UNROLL
    for (int i = 0; i < kCount; ++i) {
      const int next = tileops::minimum(i + 1, kCount - 1);
      const bool streak_goes_on = next != i && local_bins[next] == local_bins[i];
      if (streak_goes_on) values[next] = Reducer::combine(values[next], values[i]);
      if (streak_goes_on | (local_bins[i] == static_cast<uint32_t>(shape_.window_bins))) {
        local_bins[i] = idle;
        values[i] = Reducer::identity();
      }
    }
  }

  // For a reducer with no atomic instruction. A thread exchanges a cell for the identity, combines,
  // and exchanges the result back. If another thread has left something there meanwhile, that is
  // displaced, and returned.
  template <int kInFlight>
  TILEOPS_DEVICE Tile<Cell, kInFlight> exchange_in(const uint32_t* addresses,
                                                   const Cell* values) const {
    const auto exchange = [&](int i, Cell cell) {
      return tileops::atomic_xchg(cell_in(addresses[i]), cell, kRelaxed, kBlock);
    };
    const auto totals = Tile<Cell, kInFlight>::generate(
        [&](int i) { return Reducer::combine(exchange(i, Reducer::identity()), values[i]); });
    return totals.generate([&](int i) { return exchange(i, totals[i]); });
  }

  // What is displaced goes round again. Of the waves that compete for a cell, a round serves about
  // half; compare-and-swap would serve one. All `lanes` stay in the loop until the last is done:
  // with some waiting behind it for the others, an H100 hangs now and then.
  template <int kCount>
  TILEOPS_DEVICE void multiply(const tileops::vendor::ActiveLanes& lanes,
                               const uint32_t (&addresses)[kCount],
                               const Cell (&values)[kCount]) const {
    constexpr int kInFlight = tileops::minimum(kCount, 4);
    TILEOPS_UNROLL
    for (int first = 0; first < kCount; first += kInFlight) {
      auto displaced = exchange_in<kInFlight>(addresses + first, values + first);
      TILEOPS_UNROLL
      for (int i = 0; i < kInFlight; ++i) {
        Cell& left = displaced[i];
        TILEOPS_NO_UNROLL
        for (bool is_retry = false; lanes.any(left != 1); is_retry = true) {
          const uint32_t key = left != 1 ? addresses[first + i] : ~0U - tileops::lane_id();
          if (is_retry && !merge_peers(key, left, [](Cell a, Cell b) { return a * b; })) left = 1;
          if (left != 1) left = exchange_in<1>(addresses + first + i, &left)[0];
        }
      }
    }
  }

  // What is displaced is added by compare-and-swap.
  template <int kCount>
  TILEOPS_DEVICE void add_by_exchange(const uint32_t (&addresses)[kCount], Cell (&values)[kCount]) {
    constexpr int kInFlight = tileops::minimum(kCount, 4);
    TILEOPS_UNROLL
    for (int first = 0; first < kCount; first += kInFlight) {
      const auto displaced = exchange_in<kInFlight>(addresses + first, values + first);
      // AMD's compiler would put a comparison's result in scratch memory, if it has one element.
      Mask<kInFlight> is_displaced;
      TILEOPS_UNROLL
      for (int i = 0; i < kInFlight; ++i) is_displaced[i] = displaced[i] != Reducer::identity();
      if (!any(is_displaced)) continue;
      // nvcc would take a loop around an atomic for a lock, and let the lanes stay diverged after
      // it.
      TILEOPS_UNROLL
      for (int i = 0; i < kInFlight; ++i) {
        if (displaced[i] != Reducer::identity()) add_displaced(addresses[first + i], displaced[i]);
      }
    }
  }

  TILEOPS_DEVICE void add_displaced(uint32_t address, Cell value) const {
    if (is_in_crowd()) {
      if (!merge_peers(address, value, [](Cell a, Cell b) { return Reducer::combine(a, b); }))
        return;
    }
    atomic_combine(reducer_, cell_in(address), value, kBlock);
  }

  TILEOPS_DEVICE void give_spills_back() const {
    spills().for_each(shape_.window_bins << shape_.band_shift, [&](int number, double sum) {
      Cell& cell =
          cell_at((number >> shape_.band_shift) * shape_.slots + (number & (shape_.band() - 1)));
      cell = static_cast<Cell>(sum + cell);
    });
    tileops::sync_block();
  }

  // Consecutive threads read consecutive cells, and shuffles merge what belongs to one column.
  TILEOPS_DEVICE void fold_into_first_slots() const {
    const int wave = tileops::wave_size();
    const int span = tileops::minimum(shape_.slots, tileops::maximum(wave, shape_.band()));
    const int first_slot = tileops::thread_idx_x() & (span - 1);
    const int bins_at_once = shape_.threads / span;
    const int own_folded = tileops::thread_idx_x() / span;
    for (int first_folded = 0; first_folded < shape_.window_bins; first_folded += bins_at_once) {
      const int local_bin = first_folded + own_folded;
      Cell cell = local_bin < shape_.window_bins ? fold_slots(local_bin, first_slot, span)
                                                 : Reducer::identity();
      cell = tileops::wave_reduce(
          cell, [](Cell a, Cell b) { return Reducer::combine(a, b); }, span, shape_.band());
      if (local_bin < shape_.window_bins && first_slot < shape_.band())
        cell_at(local_bin * shape_.slots + first_slot) = cell;
    }
    tileops::sync_block();
  }

  TILEOPS_DEVICE Cell fold_slots(int local_bin, int first_slot, int span) const {
    Cell result = Reducer::identity();
    const auto fold_from = [&](int start, int slots) {
      TILEOPS_NO_UNROLL
      for (int slot = first_slot; slot < slots; slot += span) {
        result = Reducer::combine(result, cell_at(start + slot));
      }
    };
    fold_from(local_bin * shape_.slots, shape_.slots);
    if (has_hot_bins_ && annex_numbers()[local_bin] != 0) {
      fold_from(start_of_annex(annex_numbers()[local_bin]), kBanks);
    }
    return result;
  }

  unsigned char* memory_ = tileops::dynamic_shared_memory();
  const TableShape& shape_;
  Reducer reducer_;
  double* spill_sums_;
  uint32_t first_bin_;
  uint32_t slot_address_;
  uint32_t highest_bin_ = 0;
  bool has_hot_bins_ = false;
};

}  // namespace torch_tileops::gpu
