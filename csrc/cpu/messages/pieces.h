// Finding messages, and reading a piece of one.
#pragma once

#include <numeric>

#include "core/accuracy.h"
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
  return weighs_columns(layout) ? Weighing::kByElement : Weighing::kByPiece;
}

// Fills in a `list` whose offsets are 0, or kNoBin for steps that do not count. It works in short
// loops that switch on no type, so that many scattered loads overlap.
template <class Value>
void list_steps(const Scatter& call, const int64_t* steps, int count, ListedMessage<Value>* list) {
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
void list_run(const Scatter& call, int64_t first, int count, ListedMessage<Value>* list) {
  const int64_t length = call.layout.length();
  int64_t steps[kMaxRun];
  for (int i = 0; i < count; ++i) {
    const int64_t step = call.groups.order[first + i];
    steps[i] = in_bounds(step, length) ? step : 0;
    list[i] = {in_bounds(step, length) ? 0 : kNoBin, 1};
  }
  list_steps(call, steps, count, list);
}

// A run of messages that have one weight each, as dense rows. One with a bad source is 0.
template <class Value>
TILEOPS_SHARED void read_messages(const Scatter& call, Run run, int width, int64_t stride,
                                  Value* rows) {
  int64_t steps[kMaxRun];
  ListedMessage<Value> list[kMaxRun];
  std::iota(steps, steps + run.count, run.first.step);
  std::fill_n(list, run.count, ListedMessage<Value>{0, 1});
  list_steps(call, steps, run.count, list);
  const int64_t origin = call.layout.column_offset(kValues, run.first);
  const auto copy = [&](auto typed, auto columns) {
    const auto* first = typed.data + origin;
    for (int i = 0; i < std::min(kCellsAhead, run.count); ++i)
      __builtin_prefetch(first + list[i].offset);
    for (int i = 0; i < run.count; ++i) {
      __builtin_prefetch(first + list[std::min(i + kCellsAhead, run.count - 1)].offset);
      const auto [offset, factor] = list[i];
      for (int k = 0; k < columns; ++k)
        rows[i * columns + k] =
            offset == kNoBin ? 0 : convert<Value>(first[offset + k * stride]) * factor;
    }
  };
  with_float_type(call.values.type, [&](auto type) {
    const TypedBuffer<decltype(type)> typed = {call.values.as<decltype(type)>()};
    if (width == 1) return copy(typed, std::integral_constant<int, 1>{});
    width == 2 ? copy(typed, std::integral_constant<int, 2>{}) : copy(typed, width);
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

// Multiplies one piece of a message by another row, element by element.
template <class Value>
class PieceProducts {
 public:
  // Those that the gate keeps out are 0, even if a factor is not finite. `out` may be `a`.
  TILEOPS_SHARED const Value* multiply(const Gate& gate, const RowPiece& piece,
                                       const PieceOffsets& at, const Value* a, const Value* b,
                                       Value* out) {
    const int width = piece.width;
    if (!gate.exists()) {
      vectorized_along(width, [=] {
        TILEOPS_INDEPENDENT
        for (int i = 0; i < width; ++i) out[i] = a[i] * b[i];
      });
      return out;
    }
    const Value* x = read_row(gate.values, at.values, piece.stride[kValues], width, at_values_);
    const Value* y = read_row(gate.target, at.target, piece.stride[kTarget], width, at_target_);
    const Value* w = gate.rectifies ? x : weights(gate.weight, piece, at, factors_);
    gate.with_test([&](auto passes) {
      vectorized_along(width, [=] {
        TILEOPS_INDEPENDENT
        for (int i = 0; i < width; ++i) {
          const Value product = a[i] * b[i];
          out[i] = passes(x[i], y[i], w[i]) ? product : 0;
        }
      });
    });
    return out;
  }

  static const Value* values(const Buffer& from, const Gate& gate, const RowPiece& piece,
                             int64_t offset, Value* scratch) {
    if (gate.constant.data == nullptr)
      return read_row(from, offset, piece.stride[kValues], piece.width, scratch);
    return filled(scratch, piece.width, *gate.constant.as<const Value>());
  }

  static const Value* weights(const Buffer& weight, const RowPiece& piece, const PieceOffsets& at,
                              Value* scratch) {
    if (weight.data != nullptr && piece.stride[kWeight] != 0)
      return read_row(weight, at.weight, piece.stride[kWeight], piece.width, scratch);
    return filled(scratch, piece.width, weight.data != nullptr ? weight.load<Value>(at.weight) : 1);
  }

  TILEOPS_SHARED double dot(const Gate& gate, const RowPiece& piece, const PieceOffsets& at,
                            const Value* a, const Value* b) {
    const int width = piece.width;
    if (!gate.exists())
      return vectorized([=] { return sum_of(width, [=](int i) { return a[i] * b[i]; }); });
    const Value* terms = multiply(gate, piece, at, a, b, terms_);
    return vectorized([=] { return sum_of(width, [=](int i) { return terms[i]; }); });
  }

 private:
  // With the vectors that read it next. A load that spans several recent stores would stall.
  TILEOPS_SHARED static const Value* filled(Value* row, int width, Value value) {
    vectorized_along(width, [=] { std::fill_n(row, width, value); });
    return row;
  }

  // In several sums side by side, which a compiler may vectorise.
  template <class Term>
  static Value sum_of(int width, Term term) {
    constexpr int kPartials = kMaxPiece / kMaxFloatAdditions;
    Value sums[kPartials] = {}, rest = 0;
    int i = 0;
    for (; i + kPartials <= width; i += kPartials) {
      for (int partial = 0; partial < kPartials; ++partial) sums[partial] += term(i + partial);
    }
    for (; i < width; ++i) rest += term(i);
#pragma GCC unroll 4
    for (int half = kPartials / 2; half > 0; half /= 2) {
      for (int partial = 0; partial < half; ++partial) sums[partial] += sums[half + partial];
    }
    return sums[0] + rest;
  }

  alignas(64) Value at_values_[kMaxPiece],
      at_target_[kMaxPiece], factors_[kMaxPiece], terms_[kMaxPiece];
};

}  // namespace torch_tileops::cpu
