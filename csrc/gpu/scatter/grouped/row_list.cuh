// The rows of a call, listed in group order so that the hot loop can stream them.
#pragma once

#include "gpu/primitives/report.cuh"
#include "gpu/runtime/launch.cuh"

namespace torch_tileops::gpu {

inline constexpr int kRowsInFlight = 8;
inline constexpr int kLongPack = 2 * kValuePack;

// The rows in group order, as the hot loop takes them. `numbers` is null if the call does not have
// that form, and then each row is located on its own.
struct RowList {
  const uint32_t* numbers = nullptr;  // Each row's number. For a message, its source, or kLost.
  uint32_t limit = 0;
  uint32_t stride = 0;
  bool is_matrix = false;         // Dense rows and one index part, which makes addresses cheap.
  const void* weights = nullptr;  // [ordinal, head], padded by kRowsInFlight ordinals
  uint32_t heads = 0;
};

inline constexpr int kListedAtOnce = 4;

// Puts each message's source and weights in group order, so that the hot loop streams them.
template <class Value>
__global__ void __launch_bounds__(Launcher::kLoopThreads)
    list_messages_kernel(const TILEOPS_GRID_CONSTANT Scatter call, int heads, uint32_t* sources,
                         Value* weights, ErrorSink errors) {
  using namespace tileops;
  const SourcePart& part = call.messages.parts[0];
  const int64_t length = call.layout.length();
  for_each_item(int64_t{kRowsInFlight} * heads,
                [&](int64_t i) { weights[length * heads + i] = 0; });
  const int64_t gap = div_ceil<int64_t>(length, kListedAtOnce);
  for_each_item(gap, [&](int64_t first) {
    const Steps<uint32_t, kListedAtOnce> ordinals(first, gap, length);
    const auto listed = gather(static_cast<const uint32_t*>(call.groups.order.data), ordinals.at);
    const auto steps = minimum(listed, length - 1);
    if (any(steps != listed)) report(errors, [] { return damaged_plan(); });
    const auto read = [&](auto type, const Buffer& buffer, int64_t origin, int64_t stride) {
      using T = decltype(type);
      return buffer.typed_for<T>([&](auto typed) {
        return map([&](uint32_t step) { return typed.template load<T>(origin + step * stride); },
                   steps);
      });
    };
    const auto checked = [&](int64_t source) {
      return in_bounds(source, part.size) ? static_cast<uint32_t>(source) : kLost<uint32_t>;
    };
    scatter(sources, ordinals.at, map(checked, read(int64_t{}, part.values, 0, part.stride)),
            ordinals.exists);
    for (int head = 0; head < heads; ++head) {
      scatter(weights + head, cast<int64_t>(ordinals.at) * heads,
              read(Value{}, call.messages.weight, head, call.layout.step_axis().stride[kWeight]),
              ordinals.exists);
    }
  });
}

template <class Value>
RowList list_rows(const Scatter& call, Context& context) {
  const Layout& layout = call.layout;
  const Messages& messages = call.messages;
  const int64_t limit = messages.exist() ? messages.parts[0].size : layout.length();
  const int64_t stride =
      width_of(call.values.type) *
      (messages.exist() ? messages.parts[0].source_stride : layout.step_axis().stride[kValues]);
  if (layout.walk.rank() != 1 || call.groups.order.is_wide ||
      Numbers::need_64_bits(std::max(
          {limit, stride, row_count(layout), layout.cells() / 2, layout.entries() / 32}))) {
    return {};
  }
  RowList list = {static_cast<const uint32_t*>(call.groups.order.data),
                  static_cast<uint32_t>(limit), static_cast<uint32_t>(stride),
                  layout.outer.rank() == 0 && layout.part_count == 1 && has_dense_rows(layout)};
  if (!messages.exist()) return list;

  // A weight per element would make the list as large as the messages.
  const int64_t heads =
      messages.weight.data != nullptr ? layout.last_offset(kWeight, layout.inner) + 1 : 0;
  if (messages.part_count > 1 || messages.gate.exists() ||
      (heads > 1 && heads * kValuePack > layout.inner.size.value())) {
    return {};
  }
  auto* sources = context.allocate<uint32_t>(layout.length());
  Value* weights =
      heads > 0 ? context.allocate<Value>((layout.length() + kRowsInFlight) * heads) : nullptr;
  const Launcher launcher(context);
  launcher.run_over(tileops::div_ceil<int64_t>(layout.length(), kListedAtOnce),
                    list_messages_kernel<Value>, call, static_cast<int>(heads), sources, weights,
                    launcher.errors(true));
  return {sources,     list.limit,
          list.stride, list.is_matrix && heads <= 1,
          weights,     static_cast<uint32_t>(heads)};
}

}  // namespace torch_tileops::gpu
