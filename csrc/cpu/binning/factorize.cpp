// One thread goes through the keys in order, so a new key's number is the count so far.
#include <algorithm>
#include <vector>

#include "core/keyed_positions.h"
#include "cpu/binning/binning.h"

namespace torch_tileops::cpu {
namespace {

// The slots of so many keys are prefetched together.
constexpr int kKeysAtOnce = 32;
// A larger table grows only with the distinct keys.
constexpr std::size_t kMostFirstSlots = 1 << 18;

template <class Bits, class Number>
class KeyNumbers {
 public:
  explicit KeyNumbers(const Factorize& call)
      : call_(call), slots_(std::min(std::size_t{2} << key_bits(call.length), kMostFirstSlots)) {}

  int64_t count() const { return count_; }

  void add(Range positions) {
    while (2 * (count_ + positions.size() - 1) >= static_cast<int64_t>(slots_.size())) grow();
    Number hashes[kKeysAtOnce];
    for (int i = 0; i < positions.size(); ++i) {
      hashes[i] = static_cast<Number>(call_.hash<Bits>(positions.begin + i));
      __builtin_prefetch(&slots_[hashes[i] & (slots_.size() - 1)]);
    }
    for (int i = 0; i < positions.size(); ++i) add(positions.begin + i, hashes[i]);
  }

 private:
  static constexpr Number kEmpty = ~Number{0};

  struct Slot {
    Number hash = 0, first = kEmpty;  // where its key first appears
  };

  // The first slot from that of `hash` on that is empty, or for which is_match(slot) holds.
  template <class IsMatch>
  Slot& find(Number hash, IsMatch is_match) {
    for (std::size_t at = hash;; ++at) {
      Slot& slot = slots_[at & (slots_.size() - 1)];
      if (slot.first == kEmpty || is_match(slot)) return slot;
    }
  }

  void add(int64_t position, Number hash) {
    auto* index = static_cast<Number*>(call_.index.data);
    Slot& slot = find(hash, [&](const Slot& held) {
      return held.hash == hash && call_.are_equal<Bits>(position, held.first);
    });
    if (slot.first != kEmpty) {
      index[position] = index[slot.first];
      return;
    }
    slot = {hash, static_cast<Number>(position)};
    call_.keep<Bits>(position, count_);
    index[position] = static_cast<Number>(count_++);
  }

  void grow() {
    std::vector<Slot> earlier(4 * slots_.size());
    earlier.swap(slots_);
    for (const Slot& slot : earlier) {
      if (slot.first != kEmpty) find(slot.hash, [](const Slot&) { return false; }) = slot;
    }
  }

  const Factorize& call_;
  std::vector<Slot> slots_;
  int64_t count_ = 0;
};

template <class Bits, class Number>
void factorize_as(const Factorize& call) {
  KeyNumbers<Bits, Number> numbers(call);
  for (int64_t first = 0; first < call.length; first += kKeysAtOnce)
    numbers.add({first, std::min(first + kKeysAtOnce, call.length)});
  *call.count = numbers.count();
  auto* unique = static_cast<Bits*>(call.unique);
  std::fill(unique + std::min(numbers.count(), call.size) * call.columns,
            unique + call.size * call.columns, 0);
}

}  // namespace

void factorize(const Factorize& call, Context& /*context*/) {
  with_bits_of_width(call.width, [&](auto bits) {
    call.index.is_wide ? factorize_as<decltype(bits), uint64_t>(call)
                       : factorize_as<decltype(bits), uint32_t>(call);
  });
}

}  // namespace torch_tileops::cpu
