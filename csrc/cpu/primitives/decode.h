// Turns a run of any index or value type into the one form that the inner loops take.
#pragma once

#include <cstddef>

#include "core/reducers.h"
#include "cpu/primitives/row_io.h"
#include "cpu/primitives/simd.h"

namespace torch_tileops::cpu {

// Whether every index of a run is in range.
bool is_in_range(const Layout& layout, Run run);

// Each entry's bin as a row of the `window`. Entries outside it, and those with a bad index, get
// row `spare`, which is at least the window's size. Returns whether there was a bad one.
bool decode_rows(const Layout& layout, Run run, Range window, uint32_t spare, uint32_t* rows);

// Moves the rows that are not `spare` to the front, lists where they stood, and returns how many
// there are. Both arrays hold kMaxRun elements.
int drop_strays(uint32_t* rows, int count, uint32_t spare, std::uint16_t* entries);

// Each entry's distance from bin 0 in the target, or kNoBin. Returns whether there was a bad one.
bool decode_target_offsets(const Layout& layout, Run run, int64_t* offsets);

// `count` rows of `width` elements.
struct Block {
  int64_t offset;
  int count;
  int64_t stride;
  int width;
  int64_t row_stride;

  bool is_dense() const { return stride == width && (width == 1 || row_stride == 1); }
};

// Encodes a block of at most kMaxPiece values, densely, for `reducer`.
template <class Reducer>
void encode_values(const Buffer& values, Block block, Reducer reducer,
                   typename Reducer::Cell* cells) {
  using Value = typename Reducer::Value;
  if (block.is_dense()) block = {block.offset, 1, 0, block.count * block.width, 1};
  if (block.width == 1) block = {block.offset, 1, 0, block.count, block.stride};
  with_type_for<Value>(values.type, [&](auto type) {
    using T = decltype(type);
    if constexpr (sizeof(T) <= sizeof(Value)) {
      for (std::ptrdiff_t row = 0; row < block.count; ++row) {
        auto* out = cells + row * block.width;
        const int64_t offset = block.offset + row * block.stride;
        const auto encode = [=](const auto* in, int64_t stride) {
          for (int i = 0; i < block.width; ++i)
            out[i] = reducer.encode(convert<Value>(in[i * stride]));
        };
        const T* in = values.as<const T>() + offset;
        if (block.row_stride != 1) {
          encode(in, block.row_stride);
        } else if constexpr (std::is_same_v<typename Reducer::Cell, float>) {  // NOLINT(*-clone)
          convert_row(values, offset, 1, block.width, out);
        } else if constexpr (std::is_same_v<T, Float16>) {
          float widened[kMaxPiece];
          convert_row(values, offset, 1, block.width, widened);
          vectorized([=, &widened] { encode(widened, 1); });
        } else {
          vectorized([=] { encode(in, 1); });
        }
      }
    }
  });
}

}  // namespace torch_tileops::cpu
