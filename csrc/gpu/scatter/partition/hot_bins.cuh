// A block's cache of the bins that crowd a sample of its entries. A float sum has no atomic in
// shared memory, so those are best summed apart, each lane in a cell of its own.
#pragma once

#include "gpu/scatter/partition/partition.h"
#include "gpu/scatter/table/shared_table.cuh"

namespace torch_tileops::gpu {

class HotBins {
 public:
  using Reducer = Sum<float>;

  // The table lies at the start of shared memory, and the tags after it.
  TILEOPS_DEVICE HotBins(const TableShape& shape, double* spill_sums)
      : shape_(shape), spill_sums_(spill_sums) {}

  // The whole block calls this, with room in `scratch` for 8 bytes a sampled entry. Tells whether
  // any bin is hot, and lists those in `kept`.
  template <int kCount>
  TILEOPS_DEVICE bool choose(const uint32_t (&bins)[kCount], uint32_t size, uint32_t* scratch,
                             uint32_t* kept) const {
    using namespace tileops;
    const int samples = block_dim_x() * (kCount / 2);
    uint32_t* owners = scratch;
    uint32_t* hits = owners + samples;
    auto* best = reinterpret_cast<uint64_t*>(hits + samples);
    for_each_in_block(samples, [&](int slot) { owners[slot] = kNoTableBin, hits[slot] = 0; });
    for_each_in_block(kHotBins + 1, [&](int local_bin) { best[local_bin] = 0; });
    table().prepare([] { return kNoTableBin; });

    TILEOPS_UNROLL
    for (int i = 0; i < kCount; i += 2) {
      if (bins[i] >= size) continue;
      const uint32_t slot = mul_hi<uint32_t>(hash(bins[i]), samples);
      const uint32_t owner =
          atomic_cas(owners + slot, uint32_t{kNoTableBin}, bins[i], kRelaxed, kBlock);
      if (owner == kNoTableBin || owner == bins[i]) atomic_add(hits + slot, 1U, kRelaxed, kBlock);
    }
    sync_block();
    // Of the bins that hash to one local bin, the most crowded gets it. One more element keeps the
    // most crowded of all.
    for_each_in_block(samples, [&](int slot) {
      if (hits[slot] < kHitsToBeHot - 1) return;
      const uint64_t bid = uint64_t{hits[slot]} << 32 | owners[slot];
      atomic_max(best + local_bin_of(owners[slot]), bid, kRelaxed, kBlock);
      atomic_max(best + kHotBins, bid, kRelaxed, kBlock);
    });
    sync_block();
    const bool has_any = best[kHotBins] >> 32 >= kHitsToBeHot;
    for_each_in_block(kHotBins, [&](int local_bin) {
      kept[local_bin] = tags()[local_bin] = has_any && best[local_bin] != 0
                                                ? static_cast<uint32_t>(best[local_bin])
                                                : uint32_t{kNoTableBin};
    });
    sync_block();
    return has_any;
  }

  // In place of choose(), for a later chunk.
  TILEOPS_DEVICE bool recall(const uint32_t* kept) const {
    bool has_any = false;
    for_each_in_block(kHotBins, [&](int local_bin) {
      tags()[local_bin] = kept[local_bin];
      has_any |= kept[local_bin] != kNoTableBin;
    });
    if (count_in_block(has_any) == 0) return false;
    table().prepare([] { return kNoTableBin; });
    return true;
  }

  // Adds the entries of hot bins to the cache, and sets their bins to kNoTableBin.
  template <int kCount>
  TILEOPS_DEVICE void absorb(uint32_t (&bins)[kCount], const uint32_t (&cells)[kCount]) const {
    const uint32_t random = random_of_wave();
    if (Table<Reducer>::draws_from<kCount>(random)) {
      const uint32_t number = (random >> 16) + tileops::thread_idx_x();
      const uint32_t bin = pick<kCount>(number, bins);
      if (tags()[local_bin_of(bin)] == bin)
        table().spill(local_bin_of(bin), bit_cast<float>(pick<kCount>(number, cells)));
    }
    constexpr int kAtOnce = 4;
    TILEOPS_UNROLL
    for (int first = 0; first < kCount; first += kAtOnce) {
      uint32_t local_bins[kAtOnce];
      float values[kAtOnce];
      TILEOPS_UNROLL
      for (int i = 0; i < kAtOnce; ++i) {
        uint32_t& bin = bins[first + i];
        const bool is_hot = tags()[local_bin_of(bin)] == bin;
        local_bins[i] = is_hot ? local_bin_of(bin) : uint32_t{kHotBins};
        values[i] = is_hot ? bit_cast<float>(cells[first + i]) : 0;
        if (is_hot) bin = kNoTableBin;
      }
      table().add_by_lane(local_bins, values);
    }
  }

  // The whole block calls this last, after a barrier: emit(bin, sum) for each hot bin.
  template <class Emit>
  TILEOPS_DEVICE void drain(Emit emit) const {
    table().fold([&](uint32_t local_bin, float sum) {
      if (tags()[local_bin] != kNoTableBin) emit(tags()[local_bin], sum);
    });
  }

 private:
  // With evenly spread bins, a few thousand samples almost never hit one bin this often. If a bin
  // is hit this often, those with one hit less are cached too.
  static constexpr uint32_t kHitsToBeHot = 4;
  static constexpr MemoryOrder kRelaxed = MemoryOrder::kRelaxed;
  static constexpr MemoryScope kBlock = MemoryScope::kBlock;

  TILEOPS_DEVICE static uint32_t hash(uint32_t bin) { return bin * 0x9e3779b9U; }
  TILEOPS_DEVICE static uint32_t local_bin_of(uint32_t bin) {
    return tileops::mul_hi<uint32_t>(hash(bin), kHotBins);
  }
  TILEOPS_DEVICE Table<Reducer> table() const { return {shape_, Reducer{}, 0, spill_sums_}; }
  TILEOPS_DEVICE uint32_t* tags() const {
    return reinterpret_cast<uint32_t*>(tileops::dynamic_shared_memory() + shape_.shared_bytes);
  }

  const TableShape& shape_;
  double* spill_sums_;
};

}  // namespace torch_tileops::gpu
