// Pieces of rows of any type and stride, as dense arrays of float, double or int64.
#pragma once

#include "cpu/primitives/runs.h"

namespace torch_tileops::cpu {

inline constexpr int kMaxPiece = 2048;

// Up to kMaxPiece neighbours along the last inner axis.
struct RowPiece {
  int64_t first_column;
  int width;
  const int64_t* stride;  // by operand
};

template <class Visit>
void for_each_piece(const Layout& layout, Visit visit) {
  static constexpr int64_t kNoStrides[kOperands] = {};
  if (layout.inner.rank() == 0) return visit(RowPiece{0, 1, kNoStrides});
  const Axis& last = layout.axes[layout.inner.end - 1];
  for (int64_t line = 0; line < layout.inner.size.value(); line += last.size.value()) {
    for (int64_t column = 0; column < last.size.value(); column += kMaxPiece) {
      const auto width = static_cast<int>(std::min<int64_t>(last.size.value() - column, kMaxPiece));
      visit(RowPiece{line + column, width, last.stride});
    }
  }
}

template <class Value>
void convert_row(const Buffer& from, int64_t offset, int64_t stride, int width, Value* to);

template <class Value>
void write_row(const Value* from, const Buffer& to, int64_t offset, int64_t stride, int width);

// Whether its elements need no conversion.
template <class Value>
bool holds(const Buffer& buffer) {
  return width_of(buffer.type) == sizeof(Value) &&
         is_float(buffer.type) == std::is_floating_point_v<Value>;
}

// In place if it can be, and else in `scratch`.
template <class Value>
const Value* read_row(const Buffer& from, int64_t offset, int64_t stride, int width,
                      Value* scratch) {
  if (holds<Value>(from) && (stride == 1 || width == 1)) return from.as<const Value>() + offset;
  convert_row(from, offset, stride, width, scratch);
  return scratch;
}

// The start of a row is enough to set the hardware's prefetcher going.
inline void prefetch_row(const Buffer& buffer, int64_t offset, int width) {
  const int64_t element = width_of(buffer.type);
  prefetch(buffer.as<const char>() + offset * element, std::min<int64_t>(width * element, 512));
}

}  // namespace torch_tileops::cpu
