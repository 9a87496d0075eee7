// What an atomic does to an element, for every back end.
//
// Eight updates on any type come down to seven rules on 32- or 64-bit cells. Entries combine as
// cells, and only a cell that goes to memory turns back into the element's bits.
#pragma once

#include <tileops/arithmetic.h>
#include <tileops/memory_model.h>
#include <tileops/tile.h>

#include "core/dtype.h"

namespace torch_tileops {

using tileops::MemoryOrder;
using tileops::MemoryScope;

enum class Update : std::uint8_t { kAdd, kMin, kMax, kAnd, kOr, kXor, kXchg, kCas };

struct Operation {
  Update update = Update::kAdd;
  DType type = DType::kInt8;
  MemoryOrder order = MemoryOrder::kRelaxed;
  MemoryScope scope = MemoryScope::kDevice;

  TILEOPS_HOST_DEVICE int width() const { return width_of(type); }
  // Whether the order of the entries shows in the target's bits.
  bool rounds() const { return update == Update::kAdd && is_float(type); }
};

enum class Rule : std::uint8_t { kIntegerSum, kFloatSum, kHighest, kAnd, kOr, kXor, kLatest };

template <class Word>
using FloatOf = std::conditional_t<sizeof(Word) == 4, float, double>;

// rule(earlier, later) combines two cells.
template <Rule kThisRule>
struct Combine {
  static constexpr Rule kRule = kThisRule;

  template <class Word>
  TILEOPS_HOST_DEVICE Word operator()([[maybe_unused]] Word a, Word b) const {
    if constexpr (kRule == Rule::kIntegerSum) return a + b;
    if constexpr (kRule == Rule::kFloatSum) {
      return bit_cast<Word>(bit_cast<FloatOf<Word>>(a) + bit_cast<FloatOf<Word>>(b));
    }
    if constexpr (kRule == Rule::kHighest) return tileops::maximum(a, b);
    if constexpr (kRule == Rule::kAnd) return a & b;
    if constexpr (kRule == Rule::kOr) return a | b;
    if constexpr (kRule == Rule::kXor) return a ^ b;
    return b;
  }
};

template <class Word>
class Algebra {
 public:
  explicit Algebra(const Operation& operation)
      : operation_(operation), rule_(rule_of(operation)), shift_(kBits - 8 * operation.width()) {
    const DType type = operation.type;
    if (is_float(type)) {
      float_magnitude_ = ~kSign;
      infinity_ = ~Word{0} << (kBits - facts_of(type).exponent_bits) >> 1;
    }
    flip_ = (is_float(type) || is_signed(type) ? kSign : 0) ^
            (operation.update == Update::kMin ? ~Word{0} : 0);
  }

  TILEOPS_HOST_DEVICE const Operation& operation() const { return operation_; }
  TILEOPS_HOST_DEVICE Rule rule() const { return rule_; }

  // Calls visit(Combine<rule>), so that a loop switches once.
  template <class Visit>
  TILEOPS_HOST_DEVICE auto with_rule(Visit visit) const {
    switch (rule_) {
      case Rule::kIntegerSum: return visit(Combine<Rule::kIntegerSum>{});
      case Rule::kFloatSum: return visit(Combine<Rule::kFloatSum>{});
      case Rule::kHighest: return visit(Combine<Rule::kHighest>{});
      case Rule::kAnd: return visit(Combine<Rule::kAnd>{});
      case Rule::kOr: return visit(Combine<Rule::kOr>{});
      case Rule::kXor: return visit(Combine<Rule::kXor>{});
      default: return visit(Combine<Rule::kLatest>{});
    }
  }

  // Here and below, operands are words or tiles of them.
  template <class Words>
  TILEOPS_HOST_DEVICE Words operator()(const Words& earlier, const Words& later) const {
    return with_rule([&](auto rule) { return tileops::map(rule, earlier, later); });
  }

  // The cell that changes nothing. Rule::kLatest has none. A float sum's is -0.0.
  TILEOPS_HOST_DEVICE Word identity() const {
    return rule_ == Rule::kAnd ? ~Word{0} : rule_ == Rule::kFloatSum ? kSign : 0;
  }
  TILEOPS_HOST_DEVICE bool is_identity(Word cell) const {
    return rule_ != Rule::kLatest && cell == identity();
  }

