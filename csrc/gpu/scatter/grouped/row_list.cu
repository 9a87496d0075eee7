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
    list_messages_kernel(const TILEOPS_GRID_CONSTANT Scatter call, int heads, uint32_t* sources,
                         Value* weights, ListedDots dots, ErrorSink errors) {
  using namespace tileops;
  follow_kernel_before();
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

int64_t heads_of(const Scatter& call) {
  const Layout& layout = call.layout;
  return call.messages.weight.data != nullptr ? layout.last_offset(kWeight, layout.inner) + 1 : 0;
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
  launcher.early().run_over(tileops::div_ceil<int64_t>(layout.length(), kListedAtOnce),
                            list_messages_kernel<Value>, call, static_cast<int>(heads), sources,
                            weights, dots, launcher.errors(true));
  return {sources,
          list.limit,
          list.stride,
          list.is_matrix && heads <= 1,
          weights,
          static_cast<uint32_t>(heads),
          weighs_columns(layout),
          dots};
}

}  // namespace

bool can_list_rows(const Scatter& call) {
  const Layout& layout = call.layout;
  return layout.walk.rank() == 1 && !call.groups.order.is_wide && call.messages.part_count <= 1 &&
         !Numbers::need_64_bits(std::max({row_limit(call), row_bytes(call), row_count(layout),
                                          layout.cells() / 2, layout.entries() / 32}));
}

bool can_list_weights(const Scatter& call) {
  const int64_t heads = heads_of(call);
  const bool are_few =
      !weighs_columns(call.layout) && heads * kValuePack <= call.layout.inner.size.value();
  return (heads <= 1 || are_few) && !call.messages.gate.exists() &&
         !call.weight_gradient.is_wanted();
}

RowList list_rows(const Scatter& call, Context& context) {
  return needs_64_bits(call) ? list_with<double>(call, heads_of(call), {}, context)
                             : list_with<float>(call, heads_of(call), {}, context);
}

RowList list_sources(const Scatter& call, const ListedDots& dots, Context& context) {
  return list_with<float>(call, 0, dots, context);
}

}  // namespace torch_tileops::gpu
