#include "core/reducers.h"
#include "gpu/messages/weights.cuh"
#include "gpu/primitives/report.cuh"
#include "gpu/runtime/launch.cuh"
#include "gpu/scatter/grouped/row_list.h"

namespace torch_tileops::gpu {
namespace {

constexpr int kListedAtOnce = 4;

// Puts each message's source and weights in group order, so that the hot loop streams them.
template <class Value>
__global__ void __launch_bounds__(Launcher::kLoopThreads)
    list_messages_kernel(const TILEOPS_GRID_CONSTANT Scatter call, int heads, Divisor each,
                         int64_t gap, uint32_t* sources, Value* weights, ListedDots dots,
                         ErrorSink errors) {
  using namespace tileops;
  follow_kernel_before();
  const SourcePart& part = call.messages.parts[0];
  const int64_t length = call.layout.length();
  const auto* order = static_cast<const uint32_t*>(call.groups.order.data);
  // Neighbouring threads take the heads of one message.
  for_each_item(gap * each.value(), [&](int64_t item) {
    const auto [first, head] = each.divide(item);
    if (first < kRowsInFlight && heads > 0) {
      for (int64_t padding = first; padding < kRowsInFlight; padding += gap)
        weights[(length + padding) * heads + head] = 0;
    }
    const Steps<uint32_t, kListedAtOnce> ordinals(first, gap, length);
    const auto listed = gather(order, ordinals.at);
    const auto steps = minimum(listed, length - 1);
    if (any(steps != listed)) report(errors, [] { return damaged_plan(); });
    Tile<int64_t, kListedAtOnce> found = {};
    if (head == 0) {
      found = part.values.typed_for<int64_t>([&](auto typed) {
        return map([&](uint32_t step) { return typed.template load<int64_t>(step * part.stride); },
                   steps);
      });
    }
    if (heads > 0) {
      const int64_t stride = call.layout.step_axis().stride[kWeight];
      const auto own = load_weights<Value, 1, kListedAtOnce>(
          call.messages.weight, [&, head = head](int i) { return head + steps[i] * stride; });
      scatter(weights + head, cast<int64_t>(ordinals.at) * heads,
              map([](const auto& pack) { return pack[0]; }, own), ordinals.exists);
    }
    if (head > 0) return;
    const auto checked = [&](int64_t source) {
      return in_bounds(source, part.size) ? static_cast<uint32_t>(source) : kLost<uint32_t>;
    };
    scatter(sources, ordinals.at, map(checked, found), ordinals.exists);
    TILEOPS_UNROLL
    for (int i = 0; i < kListedAtOnce; ++i) {
      if (!dots.exist() || !leaves_out(call.layout, call.groups, ordinals.at[i])) continue;
      TILEOPS_NO_UNROLL
      for (int64_t dot = 0; dot < dots.per_step; ++dot)
        store_float(dots.buffer, steps[i] * dots.per_step + dot, 0.0F);
    }
  });
}

int64_t row_limit(const Scatter& call) {
  return call.messages.exist() ? call.messages.parts[0].size : call.layout.length();
}

int64_t row_bytes(const Scatter& call) {
  return width_of(call.values.type) * (call.messages.exist()
                                           ? call.messages.parts[0].source_stride
                                           : call.layout.step_axis().stride[kValues]);
}

template <class Value>
RowList list_with(const Scatter& call, int64_t heads, const ListedDots& dots, Context& context) {
  const Layout& layout = call.layout;
  RowList list = {static_cast<const uint32_t*>(call.groups.order.data),
                  static_cast<uint32_t>(row_limit(call)), static_cast<uint32_t>(row_bytes(call)),
                  layout.outer.rank() == 0 && layout.part_count == 1 && has_dense_rows(layout)};
  if (!call.messages.exist()) return list;
  auto* sources = context.allocate<uint32_t>(layout.length());
  Value* weights =
      heads > 0 ? context.allocate<Value>((layout.length() + kRowsInFlight) * heads) : nullptr;
  const Launcher launcher(context);
  const Divisor each(std::max<int64_t>(heads, 1));
  const auto gap = tileops::div_ceil<int64_t>(layout.length(), kListedAtOnce);
  launcher.early().run_over(gap * each.value(), list_messages_kernel<Value>, call,
                            static_cast<int>(heads), each, gap, sources, weights, dots,
                            launcher.errors(true));
  return {sources,     list.limit,
          list.stride, list.is_matrix && heads <= 1,
          weights,     static_cast<uint32_t>(heads),
          dots};
}

}  // namespace

bool can_list_rows(const Scatter& call) {
  const Layout& layout = call.layout;
  return layout.walk.rank() == 1 && !call.groups.order.is_wide && call.messages.part_count <= 1 &&
         !Numbers::need_64_bits(std::max({row_limit(call), row_bytes(call), row_count(layout),
                                          layout.step_axis().stride[kWeight], layout.cells() / 2,
                                          layout.entries() / 32}));
}

RowList list_rows(const Scatter& call, Context& context) {
  return needs_64_bits(call) ? list_with<double>(call, heads_of(call), {}, context)
                             : list_with<float>(call, heads_of(call), {}, context);
}

RowList list_sources(const Scatter& call, const ListedDots& dots, Context& context) {
  return list_with<float>(call, 0, dots, context);
}

}  // namespace torch_tileops::gpu
