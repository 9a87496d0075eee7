// A block's bins in shared memory, as 64-bit integers.
//
// A cell takes the terms of one range of 32 positions. From a sample of its values, a block chooses
// as many ranges as they need, and spends the rest of its room on slots, which keep threads apart.
// Terms outside those ranges, and the carry of a cell that wraps around, go to the cache.
#pragma once

#include "gpu/scatter/integer/cache.cuh"

namespace torch_tileops::gpu {

// The bins of one block, and where they lie among the call's cells.
struct BlockBins {
  uint32_t first, count;
  uint32_t first_cell;  // that of bin `first`, in the thread's column
  uint32_t cell_stride;
};

// Without `kHasCells`, all terms go to the cache.
template <class Value, bool kHasCells>
class IntegerTable {
 public:
  TILEOPS_DEVICE IntegerTable(const TableShape& shape, const Sums& sums, BlockBins bins)
      : shape_(shape), sums_(sums), bins_(bins) {}

  // The whole block calls this first, each thread with one of the block's values or 0.
  TILEOPS_DEVICE void prepare(Value sample) {
    for_each_in_block(kIntegerHeaderBytes / 4, [&](int word) { words()[word] = 0; });
    tileops::sync_block();
    if constexpr (kHasCells) {
      choose_ranges(sample);
      for_each_in_block(static_cast<int>(ranges() * range_bytes_ / 4), [&](int number) {
        *cell_in(4 * number).lower = *cell_in(4 * number).upper = 0;
      });
      if (tileops::thread_idx_x() < kBanks) *cell_in(idle()).lower = *cell_in(idle()).upper = 0;
      tileops::sync_block();
    }
  }

  template <int kCount>
  TILEOPS_DEVICE void add(const uint32_t (&bins)[kCount], const Value (&values)[kCount]) {
    constexpr int kAtOnce = tileops::minimum(kCount, 4 / kTerms);
    for (const uint32_t bin : bins) highest_bin_ = tileops::maximum(highest_bin_, bin);
    const tileops::vendor::ActiveLanes lanes;
    TILEOPS_UNROLL
    for (int first = 0; first < kCount; first += kAtOnce) {
      const auto entries = Tile<Entry, kAtOnce * kTerms>::generate([&](int i) {
        const Value value = values[first + i % kAtOnce];
        return Entry{bins[first + i % kAtOnce] - bins_.first, value, terms_of(value)[i / kAtOnce]};
      });
      if constexpr (kHasCells) {
        add_to_cells(lanes, entries);
      } else {
        cache().add(tileops::map([&](const Entry& entry) { return cell_of(entry); }, entries),
                    tileops::map([&](const Entry& entry) { return addend_of(entry); }, entries));
      }
      lanes.rejoin();  // or nvcc lets the lanes stay diverged after an atomic's loop
    }
  }

  // The whole block calls this after adding. Tells whether any thread met a bin of `bins` or more.
  TILEOPS_DEVICE bool close(uint32_t bins) const {
    return count_in_block(highest_bin_ >= bins) > 0;
  }

  // The whole block calls this last. Only threads that have a column may `flush_cells`.
  TILEOPS_DEVICE void drain(bool flushes_cells) const {
    cache().drain();
    if (!kHasCells || !flushes_cells) return;
    const uint32_t column = tileops::thread_idx_x() & (shape_.band() - 1);
    const uint32_t copies = bin_bytes_ / 4 >> shape_.band_shift;
    for (uint32_t range = 0; range < ranges(); ++range) {
      TILEOPS_NO_UNROLL
      for (uint32_t bin = tileops::thread_idx_x() >> shape_.band_shift; bin < bins_.count;
           bin += shape_.threads >> shape_.band_shift) {
        int64_t lower = 0, upper = 0;
        TILEOPS_NO_UNROLL
        for (uint32_t copy = 0; copy < copies; ++copy) {
          // Neighbouring bins begin in different banks.
          const uint32_t slot = ((copy + bin) & (copies - 1)) << shape_.band_shift | column;
          const SplitCell cell = cell_in(range * range_bytes_ + bin * bin_bytes_ + 4 * slot);
          lower += *cell.lower;
          upper += *cell.upper;
        }
        sums_.add_wide<Value>(bins_.first_cell + bin * bins_.cell_stride,
                              static_cast<int>(lowest_ + range * kLimbStep), upper + (lower >> 32),
                              static_cast<uint32_t>(lower));
      }
    }
  }

