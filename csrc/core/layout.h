// The one description of a call's memory that every kernel works from.
//
// An entry is one element of `src` (in a gather, of the result) with its index. The axes over the
// entries are coalesced, put in memory order, and fall into three ranges: `walk` holds the axes
// that the index replaces, `outer` the others that move slower, and `inner` those that move faster.
#pragma once

#include <tileops/divisor.h>

#include <algorithm>
#include <limits>

#include "core/dtype.h"

namespace torch_tileops {

using tileops::Divisor;

inline constexpr int kMaxParts = 8;
inline constexpr int kMaxAxes = 16;

// What an axis holds a stride for. kPosition is an entry's row-major position in the index, for
// error messages; part p of the index is kIndex + p.
enum Operand : std::uint8_t { kValues, kTarget, kCounts, kPosition, kIndex };
inline constexpr int kOperands = kIndex + kMaxParts;
// A call that has no counts, or reports no errors, reuses those strides for operands of its own.
inline constexpr Operand kMask = kCounts;
inline constexpr Operand kWeight = kCounts;
inline constexpr Operand kResult = kCounts;
inline constexpr Operand kExpected = kPosition;

struct Axis {
  Divisor size;
  int64_t stride[kOperands] = {};  // in elements; 0 broadcasts

  bool moves_index() const {
    for (int operand = kIndex; operand < kOperands; ++operand) {
      if (stride[operand] != 0) return true;
    }
    return false;
  }
};

struct AxisRange {
  int begin = 0;
  int end = 0;
  Divisor size;

  TILEOPS_HOST_DEVICE int rank() const { return end - begin; }
  bool holds(int axis) const { return axis >= begin && axis < end; }
};

// An entry, by its row-major number within each range.
struct Point {
  int64_t outer;
  int64_t step;
  int64_t inner;
};

struct IndexPart {
  Buffer values;
  Divisor size;
  int64_t target_stride = 0;
  // An index is in range exactly if its bits, read as unsigned, are below this. Hot loops test
  // that: it saves the sign extension, and a copy of the loop per signed type.
  uint64_t bits_limit = 0;

  static IndexPart of(Buffer values, int64_t size, int64_t target_stride) {
    const uint64_t limit = with_integer_type(values.type, [size](auto type) {
      return std::min<uint64_t>(size, uint64_t{std::numeric_limits<decltype(type)>::max()} + 1);
    });
    return {values, Divisor(size), target_stride, limit};
  }
};

enum class Culprit : std::uint8_t {
  kIndex,
  kSourceIndex,
  kIndexOfA,
  kIndexOfB,
  kOffsets,
  kPlan,
  kEdges,
  kRange
};

struct BadIndex {
  int64_t value;
  int64_t position;
  int64_t size;
  int part;  // -1 if the index has only one
  Culprit culprit;
};

TILEOPS_HOST_DEVICE BadIndex damaged_plan() { return {0, 0, 0, -1, Culprit::kPlan}; }

// One comparison serves both ends: a negative index turns into a huge one.
TILEOPS_HOST_DEVICE bool in_bounds(int64_t index, int64_t size) {
  return static_cast<uint64_t>(index) < static_cast<uint64_t>(size);
}

inline constexpr int64_t kNoBin = -1;

struct Layout {
  AxisRange outer, walk, inner;
  Divisor bins;  // the product of the parts' sizes
  int part_count = 0;
  Culprit culprit = Culprit::kIndex;
  IndexPart parts[kMaxParts];
  Axis axes[kMaxAxes];

  TILEOPS_HOST_DEVICE int64_t length() const { return walk.size.value(); }
  TILEOPS_HOST_DEVICE int64_t columns() const { return outer.size.value() * inner.size.value(); }
  TILEOPS_HOST_DEVICE int64_t entries() const { return length() * columns(); }
  TILEOPS_HOST_DEVICE int64_t cells() const { return bins.value() * columns(); }

  // The fastest axis of the walk, which has at least one.
  TILEOPS_HOST_DEVICE const Axis& step_axis() const { return axes[walk.end - 1]; }

  TILEOPS_HOST_DEVICE bool is_constant(int operand) const {
    return walk.rank() == 1 && step_axis().stride[operand] == 0;
  }

  // From an operand's first element in `range` to its last.
  int64_t last_offset(int operand, const AxisRange& range) const {
    return offset(operand, range, range.size.value() - 1);
  }

  // Whether steps, bins, and the offsets that they lead to all fit an int32.
  bool fits_32_bits() const {
    int64_t all =
        length() | bins.value() | (bins.value() > 0 ? target_offset(bins.value() - 1) : 0);
    for (int operand = 0; operand < kIndex + part_count; ++operand)
      all |= last_offset(operand, walk);
    for (int part = 0; part < part_count; ++part) all |= parts[part].size.value();
    return all >> 31 == 0;
  }

