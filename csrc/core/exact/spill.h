// What a ShortSum could not hold. Its cost follows the span of its terms, not that of their type.
#pragma once

#include "core/exact/limbs.h"

namespace torch_tileops {

// A damaged plan may lead to one that nothing has written, so no number in another is trusted.
template <class Value>
class Spill {
  using Format = FixedPoint<Value>;

 public:
  TILEOPS_HOST_DEVICE void clear() {
    used_ = {};
    unbounded_ = 0;
  }

  TILEOPS_HOST_DEVICE bool is_empty() const { return (used_.end == 0) & (unbounded_ == 0); }

  template <class Float>
  TILEOPS_HOST_DEVICE void add(Float value) {
    if (std::isfinite(value)) {
      Format::for_each_addend(value, [&](Addend addend) { add_addend(addend); });
    } else {
      unbounded_ += value;
    }
  }

  TILEOPS_HOST_DEVICE void add(const Spill& more) {
    constexpr int kInFlight = 4;
    const int end = tileops::minimum(more.used_.end, int{Format::kDigits});
    unbounded_ += more.unbounded_;
    TILEOPS_NO_UNROLL
    for (int first = tileops::maximum(more.used_.begin, 0); first < end; first += kInFlight) {
      const auto amounts = tileops::Tile<int64_t, kInFlight>::generate(
          [&](int i) { return first + i < end ? more.limbs_[first + i] : 0; });
      TILEOPS_UNROLL
      for (int i = 0; i < kInFlight; ++i) add_addend({first + i, amounts[i]});
    }
  }

  TILEOPS_HOST_DEVICE void copy_to(Spill& copy) const {
    copy.used_ = used_;
    copy.unbounded_ = unbounded_;
    TILEOPS_NO_UNROLL
    for (int limb = used_.begin; limb < used_.end; ++limb) copy.limbs_[limb] = limbs_[limb];
  }

  TILEOPS_HOST_DEVICE ShortSum total() {
    if (unbounded_ != 0) return {unbounded_, 0};
    if (used_.end < Format::kDigits) limbs_[used_.end] = 0;
    return Limbs<Value>(limbs_).total_of(used_);
  }

 private:
  TILEOPS_HOST_DEVICE void add_addend(Addend addend) {
    TILEOPS_NO_UNROLL
    while (addend.amount != 0 && addend.limb < Format::kDigits) {
      if (addend.limb < used_.begin || addend.limb >= used_.end) reach(addend.limb);
      addend = Limbs<Value>(limbs_).add_once(addend);
    }
  }

  TILEOPS_HOST_DEVICE void reach(int limb) {
    RangeOf<int> used = used_.end == 0 ? RangeOf<int>{limb, limb} : used_;
    TILEOPS_NO_UNROLL
    while (limb < used.begin) limbs_[--used.begin] = 0;
    TILEOPS_NO_UNROLL
    while (limb >= used.end) limbs_[used.end++] = 0;
    used_ = used;
  }

  RangeOf<int> used_;  // The other limbs may hold anything.
  double unbounded_;   // the sum of the infinities and NaN
  int64_t limbs_[Format::kDigits];
};

}  // namespace torch_tileops
