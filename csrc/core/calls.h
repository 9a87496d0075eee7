// What the ops ask of a back end: plain data, already checked, and never empty.
#pragma once

#include "core/groups.h"
#include "core/messages.h"
#include "core/tile_space.h"
#include "core/update.h"

namespace torch_tileops {

enum class Reduce : std::uint8_t { kSum, kMean, kProd, kMax, kMin, kSub, kDiv, kLogSumExp };

inline bool is_extreme(Reduce reduce) { return reduce == Reduce::kMax || reduce == Reduce::kMin; }
inline bool multiplies(Reduce reduce) { return reduce == Reduce::kProd || reduce == Reduce::kDiv; }

// What the target holds before a scatter.
enum class Initial : std::uint8_t {
  kNothing,   // Empty bins get 0, or 1 in a product.
  kFallback,  // A value that empty bins keep, and the others overwrite.
  kOperand,   // One more value to reduce.
};

struct Scatter {
  Buffer values;  // With no data, every entry is 1.
  Buffer target;
  Reduce reduce = Reduce::kSum;
  Initial initial = Initial::kNothing;
  bool report_bad_index = false;
  bool is_deterministic = false;
  bool is_exact = false;            // Only for a float sum, which is then deterministic too.
  const int64_t* counts = nullptr;  // Entries per bin, from bring_counts().
  int64_t count_stride = 0;         // From one bin to the next.
  // An optional second output, laid out like the target. For max and min it gets the step of the
  // winning entry. For kLogSumExp it gets sum(exp(value - highest)), and the target gets `highest`.
  void* second = nullptr;
  Groups groups;  // Those of a plan, if the call has one.
  Messages messages;
  WeightGradient weight_gradient;
  Layout layout;

  // Whether the key of an extreme and its step fit one cell; see LocatedExtreme.
  bool locates_in_cells() const {
    return second != nullptr && is_extreme(reduce) && width_of(values.type) <= 4 &&
           layout.fits_32_bits();
  }
  bool needs_groups() const {
    return second != nullptr || reduce == Reduce::kLogSumExp || messages.exist();
  }
  // Whether the result needs each bin's number of entries: to divide a mean, or to tell an empty
  // bin from one whose total happens to be the identity.
  bool needs_counts() const {
    if (second != nullptr) return false;
    if (reduce == Reduce::kMean) return true;
    if (is_exact) return initial != Initial::kNothing;  // An empty bin keeps even a -0.0.
    if (!is_extreme(reduce)) return initial == Initial::kFallback;
    const bool may_equal_identity = !is_float(values.type) && width_of(values.type) >= 4;
    return may_equal_identity && initial != Initial::kOperand;
  }
  // Whether the entries are so few that only the bins which they reach should get a group. A new
  // target is then cleared first, so it cannot be a product's.
  bool groups_sparsely(int64_t bins_per_entry = 8) const {
    const bool writes_every_bin = second != nullptr || reduce == Reduce::kLogSumExp ||
                                  (initial == Initial::kNothing && multiplies(reduce));
    return !writes_every_bin && !groups.exist() &&
           layout.length() < layout.bins.value() / bins_per_entry;
  }
  // Only float sums and products depend on the order of the entries.
  bool needs_fixed_order() const {
    return is_deterministic && is_float(target.type) && !is_extreme(reduce);
  }
};

// Each entry's element of a softmax, from the terms that kLogSumExp left for its bin.
struct Normalize {
  Buffer values, result;
  Buffer highest;
  const void* totals = nullptr;
  bool is_log = false;
  Layout layout;
};

// The derivative of messages by their weights: for each weight, the dot product of its row in the
// values and its row in the target. The layout is from by_rows(), with the weight's axes as
// `outer`.
struct Dots {
  Buffer values, target, result;
  Messages messages;
  // Only where each bin has exactly one entry, and there is no gate: that entry's message then goes
  // to `sums`, which is laid out like the target and has the type of the values.
  Buffer weight, sums;
  Numbers order;  // A plan's, if the call has one. Entries that share a row then come together.
  Layout layout;

  // A damaged plan may name any.
  TILEOPS_HOST_DEVICE int64_t step_at(int64_t ordinal) const {
    return order.data != nullptr ? order[ordinal] : ordinal;
  }
  // Whether neighbours in memory belong to different weights, and not to one dot product.
  bool goes_along_weights() const {
    const auto is_dense = [this](const AxisRange& range) {
      return range.rank() > 0 && layout.axes[range.end - 1].stride[kValues] == 1;
    };
    return layout.outer.rank() > 0 &&
           (layout.inner.rank() == 0 || (is_dense(layout.outer) && !is_dense(layout.inner)));
  }
  // The layout with those neighbours along its inner axes.
  Layout by_neighbours() const {
    if (!goes_along_weights()) return layout;
    return by_rows(layout, [](const Axis& axis) { return axis.stride[kWeight] == 0; });
  }
  bool needs_64_bits() const {
    return values.type == DType::kFloat64 || target.type == DType::kFloat64;
  }
};

// Gathering moves bits, so all types of one width are alike.
struct Bits128 {
  uint64_t low, high;
};

template <class Visit>
auto with_element_of_width(int width, Visit&& visit) {
  return width == sizeof(Bits128) ? visit(Bits128{}) : with_bits_of_width(width, visit);
}

template <class Element>
TILEOPS_HOST_DEVICE Element first_bytes_as(const Bits128& bits) {
  Element element;
  __builtin_memcpy(&element, &bits, sizeof(element));
  return element;
}

struct Gather {
  void* values = nullptr;
  const void* target = nullptr;
  int width = 0;
  Bits128 fill = {};  // In the first `width` bytes.
  bool report_bad_index = false;
  // For the derivative of max and min: the step that gave each element of the target. If given, a
  // step gets only the elements that it won, and 0 for the others.
  const int64_t* winners = nullptr;
  Groups groups;  // Those of a plan, if the call has one.
  Layout layout;
};

// An entry here is what docs/atomics.md calls a lane. The layout has only walk axes, over the
// entries in row-major order.
struct Atomic {
  Operation operation;
  bool is_ordered = false;  // Whether the entries must take effect in that order.
  void* target = nullptr;
  const void* values = nullptr;
  const void* expected = nullptr;  // of a compare-and-swap
  const bool* mask = nullptr;
  void* old = nullptr;  // contiguous
  Layout layout;
};

struct TileAtomic {
  Operation operation;
  bool is_ordered = false;  // Whether repeating the call must give the same bits.
  bool is_private = false;  // Whether no other process or device can reach the target.
  void* target = nullptr;
  const void* tiles = nullptr;
  TileSpace space;
};

struct TileGather {
  void* tiles = nullptr;  // contiguous
  const void* target = nullptr;
  int width = 0;
  Bits128 fill = {};
  TileSpace space;
};

}  // namespace torch_tileops