 private:
  using Format = FixedPoint<Value>;
  static constexpr int kTerms = Format::kTerms;

  struct Entry {
    uint32_t local_bin;
    Value value;
    Term term;  // one of its terms
  };

  // Of the terms in the block's sample. All begin as 0.
  struct Sampled {
    uint32_t count, sum_of_positions, highest, complement_of_lowest;
  };

  TILEOPS_DEVICE static uint32_t* words() {
    return reinterpret_cast<uint32_t*>(tileops::dynamic_shared_memory());
  }
  TILEOPS_DEVICE LimbCache<Value> cache() const { return {words(), sums_}; }
  // An address counts bytes. Cells are numbered [range, bin, slot].
  TILEOPS_DEVICE SplitCell cell_in(uint32_t address) const {
    unsigned char* lower = tileops::dynamic_shared_memory() + kIntegerHeaderBytes + address;
    return {reinterpret_cast<uint32_t*>(lower),
            reinterpret_cast<std::int32_t*>(lower + 4 * (shape_.cells + kBanks))};
  }
  // What has no cell is added to one that nobody reads, which needs no branch.
  TILEOPS_DEVICE uint32_t idle() const {
    return 4 * (shape_.cells + tileops::thread_idx_x() % kBanks);
  }
  TILEOPS_DEVICE uint32_t ranges() const { return (positions_ + kLimbStep - 1) >> kLimbShift; }

  TILEOPS_DEVICE bool is_wanted(const Entry& entry) const {
    return (entry.local_bin < bins_.count) & (entry.term.significand != 0);
  }
  TILEOPS_DEVICE uint32_t cell_of(const Entry& entry) const {
    return bins_.first_cell + entry.local_bin * bins_.cell_stride;
  }
  TILEOPS_DEVICE Addend addend_of(const Entry& entry) const {
    return is_wanted(entry) ? Format::addend_of(entry.value, entry.term) : Addend{};
  }

  TILEOPS_DEVICE Sampled survey(Value sample) const {
    using namespace tileops;
    const auto terms = terms_of(sample);
    const uint32_t lowest = terms[0].position, highest = terms[kTerms - 1].position;
    const bool counts = sample != 0 && std::isfinite(sample);
    const Sampled of_wave =
        wave_reduce(counts ? Sampled{1, (lowest + highest) / 2, highest, ~lowest} : Sampled{},
                    [](Sampled a, Sampled b) {
                      return Sampled{a.count + b.count, a.sum_of_positions + b.sum_of_positions,
                                     maximum(a.highest, b.highest),
                                     maximum(a.complement_of_lowest, b.complement_of_lowest)};
                    });
    auto* all = reinterpret_cast<Sampled*>(words() + LimbCache<Value>::kWords);
    if (lane_id() == 0) {
      constexpr MemoryOrder kRelaxed = MemoryOrder::kRelaxed;
      constexpr MemoryScope kBlock = MemoryScope::kBlock;
      atomic_add(&all->count, of_wave.count, kRelaxed, kBlock);
      atomic_add(&all->sum_of_positions, of_wave.sum_of_positions, kRelaxed, kBlock);
      atomic_max(&all->highest, of_wave.highest, kRelaxed, kBlock);
      atomic_max(&all->complement_of_lowest, of_wave.complement_of_lowest, kRelaxed, kBlock);
    }
    sync_block();
    const auto of_one = terms_of(Value{1});
    const uint32_t low = of_one[0].position, high = of_one[kTerms - 1].position;
    return wave_read_first_lane(all->count > 0 ? *all : Sampled{1, low, high, ~low});
  }

