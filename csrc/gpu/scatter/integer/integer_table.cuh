// A block's bins in shared memory, as 64-bit integers.
//
// From a sample of its values, a block chooses how many ranges each bin needs a cell for. It spends
// the rest of its room on slots, which keep threads apart. Terms outside those ranges, and the
// carry of a cell that wraps around, go to the cache.
#pragma once

#include "gpu/scatter/integer/cache.cuh"
#include "gpu/scatter/integer/ranges.cuh"

namespace torch_tileops::gpu {

// The bins of one block, and where they lie among the call's cells.
struct BlockBins {
  uint32_t first, count;
  uint32_t first_cell;  // that of bin `first`, in the thread's column
  uint32_t bin_stride;
  uint32_t feature_stride = 0;
};

// Without `kHasCells`, all terms go to the cache. With several `kFeatures`, bins are numbered
// [bin, feature]; see FeatureReader.
template <class Value, bool kHasCells, int kFeatures = 1>
class IntegerTable {
 public:
  // The whole block makes it, each thread with one of the block's values or 0.
  TILEOPS_DEVICE IntegerTable(const TableShape& shape, const Sums& sums, Value sample)
      : shape_(shape), sums_(sums) {
    if constexpr (kHasCells) {
      auto* sampled = reinterpret_cast<SampledTerms*>(words() + LimbCache<Value>::kWords);
      ranges_ = {SampledTerms::of_block(sample, sampled),
                 shape.cells / (shape.window_bins << shape.band_shift)};
      int slots = shape.slots;
      while (static_cast<int>(ranges_.count()) * shape.window_bins * slots > shape.cells)
        slots /= 2;
      bin_bytes_ = 4 * slots;
      range_bytes_ = shape.window_bins * bin_bytes_;
      slot_address_ = 4 * (tileops::thread_idx_x() & (slots - 1));
    }
    clear();
  }

  // The whole block calls this before it uses a drained table again.
  TILEOPS_DEVICE void clear() const {
    for_each_in_block(LimbCache<Value>::kWords, [&](int word) { words()[word] = 0; });
    if constexpr (kHasCells) {
      for_each_in_block(static_cast<int>(ranges_.count() * range_bytes_ / 4),
                        [&](int number) { cell_in(4 * number).clear(); });
      if (tileops::thread_idx_x() < kBanks) cell_in(idle()).clear();
    }
    tileops::sync_block();
  }

  TILEOPS_DEVICE void serve(BlockBins bins) { bins_ = bins; }

  template <int kCount>
  TILEOPS_DEVICE void add(const uint32_t (&bins)[kCount], const Value (&values)[kCount]) {
    constexpr int kAtOnce = tileops::minimum(kCount, 4 / kTerms);
    for (const uint32_t bin : bins) highest_bin_ = tileops::maximum<Bin>(highest_bin_, bin);
    const tileops::vendor::ActiveLanes lanes;
    TILEOPS_UNROLL
    for (int first = 0; first < kCount; first += kAtOnce) {
      const auto entries = Tile<Entry, kAtOnce * kTerms>::generate([&](int i) {
        const int own = first + i % kAtOnce;
        return Entry{bins[own] - bins_.first, values[own], i / kAtOnce};
      });
      if constexpr (kHasCells) {
        add_to_cells(lanes, entries);
      } else {
        cache().add(tileops::map([&](Entry entry) { return cell_of(entry.local_bin); }, entries),
                    tileops::map([&](Entry entry) { return addend_of(entry); }, entries));
      }
      lanes.rejoin();  // or nvcc lets the lanes stay diverged after an atomic's loop
    }
  }

  // The whole block calls this after adding. Tells whether any thread met a bin of `bins` or more.
  TILEOPS_DEVICE bool close(uint32_t bins) const {
    return count_in_block(static_cast<uint32_t>(highest_bin_) >= bins) > 0;
  }

  // The whole block calls this last.
  TILEOPS_DEVICE void drain() const {
    cache().drain();
    const uint32_t column = tileops::thread_idx_x() & (shape_.band() - 1);
    const uint32_t copies = bin_bytes_ / 4 >> shape_.band_shift;
    for (uint32_t range = 0; kHasCells && range < ranges_.count(); ++range) {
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
        // A column that does not exist has only zeros, which go nowhere.
        sums_.add_wide<Value>(cell_of(bin), ranges_.position_of(range), upper + (lower >> 32),
                              static_cast<uint32_t>(lower));
      }
    }
  }

 private:
  static constexpr int kTerms = FixedPoint<Value>::kTerms;
  // A feature that does not exist has a negative bin, which is no bad index.
  using Bin = std::conditional_t<kFeatures == 1, uint32_t, std::int32_t>;

  struct Entry {
    uint32_t local_bin;
    Value value;
    int term;  // which one of that value
  };

