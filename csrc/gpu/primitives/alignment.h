// Whether a call's operands lie so that neighbouring elements can move in one access.
#pragma once

#include <cstdint>

#include "core/calls.h"
#include "gpu/runtime/limits.h"

namespace torch_tileops::gpu {

// Whether every row of an operand is made of aligned packs of `pack` elements.
inline bool moves_in_packs(const Layout& layout, int operand, const void* data, int width,
                           int pack) {
  if (layout.inner.rank() == 0) return false;
  const Axis& last = layout.axes[layout.inner.end - 1];
  int64_t multiples = last.size.value();
  for (int axis = 0; axis + 1 < layout.inner.end; ++axis)
    multiples |= layout.axes[axis].stride[operand];
  for (int part = 0; operand == kTarget && part < layout.part_count; ++part) {
    multiples |= layout.parts[part].target_stride;
  }
  return last.stride[operand] == 1 && !last.moves_index() && multiples % pack == 0 &&
         reinterpret_cast<std::uintptr_t>(data) % (static_cast<std::size_t>(pack) * width) == 0;
}

// Only floats of up to 4 bytes are read as packs of values.
inline bool moves_in_packs(const Layout& layout, int operand, const Buffer& buffer,
                           int pack = kValuePack) {
  return accumulates_in_float32(buffer.type) &&
         moves_in_packs(layout, operand, buffer.data, width_of(buffer.type), pack);
}

inline bool moves_in_packs(const Layout& layout, const Messages& messages, int pack = kValuePack) {
  int64_t multiples = 0;
  for (int part = 0; part < messages.part_count; ++part)
    multiples |= messages.parts[part].source_stride;
  const auto is_packed = [&](int operand, const Buffer& buffer) {
    return buffer.data == nullptr || moves_in_packs(layout, operand, buffer, pack);
  };
  const Gate& gate = messages.gate;
  return multiples % pack == 0 && is_packed(kValues, gate.values) &&
         is_packed(kTarget, gate.target) &&
         (!messages.exist() || !weighs_columns(layout) ||
          (is_packed(kWeight, messages.weight) && is_packed(kWeight, gate.weight)));
}

}  // namespace torch_tileops::gpu
