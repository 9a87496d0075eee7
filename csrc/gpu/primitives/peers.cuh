// Peers are the lanes of a wave that update the same element. They combine their values in lane
// order.
#pragma once

#include <tileops/tileops.h>

namespace torch_tileops::gpu {

class Peers {
 public:
  TILEOPS_DEVICE static int words_per_meeting() { return tileops::wave_size() / 32; }

  // The lanes that pass the same `meeting`, which is a bit per lane in shared memory, all clear.
  // After the next sync_wave(), the last peer must clear the bits again.
  TILEOPS_DEVICE static Peers at(std::uint32_t* meeting) {
    using namespace tileops;
    atomic_or(meeting + lane_id() / 32, 1U << lane_id() % 32, MemoryOrder::kRelaxed,
              MemoryScope::kBlock);
    sync_wave();
    return Peers(meeting[0] | (wave_size() > 32 ? std::uint64_t{meeting[1]} << 32 : 0));
  }

  TILEOPS_DEVICE static void clear(std::uint32_t* meeting) {
    for (int word = 0; word < words_per_meeting(); ++word) meeting[word] = 0;
  }

  TILEOPS_DEVICE static Peers alone() { return Peers(own_bit()); }

  // The lanes that have the same key, which has `kBits` at most.
  template <int kBits>
  TILEOPS_DEVICE static Peers with_key(int key) {
    return Peers(tileops::vendor::match<kBits>(key));
  }

  // The same for a key of up to 64 `bits`.
  TILEOPS_DEVICE static Peers with_key(std::uint64_t key, int bits) {
    constexpr int kAtOnce = 8;
    std::uint64_t lanes = ~std::uint64_t{0};
    TILEOPS_NO_UNROLL
    for (; bits > 0; bits -= kAtOnce, key >>= kAtOnce)
      lanes &= tileops::vendor::match<kAtOnce>(static_cast<std::uint32_t>(key));
    return Peers(lanes);
  }

  // The lanes that have the same key, where those are neighbours.
  TILEOPS_DEVICE static Peers in_streak(std::int64_t key) {
    const bool is_head = key != tileops::wave_shuffle(key, tileops::lane_id() - 1);
    const std::uint64_t heads = tileops::wave_ballot(is_head) | 1;
    const std::uint64_t up_to_here = own_bit() | (own_bit() - 1);
    const std::uint64_t later_heads = heads & ~up_to_here;
    const std::uint64_t before_next = (later_heads & (0 - later_heads)) - 1;
    return Peers(before_next & ~std::uint64_t{0} << highest(heads & up_to_here));
  }

  TILEOPS_DEVICE int rank() const { return __builtin_popcountll(earlier()); }
  TILEOPS_DEVICE bool is_first() const { return earlier() == 0; }
  TILEOPS_DEVICE bool is_last() const { return (lanes_ & ~(own_bit() - 1)) == own_bit(); }
  TILEOPS_DEVICE int last() const { return highest(lanes_); }
  // The last of them among `lanes`, or this one if there is none.
  TILEOPS_DEVICE int last_among(std::uint64_t lanes) const {
    return (lanes_ & lanes) != 0 ? highest(lanes_ & lanes) : tileops::lane_id();
  }
  // The peer before this lane, or this lane if it is the first.
  TILEOPS_DEVICE int previous() const {
    return is_first() ? tileops::lane_id() : highest(earlier());
  }

  // The cells of the peers up to this lane, combined in order. Each round doubles every lane's
  // reach, so a wave with few repeats needs few rounds.
  template <class Word, class Combine>
  TILEOPS_DEVICE Word inclusive_scan(Word cell, Combine combine) const {
    int link = is_first() ? -1 : previous();
    while (tileops::wave_ballot(link >= 0) != 0) {
      const Word linked_cell = tileops::wave_shuffle(cell, link);
      const int linked_link = tileops::wave_shuffle(link, link);
      if (link < 0) continue;
      cell = combine(linked_cell, cell);
      link = linked_link;
    }
    return cell;
  }

  // The peers' cells take effect in lane order, through one atomic: fetch(their total, is_due)
  // returns the cell that it found. Returns what each lane would have found.
  template <class Word, class Combine, class Fetch>
  TILEOPS_DEVICE Word fetch_together(Word cell, Combine combine, Fetch fetch) const {
    const Word through = inclusive_scan(cell, combine);
    const Word held = tileops::wave_shuffle(fetch(through, is_last()), last());
    const Word before = tileops::wave_shuffle(through, previous());
    return is_first() ? held : combine(held, before);
  }

 private:
  TILEOPS_DEVICE explicit Peers(std::uint64_t lanes)
      : lanes_(tileops::wave_size() == 32 ? static_cast<std::uint32_t>(lanes) : lanes) {}

  TILEOPS_DEVICE static std::uint64_t own_bit() {
    return tileops::wave_size() == 32 ? 1U << tileops::lane_id()
                                      : std::uint64_t{1} << tileops::lane_id();
  }
  TILEOPS_DEVICE static int highest(std::uint64_t lanes) {
    return tileops::wave_size() == 32 ? 31 - __builtin_clz(static_cast<std::uint32_t>(lanes))
                                      : 63 - __builtin_clzll(lanes);
  }
  TILEOPS_DEVICE std::uint64_t earlier() const { return lanes_ & (own_bit() - 1); }

  std::uint64_t lanes_;
};

}  // namespace torch_tileops::gpu
