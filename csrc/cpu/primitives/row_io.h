// Pieces of rows of any type and stride, as dense arrays of float, double or int64.
#pragma once

#include "core/reducers.h"
#include "cpu/primitives/runs.h"

namespace torch_tileops::cpu {

inline constexpr int kMaxPiece = 2048;

// Up to kMaxPiece neighbours along the last inner axis.
struct RowPiece {
  int64_t first_column;
  int width;
  const int64_t* stride;  // by operand
};

inline constexpr int64_t kNoStrides[kOperands] = {};
inline constexpr RowPiece kScalarPiece = {0, 1, kNoStrides};

template <class Visit>
void for_each_piece(const Layout& layout, Visit visit) {
  const Axis* last = layout.inner.rank() > 0 ? &layout.axes[layout.inner.end - 1] : nullptr;
  const int64_t length = last != nullptr ? last->size.value() : 1;
  for (int64_t first = 0; first < layout.inner.size.value(); first += length) {
    for (int64_t column = 0; column < length; column += kMaxPiece) {
      const auto width = static_cast<int>(std::min<int64_t>(length - column, kMaxPiece));
      visit(RowPiece{first + column, width, last != nullptr ? last->stride : kNoStrides});
    }
  }
}

template <class Value>
void convert_row(const Buffer& from, int64_t offset, int64_t stride, int width, Value* to);

// Floats go to a buffer of floats, and integers to one of integers.
template <class Value>
void write_row(const Value* from, const Buffer& to, int64_t offset, int64_t stride, int width);

// `count` rows of `width` elements.
struct ValueRows {
  int64_t offset;
  int count;
  int64_t stride;
  int width;
  int64_t row_stride;

  bool is_dense() const { return stride == width && (width == 1 || row_stride == 1); }
};

// These turn at most kMaxPiece values into a dense array.
template <class Value>
void encode_values(const Buffer& values, ValueRows rows, Extreme<Value> reducer,
                   tileops::BitsOf<Value>* cells);
template <class Value>
void convert_values(const Buffer& values, ValueRows rows, Value* to);

template <class Value, bool kMultiplies, class Cell>
void encode_values(const Buffer& values, ValueRows rows, Arithmetic<Value, kMultiplies> /*reducer*/,
                   Cell* cells) {
  convert_values(values, rows, reinterpret_cast<Value*>(cells));  // They differ in sign at most.
}

// Zeroes its first `count` elements.
void clear(const Buffer& buffer, int64_t count, Context& context);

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

inline void prefetch_row(const Buffer& buffer, int64_t offset, int64_t width) {
  const int64_t element = width_of(buffer.type);
  prefetch(buffer.as<const char>() + offset * element,
           std::min(width * element, kPrefetchedRowBytes));
}

}  // namespace torch_tileops::cpu