  TILEOPS_DEVICE static uint32_t* words() {
    return reinterpret_cast<uint32_t*>(tileops::dynamic_shared_memory());
  }
  TILEOPS_DEVICE LimbCache<Value> cache() const { return {words(), sums_}; }
  // An address counts bytes. Cells are numbered [range, bin, slot].
  TILEOPS_DEVICE SplitCell cell_in(uint32_t address) const {
    unsigned char* lowers = tileops::dynamic_shared_memory() + kIntegerHeaderBytes;
    unsigned char* uppers = lowers + 4 * (shape_.cells + kBanks);
    return {reinterpret_cast<uint32_t*>(lowers + address),
            reinterpret_cast<std::int32_t*>(uppers + address)};
  }
  // What has no cell is added to one that nobody reads, which needs no branch.
  TILEOPS_DEVICE uint32_t idle() const {
    return 4 * (shape_.cells + tileops::thread_idx_x() % kBanks);
  }

  TILEOPS_DEVICE uint32_t cell_of(uint32_t local_bin) const {
    return bins_.first_cell + local_bin / kFeatures * bins_.bin_stride +
           local_bin % kFeatures * bins_.feature_stride;
  }
  TILEOPS_DEVICE Addend addend_of(Entry entry) const {
    if (entry.local_bin >= bins_.count) return {};
    const auto terms = terms_of(entry.value);
    return FixedPoint<Value>::addend_of(entry.value, pick<kTerms>(entry.term, terms.elements));
  }

  template <int kCount>
  TILEOPS_DEVICE void add_to_cells(const tileops::vendor::ActiveLanes& lanes,
                                   const Tile<Entry, kCount>& entries) const {
    Tile<uint32_t, kCount> addresses;
    Tile<int64_t, kCount> amounts;
    bool lacks_a_range = false;
    TILEOPS_UNROLL
    for (int i = 0; i < kCount; ++i) {
      const RangedTerm term = ranges_.find(entries[i].value, entries[i].term);
      const bool is_own = entries[i].local_bin < bins_.count;
      lacks_a_range |= !term.has_range & !term.is_zero;
      addresses[i] = (is_own & term.has_range) ? term.range * range_bytes_ + slot_address_ +
                                                     entries[i].local_bin * bin_bytes_
                                               : idle();
      amounts[i] = term.amount;
    }
    if constexpr (kFeatures == 1 && kCount > kTerms) merge_streaks(lanes, addresses, amounts);
    using Words = Tile<std::int32_t, kCount>;
    const auto uppers =
        Words::generate([&](int i) { return cell_in(addresses[i]).add_lower(amounts[i]); });
    const auto olds =
        Words::generate([&](int i) { return cell_in(addresses[i]).add_upper(uppers[i]); });
    std::int32_t wraps = 0;
    TILEOPS_UNROLL
    for (int i = 0; i < kCount; ++i) wraps |= negative_if_it_wraps(olds[i], uppers[i]);
    if (!lacks_a_range & (wraps >= 0)) return;
    TILEOPS_NO_UNROLL
    for (int i = 0; i < kCount; ++i) {
      const bool had_cell = pick<kCount>(i, addresses.elements) != idle();
      const int carry = carry_of(pick<kCount>(i, olds.elements), pick<kCount>(i, uppers.elements));
      add_rest(pick<kCount>(i, entries.elements), had_cell ? carry : 0);
    }
  }

  // Lanes that share a slot take turns, so a streak goes as one amount, that of its last entry.
  template <int kCount>
  TILEOPS_DEVICE void merge_streaks(const tileops::vendor::ActiveLanes& lanes,
                                    Tile<uint32_t, kCount>& addresses,
                                    Tile<int64_t, kCount>& amounts) const {
    if (bin_bytes_ >= 4 * kBanks) return;
    const uint32_t first = addresses[0];
    const bool starts_alike = first == addresses[1];
    const bool ends_alike = first == addresses[kCount / kTerms - 1];
    const bool has_cell = first != idle();
    if (!lanes.any(starts_alike && ends_alike && has_cell)) return;
    TILEOPS_UNROLL
    for (int i = 0; i + 1 < kCount; ++i) {
      if (addresses[i] != addresses[i + 1]) continue;
      amounts[i + 1] += amounts[i];
      addresses[i] = idle();
    }
  }

  // Sends a term that has no range to the cache, or else the carry that it has caused.
  TILEOPS_DEVICE void add_rest(Entry entry, int carry) const {
    const RangedTerm term = ranges_.find(entry.value, entry.term);
    const Term carried = {ranges_.position_of(term.range + 2), carry};
    cache().add(Tile<uint32_t, 1>{cell_of(entry.local_bin)},
                Tile<Addend, 1>{term.has_range ? carried.addend() : addend_of(entry)});
  }

  const TableShape& shape_;
  const Sums& sums_;
  BlockBins bins_ = {};
  Ranges<Value> ranges_;
  uint32_t range_bytes_ = 0, bin_bytes_ = 0, slot_address_ = 0;
  Bin highest_bin_ = 0;
};

}  // namespace torch_tileops::gpu