  TILEOPS_DEVICE void choose_ranges(Value sample) {
    using namespace tileops;
    constexpr int kMargin = 8;  // for the values that the sample has missed
    const Sampled sampled = survey(sample);
    const int above = static_cast<int>(sampled.highest) + 1;
    const int span = above - static_cast<int>(~sampled.complement_of_lowest);
    const int copy = shape_.window_bins << shape_.band_shift;
    const int ranges = minimum(div_ceil(span + kMargin, kLimbStep), shape_.cells / copy);
    const int positions = ranges * kLimbStep;
    // Small values are commoner than large ones. If not all fit, the mean tells the bulk from a
    // few outliers.
    const int mean = static_cast<int>(sampled.sum_of_positions / sampled.count);
    const int top =
        span <= positions ? above + (positions - span) / 3 : minimum(above, mean + positions / 2);
    lowest_ = maximum(minimum(top, Format::kFinitePositions) - positions, 0);
    positions_ = minimum<uint32_t>(positions, Format::kFinitePositions - lowest_);
    int slots = shape_.slots;
    while (ranges * shape_.window_bins * slots > shape_.cells) slots /= 2;
    bin_bytes_ = 4 * slots;
    range_bytes_ = shape_.window_bins * bin_bytes_;
    slot_address_ = 4 * (thread_idx_x() & (slots - 1));
  }

  template <int kCount>
  TILEOPS_DEVICE void add_to_cells(const tileops::vendor::ActiveLanes& lanes,
                                   const Tile<Entry, kCount>& entries) const {
    Tile<uint32_t, kCount> addresses;
    Tile<int64_t, kCount> amounts;
    bool is_unusual = false;
    TILEOPS_UNROLL
    for (int i = 0; i < kCount; ++i) {
      const uint32_t position = entries[i].term.position - lowest_;
      const uint32_t address = (position >> kLimbShift) * range_bytes_ +
                               entries[i].local_bin * bin_bytes_ + slot_address_;
      const bool has_cell = position < positions_;
      is_unusual |= is_wanted(entries[i]) & !has_cell;
      addresses[i] = (is_wanted(entries[i]) & has_cell) ? address : idle();
      amounts[i] = shifted_left(entries[i].term.significand, position & (kLimbStep - 1));
    }
    // Lanes that share a slot take turns, so streaks are merged first.
    constexpr int kLast = kCount / kTerms - 1;
    if (kLast > 0 && bin_bytes_ < 4 * kBanks &&
        lanes.any((addresses[0] == addresses[kLast]) & (addresses[0] == addresses[kLast > 0]) &
                  (addresses[0] != idle()))) {
      TILEOPS_UNROLL
      for (int i = 0; i + 1 < kCount; ++i) {
        if (addresses[i] != addresses[i + 1]) continue;
        amounts[i + 1] += amounts[i];
        addresses[i] = idle();
      }
    }
    using Words = Tile<std::int32_t, kCount>;
    const auto uppers =
        Words::generate([&](int i) { return cell_in(addresses[i]).add_lower(amounts[i]); });
    const auto olds =
        Words::generate([&](int i) { return cell_in(addresses[i]).add_upper(uppers[i]); });
    TILEOPS_UNROLL
    for (int i = 0; i < kCount; ++i) is_unusual |= carry_of(olds[i], uppers[i]) != 0;
    if (!is_unusual) return;
    TILEOPS_NO_UNROLL
    for (int i = 0; i < kCount; ++i) {
      const bool had_cell = pick<kCount>(i, addresses.elements) != idle();
      const int carry = carry_of(pick<kCount>(i, olds.elements), pick<kCount>(i, uppers.elements));
      add_rest(pick<kCount>(i, entries.elements), had_cell ? carry : 0);
    }
  }

  // Sends a term that has no cell to the cache, or else the carry that it has caused.
  TILEOPS_DEVICE void add_rest(const Entry& entry, int carry) const {
    const uint32_t position = entry.term.position - lowest_;
    const Term carried = {static_cast<int>(lowest_ + (position >> kLimbShift << kLimbShift)) + 64, carry};
    cache().add(Tile<uint32_t, 1>{cell_of(entry)},
                Tile<Addend, 1>{position < positions_ ? carried.addend() : addend_of(entry)});
  }

  const TableShape& shape_;
  const Sums& sums_;
  BlockBins bins_;
  uint32_t lowest_ = 0, positions_ = 0;  // that have cells
  uint32_t range_bytes_ = 0, bin_bytes_ = 0, slot_address_ = 0;
  uint32_t highest_bin_ = 0;
};

}  // namespace torch_tileops::gpu
