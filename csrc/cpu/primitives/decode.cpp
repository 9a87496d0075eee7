#include "cpu/primitives/decode.h"

#include <array>
#include <cstring>
#include <limits>

namespace torch_tileops::cpu {
namespace {

// Calls visit(bits) with the run's elements of `part` side by side, so that its loops vectorise.
template <class Visit>
auto with_part(const Layout& layout, int part, Run run, Visit visit) {
  const Buffer& values = layout.parts[part].values;
  const int64_t stride = layout.step_axis().stride[kIndex + part];
  return with_bits_of_width(width_of(values.type), [&](auto type) {
    using Bits = decltype(type);
    const Bits* bits = values.as<const Bits>() + layout.offset(kIndex + part, run.first);
    if (stride == 1) return visit(bits);
    Bits dense[kMaxRun];
#pragma GCC unroll 8
    for (int i = 0; i < run.count; ++i) dense[i] = bits[i * stride];
    return visit(static_cast<const Bits*>(dense));
  });
}

// sums[i] is the sum over the parts of index times weight, or all ones if any is out of range.
// Returns whether that happened.
template <class Word>
bool weigh_parts(const Layout& layout, Run run, const int64_t* weights, Word* sums) {
  constexpr Word kLost = ~Word{0};
  Word lost_in_last_part = 0;
  for (int part = 0; part < layout.part_count; ++part) {
    lost_in_last_part = with_part(layout, part, run, [&](const auto* bits) {
      using Common = std::common_type_t<Word, std::decay_t<decltype(*bits)>>;
      const auto limit = static_cast<Common>(layout.parts[part].bits_limit);
      const auto weight = static_cast<Word>(weights[part]);
      const auto add_part = [=](bool is_first) {
        Word any_lost = 0;
        for (int i = 0; i < run.count; ++i) {
          const Word sum = is_first ? 0 : sums[i];
          const Word lost = (Common{bits[i]} >= limit ? kLost : 0) | (sum == kLost ? kLost : 0);
          sums[i] = (sum + static_cast<Word>(bits[i]) * weight) | lost;
          any_lost |= lost;
        }
        return any_lost;
      };
      return vectorized_along(run.count,
                              [=] { return part == 0 ? add_part(true) : add_part(false); });
    });
  }
  return lost_in_last_part != 0;
}

template <class Word>
bool decode_local_bins_in(const Layout& layout, Run run, Range window, uint32_t spare,
                          uint32_t* local_bins) {
  int64_t weights[kMaxParts];
  int64_t weight = 1;
  for (int part = layout.part_count - 1; part >= 0; --part) {
    weights[part] = weight;
    weight *= layout.parts[part].size.value();
  }
  const auto first = static_cast<Word>(window.begin);
  Word bins[kMaxRun];
  const bool met_bad_index = weigh_parts(layout, run, weights, bins);
  vectorized_along(run.count, [=, &bins] {
    for (int i = 0; i < run.count; ++i) {
      local_bins[i] = static_cast<uint32_t>(tileops::minimum<Word>(bins[i] - first, spare));
    }
  });
  return met_bad_index;
}

constexpr int kOctet = 8;
using Positions = std::uint16_t __attribute__((vector_size(2 * kOctet)));

// The positions of each byte's set bits.
const auto kPositionsOfBits = []() noexcept {
  std::array<Positions, 256> table = {};
  for (unsigned byte = 0; byte < table.size(); ++byte) {
    for (unsigned bits = byte, i = 0; bits != 0; bits &= bits - 1)
      table[byte][i++] = static_cast<std::uint16_t>(__builtin_ctz(bits));
  }
  return table;
}();

// Eight flags as the bits of a byte.
unsigned packed(const std::uint8_t* flags) {
  static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);
  uint64_t word = 0;
  std::memcpy(&word, flags, sizeof(word));
  return static_cast<unsigned>(word * 0x0102040810204080 >> 56);
}

}  // namespace

bool is_in_range(const Layout& layout, Run run) {
  for (int part = 0; part < layout.part_count; ++part) {
    const int width = width_of(layout.parts[part].values.type);
    if (width < 8 && layout.parts[part].bits_limit >> 8 * width != 0) continue;  // no value is bad
    const uint64_t highest = with_part(layout, part, run, [&](const auto* bits) -> uint64_t {
      return vectorized_along(run.count, [=] {
        std::decay_t<decltype(*bits)> most = 0;
        for (int i = 0; i < run.count; ++i) most = tileops::maximum(most, bits[i]);
        return most;
      });
    });
    if (highest >= layout.parts[part].bits_limit) return false;
  }
  return true;
}

bool decode_local_bins(const Layout& layout, Run run, Range window, uint32_t spare,
                       uint32_t* local_bins) {
  return layout.bins.value() <= std::numeric_limits<std::int32_t>::max()
             ? decode_local_bins_in<uint32_t>(layout, run, window, spare, local_bins)
             : decode_local_bins_in<uint64_t>(layout, run, window, spare, local_bins);
}

// Eight entries at a time, since where each goes depends on all the entries before it.
TILEOPS_SHARED int list_flagged(std::uint8_t* flags, int count, std::uint16_t* entries) {
  static_assert(kMaxRun % kOctet == 0);
  for (int i = count; i % kOctet != 0; ++i) flags[i] = 0;
  return vectorized([=] {
    int listed = 0;
    for (int first = 0; first < count; first += kOctet) {
      const unsigned bits = packed(flags + first);
      const Positions positions = kPositionsOfBits[bits] + static_cast<std::uint16_t>(first);
      std::memcpy(entries + listed, &positions, sizeof(positions));
      listed += __builtin_popcount(bits);
    }
    return listed;
  });
}

int drop_strays(uint32_t* local_bins, int count, uint32_t spare, std::uint16_t* entries) {
  return vectorized([=] {
    std::uint8_t keeps[kMaxRun];
    int total = 0;
    for (int i = 0; i < count; ++i) total += keeps[i] = local_bins[i] != spare;
    if (total == 0 || total == count) return total;
    list_flagged(keeps, count, entries);
#pragma GCC unroll 4
    for (int i = 0; i < total; ++i) local_bins[i] = local_bins[entries[i]];
    return total;
  });
}

bool decode_target_offsets(const Layout& layout, Run run, int64_t* offsets) {
  int64_t weights[kMaxParts];
  for (int part = 0; part < layout.part_count; ++part) {
    weights[part] = layout.parts[part].target_stride;
  }
  return weigh_parts(layout, run, weights, reinterpret_cast<uint64_t*>(offsets));
}

}  // namespace torch_tileops::cpu
