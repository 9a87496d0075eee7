// Reads the index for several steps of a walk at once. One switch on a type or a rank serves them
// all, and none is masked off, so their loads are in flight together.
//
// A `Step` is uint32_t wherever the call allows, which halves the registers and the instructions of
// an address. It is also the type of offsets along the walk, and among the bins.
#pragma once

#include <tileops/tileops.h>

#include "core/layout.h"
#include "core/numbers.h"

namespace torch_tileops::gpu {

using tileops::Tile;
using tileops::vendor::settled;

// More steps than this at once need a walk of one axis: registers would not hold their divisions.
inline constexpr int kMaxStepsOverAxes = 4;

template <int kCount>
using Mask = Tile<bool, kCount>;

template <int kCount>
TILEOPS_DEVICE bool any(const Mask<kCount>& mask) {
  bool is_set = false;
  for (const bool element : mask.elements) is_set |= element;
  return is_set;
}

// Moves each element one down, so that a loop that is not unrolled can always use tile[0]. Indexing
// at run time would move the tile out of its registers.
template <class T, int kCount>
TILEOPS_DEVICE void rotate(Tile<T, kCount>& tile) {
  tile = tile.generate([&](int i) { return tile[(i + 1) % kCount]; });
}

inline bool takes_at_once(const Layout& layout, int steps) {
  return layout.fits_32_bits() && (steps <= kMaxStepsOverAxes || layout.walk.rank() == 1);
}

// Calls visit(Step{}, how many to take at once), which is kCount or else one.
template <int kCount, class Visit>
void with_steps(const Layout& layout, Visit visit) {
  if (takes_at_once(layout, kCount))
    return visit(uint32_t{}, std::integral_constant<int, kCount>{});
  visit(uint64_t{}, std::integral_constant<int, 1>{});
}

// `first`, `first + gap` and so on. Those from `end` on do not exist, and repeat the last that
// does.
template <class Step, int kCount>
struct Steps {
  Tile<Step, kCount> at;
  Mask<kCount> exists;

  TILEOPS_DEVICE Steps(Step first, Step gap, Step end) {
    const auto wanted = Tile<Step, kCount>::iota() * gap + first;
    exists = wanted < end;
    at = tileops::minimum(wanted, end - 1);
  }
};

template <class Step, int kCount>
TILEOPS_DEVICE auto walk_offsets(const Layout& layout, int operand, Tile<Step, kCount> steps) {
  if (kCount > kMaxStepsOverAxes || layout.walk.rank() == 1)
    return steps * layout.step_axis().stride[operand];
  auto offsets = steps.full(0);
  TILEOPS_NO_UNROLL
  for (int number = layout.walk.end - 1; number >= layout.walk.begin; --number) {
    const Axis& axis = layout.axes[number];
    const auto rest =
        tileops::map([&](Step step) -> Step { return axis.size.divide(step).quotient; }, steps);
    offsets = offsets + (steps - rest * axis.size.value()) * axis.stride[operand];
    steps = rest;
  }
  return offsets;
}

// Stands for the bin, or the offset, of a step whose index is out of range.
template <class Step>
inline constexpr Step kLost = ~Step{0};

template <class Step, int kCount>
TILEOPS_DEVICE Tile<Step, kCount> read_part(const Layout& layout, int number, Point column,
                                            const Tile<Step, kCount>& steps) {
  const Buffer& values = layout.parts[number].values;
  const int64_t origin = layout.column_offset(kIndex + number, column);
  const auto offsets = walk_offsets(layout, kIndex + number, steps);
  return with_bits_of_width(width_of(values.type), [&](auto type) {
    const auto narrowed = [](uint64_t bits) -> Step {
      return bits > kLost<Step> ? kLost<Step> : bits;
    };
    return tileops::map(
        narrowed, tileops::gather(settled(values.as<const decltype(type)>() + origin), offsets));
  });
}

// Folds the parts of each step's index into `sums`. Returns which steps are in range in all parts;
// the others get kLost.
template <class Step, int kCount, class Fold>
TILEOPS_DEVICE Mask<kCount> read_index(const Layout& layout, Point column,
                                       const Tile<Step, kCount>& steps, Tile<Step, kCount>& sums,
                                       Fold fold) {
  const auto fold_part = [&](int number) {
    const IndexPart& part = layout.parts[number];
    const auto fold_one = [&, limit = static_cast<Step>(part.bits_limit)](Step sum, Step index) {
      const bool is_kept = (index < limit) & (sum != kLost<Step>);
      return is_kept ? static_cast<Step>(fold(sum, index, part)) : kLost<Step>;
    };
    sums = tileops::map(fold_one, sums, read_part(layout, number, column, steps));
  };
  sums = sums.full(0);
  fold_part(0);
  TILEOPS_NO_UNROLL
  for (int number = 1; number < layout.part_count; ++number) fold_part(number);
  return sums != Step{kLost<Step>};
}

// Each step's bin, row-major over the parts.
template <class Step, int kCount>
TILEOPS_DEVICE Mask<kCount> read_bins(const Layout& layout, Point column,
                                      const Tile<Step, kCount>& steps, Tile<Step, kCount>& bins) {
  return read_index(layout, column, steps, bins, [](auto sums, auto index, const IndexPart& part) {
    return sums * static_cast<Step>(part.size.value()) + index;
  });
}

// How far each step's bin lies from bin 0 in the target.
template <class Step, int kCount>
TILEOPS_DEVICE Mask<kCount> read_target_offsets(const Layout& layout, Point column,
                                                const Tile<Step, kCount>& steps,
                                                Tile<Step, kCount>& offsets) {
  return read_index(layout, column, steps, offsets,
                    [](auto sums, auto index, const IndexPart& part) {
                      return sums + index * static_cast<Step>(part.target_stride);
                    });
}

}  // namespace torch_tileops::gpu