  // Whether the target is contiguous in the order of the cells, so that a cell's number is its
  // offset.
  bool has_flat_target() const {
    int64_t dense = 1;
    bool is_flat = true;
    const auto follow = [&](const Divisor& size, int64_t stride) {
      is_flat &= size.value() == 1 || stride == dense;
      dense *= size.value();
    };
    const auto follow_range = [&](const AxisRange& range) {
      for (int axis = range.end - 1; axis >= range.begin; --axis)
        follow(axes[axis].size, axes[axis].stride[kTarget]);
    };
    follow_range(inner);
    for (int part = part_count - 1; part >= 0; --part)
      follow(parts[part].size, parts[part].target_stride);
    follow_range(outer);
    return is_flat;
  }

  // Copies the axes of `other` for which is_taken(number) holds to axes[begin] and onwards.
  template <class IsTaken>
  AxisRange take_axes(int begin, const Layout& other, IsTaken is_taken) {
    int end = begin;
    int64_t size = 1;
    for (int axis = 0; axis < other.inner.end; ++axis) {
      if (!is_taken(axis)) continue;
      axes[end++] = other.axes[axis];
      size *= other.axes[axis].size.value();
    }
    return {begin, end, Divisor(size)};
  }

  // Cells are numbered [outer, bin, inner].
  TILEOPS_HOST_DEVICE int64_t cell_of(Point column, int64_t bin) const {
    return (column.outer * bins.value() + bin) * inner.size.value() + column.inner;
  }

  TILEOPS_HOST_DEVICE Point point_of(int64_t entry) const {
    const auto row = inner.size.divide(entry);
    const auto plane = walk.size.divide(row.quotient);
    return {plane.quotient, plane.remainder, row.remainder};
  }

  TILEOPS_HOST_DEVICE int64_t offset(int operand, const AxisRange& range, int64_t number) const {
    if (range.rank() == 0) return 0;
    int64_t result = 0;
    TILEOPS_NO_UNROLL
    for (int axis = range.end - 1; axis > range.begin; --axis) {
      const auto split = axes[axis].size.divide(number);
      result += split.remainder * axes[axis].stride[operand];
      number = split.quotient;
    }
    return result + number * axes[range.begin].stride[operand];
  }

  // The offset of step 0 in the point's column.
  TILEOPS_HOST_DEVICE int64_t column_offset(int operand, Point point) const {
    return offset(operand, outer, point.outer) + offset(operand, inner, point.inner);
  }

  TILEOPS_HOST_DEVICE int64_t offset(int operand, Point point) const {
    return column_offset(operand, point) + offset(operand, walk, point.step);
  }

  // One part of an entry's index, whatever its type.
  TILEOPS_HOST_DEVICE int64_t index_at(int part, Point point) const {
    return parts[part].values.load<int64_t>(offset(kIndex + part, point));
  }

  // The entry's bin, row-major over the parts, or kNoBin if any part is out of range.
  TILEOPS_HOST_DEVICE int64_t bin_at(Point point) const {
    int64_t bin = 0;
    TILEOPS_NO_UNROLL
    for (int part = 0; part < part_count; ++part) {
      const int64_t index = index_at(part, point);
      if (!in_bounds(index, parts[part].size.value())) return kNoBin;
      bin = bin * parts[part].size.value() + index;
    }
    return bin;
  }

  // How far `bin` lies from bin 0 in the target.
  TILEOPS_HOST_DEVICE int64_t target_offset(int64_t bin) const {
    int64_t result = 0;
    TILEOPS_NO_UNROLL
    for (int part = part_count - 1; part > 0; --part) {
      const auto split = parts[part].size.divide(bin);
      result += split.remainder * parts[part].target_stride;
      bin = split.quotient;
    }
    return result + bin * parts[0].target_stride;
  }

  // What is wrong with an entry that has no bin.
  TILEOPS_HOST_DEVICE BadIndex bad_index_at(Point point) const {
    int part = 0;
    while (part + 1 < part_count && in_bounds(index_at(part, point), parts[part].size.value())) {
      ++part;
    }
    return {index_at(part, point), offset(kPosition, point), parts[part].size.value(),
            part_count > 1 ? part : -1, culprit};
  }
};

// Whether a row is contiguous, in the values and in the target.
inline bool has_dense_rows(const Layout& layout) {
  if (layout.inner.rank() != 1) return layout.inner.rank() == 0;
  const Axis& axis = layout.axes[layout.inner.begin];
  return axis.stride[kValues] == 1 && axis.stride[kTarget] == 1;
}

}  // namespace torch_tileops
