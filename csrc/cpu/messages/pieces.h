// Finding messages, and reading a piece of one.
#pragma once

#include "cpu/primitives/row_io.h"
#include "cpu/primitives/simd.h"

namespace torch_tileops::cpu {

// A message's source and weight, looked up ahead of time and kept in group order.
template <class Value>
struct ListedMessage {
  int64_t offset;  // or kNoBin
  Value factor;    // The weight, or 1 unless Weighing::kByRow.
};

// How much of a message shares one weight. A gate decides per element, so it counts as kByElement.
enum class Weighing : std::uint8_t { kByRow, kByPiece, kByElement };

inline Weighing weighing_of(const Scatter& call) {
  const Layout& layout = call.layout;
  if (call.messages.gate.exists()) return Weighing::kByElement;
  if (!call.messages.exist() || layout.last_offset(kWeight, layout.inner) == 0)
    return Weighing::kByRow;
  const bool moves_along_pieces = layout.axes[layout.inner.end - 1].stride[kWeight] != 0;
  return moves_along_pieces ? Weighing::kByElement : Weighing::kByPiece;
}

// In short loops that switch on no type, so that many scattered loads overlap.
template <class Value>
void list_run(const Scatter& call, int64_t first, int count, ListedMessage<Value>* list) {
  const int64_t length = call.layout.length();
  int64_t steps[kMaxRun];
  for (int i = 0; i < count; ++i) {
    const int64_t step = call.groups.order[first + i];
    steps[i] = in_bounds(step, length) ? step : 0;
    list[i] = {in_bounds(step, length) ? 0 : kNoBin, 1};
  }
  for (int number = 0; number < call.messages.part_count; ++number) {
    const SourcePart part = call.messages.parts[number];
    part.values.typed_for<int64_t>([&](auto typed) {
      for (int i = 0; i < count; ++i) {
        const auto index = typed.template load<int64_t>(steps[i] * part.stride);
        const bool is_lost = list[i].offset == kNoBin || !in_bounds(index, part.size);
        list[i].offset = is_lost ? kNoBin : list[i].offset + index * part.source_stride;
      }
    });
  }
  if (call.messages.weight.data == nullptr || weighing_of(call) != Weighing::kByRow) return;
  call.messages.weight.typed_for<Value>([&](auto typed) {
    const int64_t stride = call.layout.step_axis().stride[kWeight];
    for (int i = 0; i < count; ++i) list[i].factor = typed.template load<Value>(steps[i] * stride);
  });
}

template <class Value>
TILEOPS_SHARED const ListedMessage<Value>* list_messages(const Scatter& call, Context& context) {
  const int64_t length = call.layout.length();
  auto* list = context.allocate<ListedMessage<Value>>(length);
  const int workers = workers_for(length, context);
  context.parallel(workers, [&](int number) {
    for_each_run(call.layout, share(length, workers, number), kMaxRun,
                 [&](int64_t first, int count) { list_run(call, first, count, list + first); });
  });
  return list;
}

// Where a piece begins in each operand.
struct PieceOffsets {
  int64_t values, target, weight;
};

template <class Value>
bool is_admitted(const Gate& gate, const RowPiece& piece, const PieceOffsets& at, int i) {
  return gate.admits<Value>(at.values + i * piece.stride[kValues],
                            at.target + i * piece.stride[kTarget],
                            at.weight + i * piece.stride[kWeight]);
}

}  // namespace torch_tileops::cpu
