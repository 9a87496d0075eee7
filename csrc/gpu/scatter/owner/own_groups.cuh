// The entries of one window of bins, grouped by bin in shared memory.
#pragma once

#include "gpu/primitives/block.cuh"
#include "gpu/primitives/packs.cuh"
#include "gpu/primitives/report.cuh"
#include "gpu/scatter/owner/owner.h"

namespace torch_tileops::gpu {

// One plane's index.
struct ShortIndex {
  Buffer values;
  uint32_t length, stride;
  uint32_t limit;  // see IndexPart::bits_limit
  bool is_packed;  // Whether kValuePack steps at a time arrive in one load.
};

// Each bin has a record of where its group begins and of its counters. Where few entries meet in a
// bin, counting them also puts them in its short list. Otherwise a second pass makes one list of
// all.
//
// With a counter per wave, a group is ordered by wave, then by the threads' turns, then by lane.
// That is not the order of the steps, but it follows from the index alone.
class OwnGroups {
 public:
  static constexpr uint32_t kNoEntry = 0xffff0000;  // Step 0, of no bin.

  struct Entry {
    uint32_t bits;

    TILEOPS_DEVICE uint32_t step() const { return bits & 0xffff; }
    TILEOPS_DEVICE uint32_t bin() const { return bits >> 16; }
  };

  struct Found {
    uint32_t own;  // A bit for each of this thread's turns whose entry is in the window.
    bool met_bad_index;
    bool are_all_short;  // If so, the short lists hold the groups. The whole block agrees.
  };

  // The whole block calls this, then find(), and unless all groups are short, list_all().
  TILEOPS_DEVICE OwnGroups(const OwnerShape& shape, uint32_t first_bin)
      : shape_(shape), first_bin_(first_bin) {
    for_each_in_block(shape.window_bins * (shape.counters_per_bin + 1) + 1,
                      [&](int i) { bins()[i] = 0; });
    tileops::sync_block();
  }

  TILEOPS_DEVICE Found find(const ShortIndex& index) const {
    bool met_bad_index = false, needs_list = is_ordered();
    const uint32_t own = with_bits_of_width(width_of(index.values.type), [&](auto type) {
      return find_own<decltype(type)>(index, met_bad_index);
    });
    TILEOPS_NO_UNROLL
    for (uint32_t left = own; left != 0; left &= left - 1) {
      const uint32_t step = first_step_in(left), bin = local_bin(index, step);
      // Lanes that do not ask for the old count can add together, which matters in a crowded bin.
      if (needs_list) {
        take(own_counter(bin), 1);
      } else if (const uint32_t rank = take(own_counter(bin), 1); rank < kShortGroup) {
        short_list(bin)[rank] = static_cast<std::uint16_t>(step);
      } else {
        needs_list = true;
      }
    }
    return {own, met_bad_index, count_in_block(needs_list) == 0};
  }

  TILEOPS_DEVICE void list_all(const ShortIndex& index, uint32_t own) const {
    is_ordered() ? make_room_in_order() : make_room();
    tileops::sync_block();
    is_ordered() ? place_in_order(index, own) : place(index, own);
    // So that the last piece can be read whole.
    if (tileops::thread_idx_x() < kShortestPiece)
      list()[size() + tileops::thread_idx_x()] = {kNoEntry};
    tileops::sync_block();
  }

  // Before list_all(), each group begins at 0.
  TILEOPS_DEVICE uint32_t begin_of(int bin) const { return record(bin)[0]; }
  TILEOPS_DEVICE uint32_t end_of(int bin) const { return record(bin)[shape_.counters_per_bin]; }
  TILEOPS_DEVICE uint32_t& size() const { return *record(shape_.window_bins); }
  TILEOPS_DEVICE Entry* list() const {
    return reinterpret_cast<Entry*>(tileops::dynamic_shared_memory() + shape_.list_at);
  }

  TILEOPS_DEVICE std::uint16_t* short_list(uint32_t bin) const {
    unsigned char* lists = tileops::dynamic_shared_memory() + shape_.short_lists_at;
    return reinterpret_cast<std::uint16_t*>(lists) + bin * kShortGroup;
  }

  // A thread's turns go through neighbouring steps first.
  TILEOPS_DEVICE static uint32_t step_of(uint32_t turn) {
    const uint32_t pack = turn / kValuePack * tileops::block_dim_x() + tileops::thread_idx_x();
    return pack * kValuePack + turn % kValuePack;
  }

 private:
  static constexpr int kPacksInFlight = 4;

  TILEOPS_DEVICE bool is_ordered() const { return shape_.counters_per_bin > 1; }
  TILEOPS_DEVICE static uint32_t first_step_in(uint32_t turns) {
    return step_of(__builtin_popcount(~turns & (turns - 1)));
  }

