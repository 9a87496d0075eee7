// Deals the entries of a plane out to the members of a team. Each member reads the whole index,
// and all come to the same decisions.
#pragma once

#include "core/accuracy.h"
#include "core/keyed_positions.h"
#include "cpu/primitives/decode.h"

namespace torch_tileops::cpu {

// Its high bits differ between numbers that lie close together, or at any usual stride.
inline uint32_t hash_of(uint32_t number) { return number * 0x9E3779B9; }

// An entry is a surplus if its bin has had as many additions as a float32 may take; see
// core/accuracy.h. Bins share their counters by a hash, so that the cost follows the entries.
class Dealer {
 public:
  static int64_t counters_for(const Layout& layout) { return int64_t{1} << counter_bits(layout); }

  // Without `counters`, no entry is a surplus.
  Dealer(const Scatter& call, int member, int members, std::uint8_t* counters)
      : layout_(call.layout),
        spare_(static_cast<uint32_t>(layout_.bins.value())),
        member_(member),
        members_(members),
        stretch_shift_(
            key_bits(kStretchBytes / width_of(call.target.type) / layout_.inner.size.value()) - 1),
        counters_(counters) {}

  void begin_plane() {
    if (counters_ != nullptr) std::fill_n(counters_, counters_for(layout_), 0);
  }

  // Deals the entries, but for the surplus, whose bins no other member writes. A hash picks a bin's
  // owner, since updates often fall into one part of a table.
  TILEOPS_SHARED void deal_owned(Run run) {
    deal(run, false,
         [member = member_, members = members_, shift = stretch_shift_](int, uint32_t bin) {
           return (hash_of(bin >> shift) >> 16) * members >> 16 == member;
         });
  }

  // Deals an even share of the surplus, whatever its bins.
  TILEOPS_SHARED void deal_surplus(Run run) {
    const Range own = share(run.count, members_, member_);
    deal(run, true,
         [begin = static_cast<int>(own.begin), end = static_cast<int>(own.end)](
             int entry, uint32_t) { return (entry >= begin) & (entry < end); });
  }

  bool met_bad_index = false;
  uint32_t bins[kMaxRun];          // of all entries of the run
  std::uint16_t entries[kMaxRun];  // the `count` that were dealt
  int count = 0;

 private:
  // Neighbouring bins have one owner, so that threads seldom share a cache line.
  static constexpr int64_t kStretchBytes = 1024;
  static constexpr int64_t kEntriesPerCounter = 16;

  static int counter_bits(const Layout& layout) {
    return std::min(key_bits(layout.length() / kEntriesPerCounter), 31);
  }

  template <class IsOwn>
  void deal(Run run, bool wants_surplus, IsOwn is_own) {
    met_bad_index |= decode_local_bins(layout_, run, {0, spare_}, spare_, bins);
    std::uint8_t is_surplus[kMaxRun], is_dealt[kMaxRun];
    find_surplus(run.count, is_surplus);
    vectorized([=, &is_surplus, &is_dealt, found = bins, spare = spare_] {
      for (int i = 0; i < run.count; ++i)
        is_dealt[i] = (is_surplus[i] == wants_surplus) & (found[i] != spare) & is_own(i, found[i]);
    });
    count = list_flagged(is_dealt, run.count, entries);
  }

  void find_surplus(int length, std::uint8_t* is_surplus) {
    std::uint8_t* counters = counters_;
    if (counters == nullptr) {
      std::fill_n(is_surplus, length, 0);
      return;
    }
    const int shift = 32 - counter_bits(layout_);
#pragma GCC unroll 4
    for (int i = 0; i < length; ++i) {
      std::uint8_t& additions = counters[hash_of(bins[i]) >> shift];
      const bool is_full = additions == kMaxFloatAdditions;
      additions += is_full ? 0 : 1;
      is_surplus[i] = is_full;
    }
  }

  const Layout& layout_;
  uint32_t spare_;  // the bin of an entry with a bad index
  uint32_t member_, members_;
  int stretch_shift_;
  std::uint8_t* counters_;
};

}  // namespace torch_tileops::cpu
