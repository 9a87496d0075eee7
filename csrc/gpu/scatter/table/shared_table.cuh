// A block's bins in shared memory.
//
// Each bin of the window is a row of `slots` cells, and a thread always uses the same slot. With 32
// slots or more a wave meets no bank conflict, and with a slot per thread nobody needs an atomic.
// Where only a few slots fit, the bins that crowd a sample of the entries get a spare row of 32.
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
        slot_place_((tileops::thread_idx_x() & (shape.slots - 1)) * kCellBytes << wide_shift()) {}

  // The whole block calls this first. sample() is the bin of an entry of this thread's choosing.
  template <class Sample>
  TILEOPS_DEVICE void prepare(Sample sample) {
    if (tileops::thread_idx_x() == 0) flags() = {};
    for_each_in_block(shape_.spill_states, [&](int word) { spill_states()[word] = 0; });
    if (shape_.hot_rows > 0) find_hot_rows(row_of(sample()));
    for_each_in_block(shape_.cells, [&](int cell) { cells()[cell] = Reducer::identity(); });
    tileops::sync_block();
  }

  // Uses both as scratch. Most batches lie within the window and hold no run, and skip all care for
  // either.
  template <int kCount>
  TILEOPS_DEVICE void add(uint32_t (&bins)[kCount], Cell (&values)[kCount]) {
    uint32_t highest = 0;
    TILEOPS_UNROLL
    for (const uint32_t bin : bins) highest = tileops::maximum(highest, bin);
    highest_bin_ = tileops::maximum(highest_bin_, highest);
    uint32_t(&rows)[kCount] = bins;
    const bool has_strays = first_bin_ != 0 || highest >= static_cast<uint32_t>(shape_.rows);
    if (has_strays) {
      TILEOPS_UNROLL
      for (uint32_t& row : rows) row = row_of(row);
    }
    if (shape_.is_private()) return add_private(rows, values);
    const tileops::vendor::ActiveLanes lanes;
    const bool has_runs = lanes.any(rows[0] == rows[1 % kCount]);
    if (has_strays || has_runs || has_hot_rows_) idle_runs_and_strays(rows, values);
    // The spill comes last, when the batch's registers are free.
    uint32_t drawn_row = shape_.rows;
    Cell drawn_value = 0;
    if constexpr (kSumsFloats) {
      const uint32_t random = shape_.spills() ? random_of_wave() : ~0U;
      if (shape_.spills() && draws_from<kCount>(random)) {
        const uint32_t number = (random >> 16) + tileops::thread_idx_x();
        drawn_row = pick<kCount>(number, rows);
        drawn_value = pick<kCount>(number, values);
      }
    }
    uint32_t(&places)[kCount] = rows;
    if (has_hot_rows_) {
      TILEOPS_UNROLL
      for (uint32_t& place : places) place = place_with_hot_rows(place);
    } else {
      TILEOPS_UNROLL
      for (uint32_t& place : places) place = place_in(place);
    }
    if (has_shared_atomic(reducer_)) {
      TILEOPS_UNROLL
      for (int i = 0; i < kCount; ++i) {
        if (values[i] != Reducer::identity())
          atomic_combine(reducer_, cell_in(places[i]), values[i], kBlock);
      }
    } else {
      add_by_exchange(places, values);
    }
    if constexpr (kSumsFloats) {
      if (drawn_row < static_cast<uint32_t>(shape_.rows)) spill(drawn_row, drawn_value);
    }
    lanes.rejoin();  // or nvcc leaves the wave in pieces after an atomic's loop
  }

  // Whether one of so many entries is to be drawn for a spill, by the high bits of `random`.
  template <int kCount>
  TILEOPS_DEVICE static bool draws_from(uint32_t random) {
    static_assert(kCount <= kEntriesPerSpill);
    return tileops::mul_hi<uint32_t>(random, kEntriesPerSpill) < kCount;
  }

  // Spills a drawn entry's cell, if that has outgrown it.
  TILEOPS_DEVICE void spill(uint32_t row, float value) const {
    float* cell = cell_in(has_hot_rows_ ? place_with_hot_rows(row) : place_in(row));
    const float sum = tileops::atomic_load(cell, kRelaxed, kBlock);
    if (is_harmless(sum, value)) return;
    spills().spill(spill_number(row), cell);
  }

  // A lean form for rows that each lane has a cell of, and no hot ones. The values of entries with
  // no row must be the identity.
  template <int kCount>
  TILEOPS_DEVICE void add_by_lane(uint32_t (&rows)[kCount], Cell (&values)[kCount]) {
    for (uint32_t& row : rows) row = place_in(row);
    add_by_exchange(rows, values);
  }

  TILEOPS_DEVICE void count(uint32_t bin) {
    highest_bin_ = tileops::maximum(highest_bin_, bin);
    atomic_combine(reducer_, cell_in(place_in(row_of(bin))), Cell{1}, MemoryScope::kBlock);
  }

  // The whole block calls this after adding. Tells whether any thread met a bin beyond `bins`.
  TILEOPS_DEVICE bool close(uint32_t bins) {
    for (int row = 0; wide_shift() != 0 && row < shape_.rows; ++row)
      *cell_in(place_in(row)) = static_cast<Cell>(*wide_cell_in(place_in(row)));
    if (highest_bin_ >= bins) tileops::atomic_max(&flags().met_bad_index, 1U, kRelaxed, kBlock);
    tileops::sync_block();
    return tileops::wave_read_first_lane(flags().met_bad_index) != 0;
  }

  // The whole block calls this last: emit(bin, cell) for each row, in the thread's own column.
  template <class Emit>
  TILEOPS_DEVICE void fold(Emit emit) const {
    if (shape_.slots > shape_.tile() || has_hot_rows_) fold_into_first_slots();
    if constexpr (kSumsFloats) {
      if (shape_.spills()) give_spills_back();
    }
    const int column = tileops::thread_idx_x() & (shape_.tile() - 1);
    TILEOPS_NO_UNROLL
    for (int row = tileops::thread_idx_x() >> shape_.tile_shift; row < shape_.rows;
         row += shape_.threads >> shape_.tile_shift) {
      emit(first_bin_ + row, cell_at(row * shape_.slots + column));
    }
  }

 private:
  static constexpr bool kSumsFloats = std::is_same_v<Reducer, Sum<float>>;
  static constexpr uint32_t kCellBytes = sizeof(Cell);
  static constexpr MemoryOrder kRelaxed = MemoryOrder::kRelaxed;
  static constexpr MemoryScope kBlock = MemoryScope::kBlock;

  TILEOPS_DEVICE Cell* cells() const { return cell_in(0); }
  // A place is in bytes, which saves each entry a shift.
  TILEOPS_DEVICE Cell* cell_in(uint32_t place) const {
    return reinterpret_cast<Cell*>(memory_ + place);
  }
  TILEOPS_DEVICE int wide_shift() const { return kSumsFloats ? shape_.wide_shift : 0; }
  TILEOPS_DEVICE double* wide_cell_in(uint32_t place) const {
    return reinterpret_cast<double*>(memory_ + place);
  }
  // By its number, once the table is closed. A wide one has then been rounded where it lies.
  TILEOPS_DEVICE Cell& cell_at(int number) const { return cells()[number << wide_shift()]; }
  TILEOPS_DEVICE TableFlags& flags() const {
    return *reinterpret_cast<TableFlags*>(cells() + shape_.cells);
  }
  TILEOPS_DEVICE uint32_t* spill_states() const {
    return reinterpret_cast<uint32_t*>(&flags() + 1);
  }
  TILEOPS_DEVICE TableSpills spills() const { return {spill_sums_, shape_, spill_states()}; }
  TILEOPS_DEVICE uint32_t spill_number(uint32_t row) const {
    return row << shape_.tile_shift | (tileops::thread_idx_x() & (shape_.tile() - 1));
  }
  // Per row: 0, or the number of its spare row from 1 on.
  TILEOPS_DEVICE std::uint8_t* spare_rows() const {
    return reinterpret_cast<std::uint8_t*>(spill_states() + shape_.spill_states);
  }

  TILEOPS_DEVICE static uint32_t bank() { return tileops::thread_idx_x() % kBanks; }

  // Whatever lies outside the window lands in the extra row, without a branch.
  TILEOPS_DEVICE uint32_t row_of(uint32_t bin) const {
    return tileops::minimum<uint32_t>(bin - first_bin_, shape_.rows);
  }
  TILEOPS_DEVICE uint32_t place_in(uint32_t row) const {
    return row * shape_.row_bytes + slot_place_;
  }
  TILEOPS_DEVICE uint32_t start_of_spare(uint32_t spare) const {
    return shape_.regular_cells + (spare - 1) * kBanks;
  }
  TILEOPS_DEVICE uint32_t place_with_hot_rows(uint32_t row) const {
    const uint32_t spare = spare_rows()[row];
    const uint32_t spare_cell = start_of_spare(spare) + bank();
    return spare != 0 ? spare_cell * kCellBytes : place_in(row);
  }

  // Counts the block's sample in the cells, which are not in use yet. The threshold is such that
  // no more rows can reach it than there are spares.
  TILEOPS_DEVICE void find_hot_rows(uint32_t row) {
    auto* hits = reinterpret_cast<uint32_t*>(cells());
    for_each_in_block(shape_.rows + kBanks, [&](int i) {
      hits[i] = 0;
      spare_rows()[i] = 0;
    });
    tileops::sync_block();
    const uint32_t threshold = shape_.threads / (shape_.hot_rows + 1) + 1;
    if (row < static_cast<uint32_t>(shape_.rows) &&
        tileops::atomic_add(hits + row, 1U, kRelaxed, kBlock) + 1 == threshold) {
      spare_rows()[row] = tileops::atomic_add(&flags().hot_rows_taken, 1U, kRelaxed, kBlock) + 1;
    }
    tileops::sync_block();
    has_hot_rows_ = tileops::wave_read_first_lane(flags().hot_rows_taken) != 0;
  }

  template <int kCount>
  TILEOPS_DEVICE void add_private(const uint32_t (&rows)[kCount],
                                  const Cell (&values)[kCount]) const {
    if (wide_shift() != 0) {
      TILEOPS_UNROLL
      for (int i = 0; i < kCount; ++i) *wide_cell_in(place_in(rows[i])) += values[i];
    } else {
      TILEOPS_UNROLL
      for (int i = 0; i < kCount; ++i) {
        Cell& cell = *cell_in(place_in(rows[i]));
        cell = Reducer::combine(cell, values[i]);
      }
    }
  }

  // A run of entries in one bin is merged in registers, and only its last entry is kept. The others
  // go through the motions on an idle cell, in a bank of their own.
  template <int kCount>
  TILEOPS_DEVICE void idle_runs_and_strays(uint32_t (&rows)[kCount], Cell (&values)[kCount]) const {
    const uint32_t idle = shape_.rows + (bank() >> shape_.slot_shift);
    TILEOPS_UNROLL
    for (int i = 0; i < kCount; ++i) {
      const int next = tileops::minimum(i + 1, kCount - 1);
      const bool run_goes_on = next != i && rows[next] == rows[i];
      if (run_goes_on) values[next] = Reducer::combine(values[next], values[i]);
      if (run_goes_on | (rows[i] == static_cast<uint32_t>(shape_.rows))) {
        rows[i] = idle;
        values[i] = Reducer::identity();
      }
    }
  }

  // With no instruction for the job, a thread takes a cell's content out, leaving the identity, and
  // puts the result back. That displaces what another thread has left there meanwhile.
  template <int kCount>
  TILEOPS_DEVICE void add_by_exchange(const uint32_t (&places)[kCount], Cell (&values)[kCount]) {
    constexpr int kInFlight = tileops::minimum(kCount, 4);
    const auto exchange = [&](int i, Cell cell) {
      return tileops::atomic_xchg(cell_in(places[i]), cell, kRelaxed, kBlock);
    };
    TILEOPS_UNROLL
    for (int first = 0; first < kCount; first += kInFlight) {
      TILEOPS_UNROLL
      for (int i = first; i < first + kInFlight; ++i)
        values[i] = Reducer::combine(exchange(i, Reducer::identity()), values[i]);
      auto displaced = Tile<Cell, kInFlight>::generate(
          [&](int i) { return exchange(first + i, values[first + i]); });
      if (!any(displaced != Reducer::identity())) continue;
      // nvcc would take a loop around an atomic for a lock, and leave the warp in pieces after it.
      TILEOPS_UNROLL
      for (int i = 0; i < kInFlight; ++i) {
        if (displaced[i] != Reducer::identity()) add_displaced(places[first + i], displaced[i]);
      }
    }
  }

  TILEOPS_DEVICE void add_displaced(uint32_t place, Cell value) const {
    if (is_in_crowd<Reducer>()) {
      if (!merge_peers(place, value, [](Cell a, Cell b) { return Reducer::combine(a, b); })) return;
    }
    atomic_combine(reducer_, cell_in(place), value, kBlock);
  }

  TILEOPS_DEVICE void give_spills_back() const {
    spills().for_each(shape_.rows << shape_.tile_shift, [&](int number, double sum) {
      Cell& cell =
          cell_at((number >> shape_.tile_shift) * shape_.slots + (number & (shape_.tile() - 1)));
      cell = static_cast<Cell>(sum + cell);
    });
    tileops::sync_block();
  }

  // Consecutive threads read consecutive cells, and shuffles merge what belongs to one column.
  TILEOPS_DEVICE void fold_into_first_slots() const {
    const int wave = tileops::wave_size();
    const int span = tileops::minimum(shape_.slots, tileops::maximum(wave, shape_.tile()));
    const int first_slot = tileops::thread_idx_x() & (span - 1);
    const int rows_at_once = shape_.threads / span;
    const int own_row = tileops::thread_idx_x() / span;
    for (int first_row = 0; first_row < shape_.rows; first_row += rows_at_once) {
      const int row = first_row + own_row;
      Cell cell = row < shape_.rows ? fold_slots(row, first_slot, span) : Reducer::identity();
      cell = tileops::wave_reduce(
          cell, [](Cell a, Cell b) { return Reducer::combine(a, b); }, span, shape_.tile());
      if (row < shape_.rows && first_slot < shape_.tile())
        cell_at(row * shape_.slots + first_slot) = cell;
    }
    tileops::sync_block();
  }

  TILEOPS_DEVICE Cell fold_slots(int row, int first_slot, int span) const {
    Cell result = Reducer::identity();
    const auto fold_from = [&](int start, int slots) {
      TILEOPS_NO_UNROLL
      for (int slot = first_slot; slot < slots; slot += span) {
        result = Reducer::combine(result, cell_at(start + slot));
      }
    };
    fold_from(row * shape_.slots, shape_.slots);
    if (has_hot_rows_ && spare_rows()[row] != 0) {
      fold_from(start_of_spare(spare_rows()[row]), kBanks);
    }
    return result;
  }

  unsigned char* memory_ = tileops::dynamic_shared_memory();
  const TableShape& shape_;
  Reducer reducer_;
  double* spill_sums_;
  uint32_t first_bin_;
  uint32_t slot_place_;
  uint32_t highest_bin_ = 0;
  bool has_hot_rows_ = false;
};

}  // namespace torch_tileops::gpu
