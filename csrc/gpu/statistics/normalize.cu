// It goes through the entries in memory order, and finds each bin's terms in the cache.
#include "core/collectors.h"
#include "gpu/primitives/packs.cuh"
#include "gpu/runtime/launch.cuh"
#include "gpu/statistics/normalize.h"

namespace torch_tileops::gpu {
namespace {

constexpr int kNormalizedAtOnce = 4;

// A thread's steps lie `gap` apart.
template <class Value, int kPack, class Step, int kCount>
__global__ void __launch_bounds__(Launcher::kLoopThreads)
    normalize_kernel(int64_t first_block, const TILEOPS_GRID_CONSTANT Normalize call, Divisor packs,
                     Divisor gap) {
  using Terms = Aligned<Value, kPack>;
  const Layout& layout = call.layout;
  const auto row = packs.divide(own_item(first_block));
  const auto [outer, first] = gap.divide(row.quotient);
  if (outer >= layout.outer.size.value()) return;
  const Point column = {outer, 0, row.remainder * kPack};
  const Steps<Step, kCount> steps(first, gap.value(), layout.length());

  const int width = width_of(call.values.type);
  const char* origin =
      settled(call.values.as<const char>() + layout.column_offset(kValues, column) * width);
  const auto in_values = walk_offsets(layout, kValues, steps.at);
  Tile<Step, kCount> in_bins;
  const auto has_bin = read_target_offsets(layout, column, steps.at, in_bins);
  const auto terms_of = [&, first_bin = layout.column_offset(kTarget, column)](const void* all,
                                                                               Value other) {
    return Tile<Terms, kCount>::generate([&](int i) {
      if (!has_bin[i]) return Terms{Tile<Value, kPack>::full(other)};
      return *reinterpret_cast<const Terms*>(static_cast<const Value*>(all) + first_bin +
                                             in_bins[i]);
    });
  };
  const auto highest = terms_of(call.highest.data, Exponentials<Value>::identity().highest);
  const auto totals = terms_of(call.totals, 1);
  const auto values = load_packs<Value, kPack>(
      call.values.type, [&](int i) { return origin + uint64_t{in_values[i]} * width; },
      has_bin.full(true));

  const auto in_result = walk_offsets(layout, kResult, steps.at);
  const int64_t result_origin = layout.column_offset(kResult, column);
  const auto normalize = [&](Value x, Value m, Value s) {
    return normalized(x, m, s, call.is_log);
  };
  TILEOPS_UNROLL
  for (int i = 0; i < kCount; ++i) {
    store_pack(call.result, result_origin + in_result[i],
               tileops::map(normalize, values[i], highest[i].tile, totals[i].tile));
  }
}

template <class Value, int kPack>
void normalize_with(const Normalize& call, const Launcher& launcher) {
  const Layout& layout = call.layout;
  with_steps<kNormalizedAtOnce>(layout, [&](auto step, auto count) {
    const Divisor packs(layout.inner.size.value() / kPack);
    const Divisor gap(tileops::div_ceil<int64_t>(layout.length(), count));
    const int64_t items = layout.columns() / kPack * gap.value();
    launcher.run_blocks(tileops::div_ceil<int64_t>(items, Launcher::kLoopThreads),
                        normalize_kernel<Value, kPack, decltype(step), count>,
                        Launcher::kLoopThreads, 0, call, packs, gap);
  });
}

}  // namespace

void normalize(const Normalize& call, Context& context) {
  const Launcher launcher(context);
  const Layout& layout = call.layout;
  if (call.highest.type == DType::kFloat64) return normalize_with<double, 1>(call, launcher);
  const bool is_packed = moves_in_packs(layout, kValues, call.values) &&
                         moves_in_packs(layout, kTarget, call.highest) &&
                         moves_in_packs(layout, kResult, call.result);
  is_packed ? normalize_with<float, kValuePack>(call, launcher)
            : normalize_with<float, 1>(call, launcher);
}

}  // namespace torch_tileops::gpu