  TILEOPS_HOST_DEVICE bool cells_are_bits() const {
    return rule_ != Rule::kHighest && !sums_narrow_floats();
  }

  // From an element's bits, zero-extended, to its cell.
  template <class Words>
  TILEOPS_HOST_DEVICE Words encode(const Words& bits) const {
    if (cells_are_bits()) return bits;
    if (sums_narrow_floats()) return convert_narrow_floats</*kWidens=*/true>(bits);
    // An unsigned key in which the winner is highest, and NaN higher still.
    const auto key_of = [this](Word element) {
      const Word top = element << shift_;
      return (top & ~kSign) > infinity_ ? ~Word{0} : toggle_magnitude(top) ^ flip_;
    };
    return tileops::map(key_of, bits);
  }

  // Bits beyond the element's width are undefined.
  template <class Words>
  TILEOPS_HOST_DEVICE Words decode(const Words& cells) const {
    if (cells_are_bits()) return cells;
    if (sums_narrow_floats()) return convert_narrow_floats</*kWidens=*/false>(cells);
    return tileops::map([this](Word key) { return toggle_magnitude(key ^ flip_) >> shift_; },
                        cells);
  }

  // The bits of an element that held `bits` and has taken in `cell`. A NaN keeps its payload unless
  // it is summed.
  TILEOPS_HOST_DEVICE Word updated(Word bits, Word cell) const {
    const Word before = encode(bits);
    const Word after = (*this)(before, cell);
    return after == before || is_identity(cell) ? bits : decode(after);
  }

 private:
  static constexpr int kBits = 8 * sizeof(Word);
  static constexpr Word kSign = Word{1} << (kBits - 1);

  static Rule rule_of(const Operation& operation) {
    switch (operation.update) {
      case Update::kAdd: return operation.rounds() ? Rule::kFloatSum : Rule::kIntegerSum;
      case Update::kMin:
      case Update::kMax: return Rule::kHighest;
      case Update::kAnd: return Rule::kAnd;
      case Update::kOr: return Rule::kOr;
      case Update::kXor: return Rule::kXor;
      default: return Rule::kLatest;
    }
  }

  TILEOPS_HOST_DEVICE bool sums_narrow_floats() const {
    return sizeof(Word) == 4 && rule_ == Rule::kFloatSum && shift_ != 0;
  }

  template <bool kWidens, class Words>
  TILEOPS_HOST_DEVICE Words convert_narrow_floats(const Words& words) const {
    return with_narrow_float(operation_.type, [&](auto element) {
      using Narrow = decltype(element);
      using Bits = tileops::BitsOf<Narrow>;
      const auto convert_one = [](Word word) -> Word {
        const auto low = static_cast<uint32_t>(word);
        if constexpr (!kWidens) return bit_cast<Bits>(Narrow(bit_cast<float>(low)));
        return bit_cast<uint32_t>(float{bit_cast<Narrow>(static_cast<Bits>(low))});
      };
      return tileops::map(convert_one, words);
    });
  }

  // The bits of a negative float grow as it falls. Flipping them gives the order of a signed
  // integer, and flipping them again restores the float.
  TILEOPS_HOST_DEVICE Word toggle_magnitude(Word bits) const {
    return bits ^ ((Word{0} - (bits >> (kBits - 1))) & float_magnitude_);
  }

  Operation operation_;
  Rule rule_;
  int shift_;  // Takes an element to the top of a word.
  Word float_magnitude_ = 0;
  Word infinity_ = ~Word{0};
  Word flip_ = 0;
};

// Calls visit(Bits{}) with the unsigned type of an element whose cell is a `Word`.
template <class Word, class Visit>
TILEOPS_HOST_DEVICE auto with_bits_in(int width, Visit visit) {
  if constexpr (sizeof(Word) == 4) {
    if (width == 1) return visit(std::uint8_t{});
    if (width == 2) return visit(std::uint16_t{});
  }
  return visit(Word{});
}

template <class Visit>
auto with_algebra(const Operation& operation, Visit&& visit) {
  return operation.width() == 8 ? visit(Algebra<uint64_t>(operation))
                                : visit(Algebra<uint32_t>(operation));
}

}  // namespace torch_tileops
