// Prepares the messages that MessageRows reads, and picks their kernel.
#include "gpu/scatter/grouped/kernel.cuh"
#include "gpu/scatter/grouped/message_rows.cuh"

namespace torch_tileops::gpu {
namespace {

// With fewer, the parts of all dot products would take nearly as much memory as the messages.
constexpr int64_t kFewestColumnsOfAPart = 16;

// A team of lanes sums a power of two of columns. More columns of one weight take several parts.
ListedDots fit_listed_dots(const Scatter& call, int pack, Context& context) {
  const WeightGradient& gradient = call.weight_gradient;
  if (!gradient.is_wanted()) return {};
  const DeviceLimits limits = Launcher(context).limits();
  const int64_t inner = call.layout.inner.size.value();
  const int shift = __builtin_ctzll(gradient.columns | int64_t{pack} * limits.wave_size);
  if (int64_t{1} << shift == gradient.columns) return {gradient.result, inner >> shift, shift};
  if (int64_t{1} << shift < kFewestColumnsOfAPart) return {};
  const int64_t parts = call.layout.entries() >> shift;
  const Buffer workspace = needs_64_bits(call)
                               ? Buffer{context.allocate<double>(parts), DType::kFloat64}
                               : Buffer{context.allocate<float>(parts), DType::kFloat32};
  return {workspace, inner >> shift, shift};
}

__global__ void sum_parts_kernel(Buffer parts, int64_t each, Buffer result, int64_t count) {
  follow_kernel_before();
  for_each_item(count, [&](int64_t dot) {
    double sum = 0;
    with_float_type(parts.type, [&](auto type) {
      const auto* own = parts.as<const decltype(type)>() + dot * each;
      for (int64_t part = 0; part < each; ++part) sum += convert<double>(own[part]);
    });
    store_float(result, dot, sum);
  });
}

template <Gating kGating, int kPack, class Collector>
void reduce_gated(const Collector& collector, const Scatter& call, const RowList& list,
                  Context& context) {
  if constexpr (kPack == kValuePack) {
    if (weighs_columns(call.layout))
      return reduce_rows<kPack, uint32_t, MessageRows<kGating, true>>(collector, call, list,
                                                                      context);
  }
  reduce_rows<kPack, uint32_t, MessageRows<kGating, false>>(collector, call, list, context);
}

template <class Collector, int kPack>
void reduce_packs(const Collector& collector, const Scatter& call, const RowList& list,
                  Context& context) {
  using Value = typename Collector::Value;
  const Gate& gate = call.messages.gate;
  if constexpr (std::is_same_v<Collector, Plain<Sum<Value>>> && kPack * sizeof(Value) <= 16) {
    if (gate.constant.data != nullptr)
      return reduce_gated<Gating::kOfConstant, kPack>(collector, call, list, context);
    if (gate.exists())
      return reduce_gated<Gating::kOfValues, kPack>(collector, call, list, context);
  }
  reduce_gated<Gating::kNone, kPack>(collector, call, list, context);
}

}  // namespace

bool reduce_messages(const Scatter& call, int pack, Context& context) {
  const bool sums_in_floats = !needs_64_bits(call) && !is_extreme(call.reduce);
  if (call.target.type == DType::kFloat64) pack = 1;
  if (!sums_in_floats || weighs_columns(call.layout)) pack = std::min(pack, kValuePack);
  const ListedDots dots = fit_listed_dots(call, pack, context);
  const RowList list = list_sources(call, dots, context);
  with_collector(call, [&](auto collector) {
    using Collector = decltype(collector);
    using Value = typename Collector::Value;
    if constexpr (std::is_same_v<Collector, Plain<Sum<float>>>) {
      if (pack == kLongPack)
        return reduce_packs<Collector, kLongPack>(collector, call, list, context);
    }
    if constexpr (std::is_floating_point_v<Value> &&
                  (std::is_same_v<Collector, Plain<Sum<Value>>> ||
                   std::is_same_v<Collector, Plain<Extreme<Value>>>)) {
      if constexpr (kReadsPacks<Collector>) {
        if (pack > 1) return reduce_packs<Collector, kValuePack>(collector, call, list, context);
      }
      reduce_packs<Collector, 1>(collector, call, list, context);
    }
  });

  const WeightGradient& gradient = call.weight_gradient;
  if (dots.exist() && dots.buffer.data != gradient.result.data) {
    const int64_t count = call.layout.entries() / gradient.columns;
    Launcher(context).early().run_over(count, sum_parts_kernel, dots.buffer,
                                       gradient.columns >> dots.column_shift, gradient.result,
                                       count);
  }
  return dots.exist();
}

}  // namespace torch_tileops::gpu