  template <class Bits>
  TILEOPS_DEVICE uint32_t find_own(const ShortIndex& index, bool& met_bad_index) const {
    using Loaded = Pack<Bits, kValuePack>;
    const uint32_t span = tileops::minimum<uint32_t>(
        index.limit - tileops::minimum(first_bin_, index.limit), shape_.window_bins);
    const Bits* all = index.values.as<const Bits>();
    using Word = std::conditional_t<sizeof(Bits) == 8, uint64_t, uint32_t>;
    Word highest = 0;
    const auto is_own = [&](Word bits) {
      highest = tileops::maximum(highest, bits);
      return uint32_t{bits - first_bin_ < span};
    };
    uint32_t own = 0, turn = 0;
    const uint32_t packed = index.is_packed ? index.length / kValuePack * kValuePack : 0;
    const uint32_t gap = shape_.threads * kValuePack;
    TILEOPS_NO_UNROLL
    for (uint32_t first = step_of(0); first < packed; first += kPacksInFlight * gap) {
      const Steps<uint32_t, kPacksInFlight> steps(first, gap, packed - kValuePack + 1);
      uint32_t words[kPacksInFlight][Loaded::kWords];
      TILEOPS_UNROLL
      for (int i = 0; i < kPacksInFlight; ++i) Loaded::load(all + steps.at[i], words[i]);
      TILEOPS_UNROLL
      for (int i = 0; i < kPacksInFlight; ++i) {
        uint32_t found = 0;
        TILEOPS_UNROLL
        for (int j = 0; j < kValuePack; ++j) found |= is_own(Loaded::element(words[i], j)) << j;
        // A branch here would make each load wait for the one before.
        own |= steps.exists[i] ? found << turn : 0;
        turn += steps.exists[i] ? kValuePack : 0;
      }
    }
    TILEOPS_NO_UNROLL
    for (; step_of(turn) < index.length; turn += kValuePack) {
      const Steps<uint32_t, kValuePack> steps(step_of(turn), 1, index.length);
      const auto loaded = tileops::gather(all, steps.at * index.stride);
      TILEOPS_UNROLL
      for (int j = 0; j < kValuePack; ++j)
        own |= (is_own(loaded[j]) & steps.exists[j]) << (turn + j);
    }
    met_bad_index = highest >= index.limit;
    return own;
  }

  // For an entry in the window, whose lowest byte then says all, whatever the index's type.
  TILEOPS_DEVICE uint32_t local_bin(const ShortIndex& index, uint32_t step) const {
    static_assert(kLocalBinBits == 8);
    const uint64_t byte = uint64_t{step * index.stride} * width_of(index.values.type);
    return (index.values.as<const std::uint8_t>()[byte] - first_bin_) & 0xff;
  }

  TILEOPS_DEVICE uint32_t* bins() const {
    return reinterpret_cast<uint32_t*>(tileops::dynamic_shared_memory() + shape_.counters_at);
  }
  TILEOPS_DEVICE uint32_t* record(uint32_t bin) const {
    return bins() + bin * (shape_.counters_per_bin + 1);
  }
  TILEOPS_DEVICE uint32_t* own_counter(uint32_t bin) const {
    const uint32_t wave = tileops::thread_idx_x() / tileops::wave_size();
    return record(bin) + 1 + (wave & (shape_.counters_per_bin - 1));
  }
  TILEOPS_DEVICE static uint32_t take(uint32_t* counter, uint32_t count) {
    return tileops::atomic_add(counter, count, MemoryOrder::kRelaxed, MemoryScope::kBlock);
  }

  // In these two, a thread turns one bin's counts into ordinals.
  TILEOPS_DEVICE void make_room() const {
    if (static_cast<int>(tileops::thread_idx_x()) >= shape_.window_bins) return;
    uint32_t* own = record(tileops::thread_idx_x());
    if (own[1] > 0) own[0] = own[1] = take(&size(), own[1]);
  }

  TILEOPS_DEVICE void make_room_in_order() const {
    const bool has_bin = static_cast<int>(tileops::thread_idx_x()) < shape_.window_bins;
    const int words = has_bin ? shape_.counters_per_bin + 1 : 0;
    uint32_t* own = record(has_bin ? tileops::thread_idx_x() : 0);
    uint32_t count = 0;
    for (int i = 0; i < words; ++i) count += own[i];
    const auto add = [](uint32_t a, uint32_t b) { return a + b; };
    auto [ordinal, total] = block_scan(count, add, 0U, &size() + 1);
    for (int i = 0; i < words; ++i) {
      count = own[i];
      own[i] = ordinal;
      ordinal += count;
    }
    if (tileops::thread_idx_x() == 0) size() = total;
  }

  TILEOPS_DEVICE void place(const ShortIndex& index, uint32_t left) const {
    TILEOPS_NO_UNROLL
    for (; left != 0; left &= left - 1) {
      const uint32_t step = first_step_in(left), bin = local_bin(index, step);
      list()[take(own_counter(bin), 1)] = {bin << 16 | step};
    }
  }

  // The last of the lanes that share a bin takes the ordinals for all of them.
  TILEOPS_DEVICE void place_in_order(const ShortIndex& index, uint32_t left) const {
    using namespace tileops;
    TILEOPS_NO_UNROLL
    for (uint64_t active; (active = wave_ballot(left != 0)) != 0; left &= left - 1) {
      const uint32_t step = left != 0 ? first_step_in(left) : 0;
      const uint32_t bin = left != 0 ? local_bin(index, step) : 0;
      const uint64_t peers = vendor::match<kLocalBinBits>(bin) & active;
      const uint32_t earlier = __builtin_popcountll(peers & ((uint64_t{1} << lane_id()) - 1));
      const uint32_t taken = peers >> lane_id() == 1 ? take(own_counter(bin), earlier + 1) : 0;
      const uint32_t first = wave_shuffle(taken, 63 - __builtin_clzll(peers | 1));
      if (left != 0) list()[first + earlier] = {bin << 16 | step};
      sync_wave();
    }
  }

  const OwnerShape& shape_;
  uint32_t first_bin_;
};

}  // namespace torch_tileops::gpu
