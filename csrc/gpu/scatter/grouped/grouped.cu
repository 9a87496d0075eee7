// Prepares a grouped reduction, and picks its kernel.
#include "core/reducers.h"
#include "gpu/kernels.h"
#include "gpu/primitives/packs.cuh"
#include "gpu/primitives/report.cuh"
#include "gpu/runtime/launch.cuh"

namespace torch_tileops::gpu {
namespace {

constexpr int kListedAtOnce = 4;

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
    const Steps<uint32_t, kListedAtOnce> places(first, gap, length);
    const auto listed = gather(static_cast<const uint32_t*>(call.groups.order.data), places.at);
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
    scatter(sources, places.at, map(checked, read(int64_t{}, part.values, 0, part.stride)),
            places.exists);
    for (int head = 0; head < heads; ++head) {
      scatter(weights + head, cast<int64_t>(places.at) * heads,
              read(Value{}, call.messages.weight, head, call.layout.step_axis().stride[kWeight]),
              places.exists);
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
      messages.weight.data != nullptr ? layout.span(kWeight, layout.inner) + 1 : 0;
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

}  // namespace

void reduce_groups(Scatter call, Context& context) {
  const bool is_sparse = groups_sparsely(call);
  const Layout& layout = call.layout = by_rows(call.layout);
  if (!call.groups.exist())
    call.groups = group_rows(layout, is_sparse, call.report_bad_index, context);
  if (is_sparse && call.initial == Initial::kNothing)
    Launcher(context).clear(call.target.as<char>(), layout.cells() * width_of(call.target.type));
  const RowList list =
      needs_64_bits(call) ? list_rows<double>(call, context) : list_rows<float>(call, context);
  if (list.numbers == nullptr) return reduce_unlisted_rows(call, context);
  const auto has_packs = [&](int pack) {
    return moves_in_packs(layout, kValues, call.values, pack) &&
           moves_in_packs(layout, kTarget, call.target, pack) &&
           moves_in_packs(layout, call.messages, pack);
  };
  // Long packs make 16 bytes of a 2-byte float, and halve the threads that wait on a short, wide
  // group. A sum has more waves instead.
  const bool is_wide_extreme =
      is_extreme(call.reduce) && layout.inner.size.value() >= 128 * kLongPack;
  const bool wants_long_packs = call.second == nullptr && call.reduce != Reduce::kLogSumExp &&
                                (is_narrow_float(call.values.type) || is_wide_extreme);
  if (wants_long_packs && has_packs(kLongPack)) return reduce_long_packed_rows(call, list, context);
  has_packs(kValuePack) ? reduce_packed_rows(call, list, context)
                        : reduce_listed_rows(call, list, context);
}

}  // namespace torch_tileops::gpu
