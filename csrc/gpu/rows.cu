// Prepares a grouped reduction, and picks its kernel.
#include "core/reducers.h"
#include "gpu/kernels.h"
#include "gpu/launch.cuh"
#include "gpu/packs.cuh"
#include "gpu/report.cuh"

namespace torch_tileops::gpu {
namespace {

// Puts each message's source and weights in group order, so that the hot loop streams them.
template <class Value>
__global__ void __launch_bounds__(Launcher::kLoopThreads)
    list_messages_kernel(const TILEOPS_GRID_CONSTANT Scatter call, int heads, uint32_t* sources,
                         Value* weights, ErrorSink errors) {
  const Messages& messages = call.messages;
  const SourcePart& part = messages.parts[0];
  for_each_item(int64_t{kRowsInFlight} * heads,
                [&](int64_t i) { weights[call.layout.length() * heads + i] = 0; });
  for_each_item(call.layout.length(), [&](int64_t place) {
    const int64_t step = call.groups.order[place];
    if (!in_bounds(step, call.layout.length())) {
      sources[place] = kLost<uint32_t>;
      for (int head = 0; head < heads; ++head) weights[place * heads + head] = 0;
      return report(errors, [] { return damaged_plan(); });
    }
    const auto source = part.values.load<int64_t>(step * part.stride);
    const int64_t first = step * call.layout.step_axis().stride[kWeight];
    for (int head = 0; head < heads; ++head) {
      weights[place * heads + head] = messages.weight.load<Value>(first + head);
    }
    sources[place] = in_bounds(source, part.size) ? static_cast<uint32_t>(source) : kLost<uint32_t>;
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
                  static_cast<uint32_t>(limit), static_cast<uint32_t>(stride)};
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
  launcher.run_over(layout.length(), list_messages_kernel<Value>, call, static_cast<int>(heads),
                    sources, weights, launcher.errors(true));
  return {sources, list.limit, list.stride, weights, static_cast<uint32_t>(heads)};
}

}  // namespace

void reduce_groups(Scatter call, Context& context) {
  const Layout& layout = call.layout = by_rows(call.layout);
  if (!call.groups.exist()) call.groups = group_rows(layout, call.report_bad_index, context);
  const RowList list =
      needs_64_bits(call) ? list_rows<double>(call, context) : list_rows<float>(call, context);
  if (list.numbers == nullptr) return reduce_unlisted_rows(call, context);
  const auto has_packs = [&](int pack) {
    return !multiplies(call.reduce) && moves_in_packs(layout, kValues, call.values, pack) &&
           moves_in_packs(layout, kTarget, call.target, pack) &&
           moves_in_packs(layout, call.messages, pack);
  };
  // Long packs make 16 bytes of half types, and halve the threads that wait on a short, wide group.
  const bool wants_long_packs =
      call.second == nullptr && call.reduce != Reduce::kLogSumExp &&
      (width_of(call.values.type) == 2 || layout.inner.size.value() >= 128 * kLongPack);
  if (wants_long_packs && has_packs(kLongPack)) return reduce_long_packed_rows(call, list, context);
  has_packs(kValuePack) ? reduce_packed_rows(call, list, context)
                        : reduce_listed_rows(call, list, context);
}

}  // namespace torch_tileops::gpu
