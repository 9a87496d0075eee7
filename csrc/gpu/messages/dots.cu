// The dot products of each entry's two rows.
#include "gpu/messages/dots.h"
#include "gpu/messages/weights.cuh"
#include "gpu/runtime/launch.cuh"

namespace torch_tileops::gpu {
namespace {

constexpr int kDotThreads = 128;

// Where one entry's rows begin. If it is left out, they are the first rows.
struct RowPair {
  int64_t values, target, weight;
  bool is_kept;

  TILEOPS_DEVICE static RowPair of(const Dots& call, int64_t outer, int64_t step) {
    const Layout& layout = call.layout;
    const Point row = {outer, step, 0};
    const int64_t bin = layout.bin_at(row), source = call.messages.source_offset(step);
    const bool is_kept = bin != kNoBin && source != kNoBin;
    return {layout.column_offset(kValues, row) + (is_kept ? source : 0),
            layout.column_offset(kTarget, row) + (is_kept ? layout.target_offset(bin) : 0),
            layout.offset(kWeight, row), is_kept};
  }
};

template <class Value, int kPack, int kCount>
TILEOPS_DEVICE Packs<Value, kPack, kCount> products_of(const Dots& call,
                                                       const Tile<RowPair, kCount>& pairs,
                                                       int64_t column, bool has_own_weights) {
  const Layout& layout = call.layout;
  const int64_t in_values = layout.offset(kValues, layout.inner, column);
  const int64_t in_target = layout.offset(kTarget, layout.inner, column);
  const auto request = [](const Buffer& buffer, auto offset_of) {
    return PendingPacks<Value, kPack, kCount>(
        buffer.type,
        [&](int i) { return buffer.as<const char>() + offset_of(i) * width_of(buffer.type); },
        Mask<kCount>::full(true));
  };
  const auto values = request(call.values, [&](int i) { return pairs[i].values + in_values; });
  const auto targets = request(call.target, [&](int i) { return pairs[i].target + in_target; });
  auto products = tileops::map([](const auto& x, const auto& y) { return x * y; },
                               values.values(call.values.type), targets.values(call.target.type));
  const Gate& gate = call.messages.gate;
  if (!gate.exists()) return products;
  const auto factors = load_weights<Value, kPack, kCount>(gate.weight, has_own_weights,
                                                          [&](int i) { return pairs[i].weight; });
  return products.generate([&](int i) {
    return masked(
        admitted(gate, load_gate<Value, kPack>(gate.values, pairs[i].values + in_values),
                 load_gate<Value, kPack>(gate.target, pairs[i].target + in_target), factors[i]),
        products[i]);
  });
}

// Teams are numbered [slab, batch, plane of the slab]. A slab of all rows may fit the L2 cache.
struct DotGrid {
  int team_shift;
  int batch;  // A team's entries, which are at most its lanes.
  Divisor batches, planes;
};

// Each lane of a team finds the rows of one entry. The team then goes through those together.
template <class Value, int kPack, int kAtOnce>
__global__ void TILEOPS_LAUNCH_BOUNDS(kDotThreads, 4)
    dots_kernel(int64_t first_block, const TILEOPS_GRID_CONSTANT Dots call, DotGrid grid) {
  using namespace tileops;
  follow_kernel_before();
  const Layout& layout = call.layout;
  const int team = 1 << grid.team_shift, member = lane_id() & (team - 1);
  const auto [in_slabs, plane] = grid.planes.divide(own_item(first_block) >> grid.team_shift);
  const auto [slab, batch] = grid.batches.divide(in_slabs);
  const int64_t outer = slab * grid.planes.value() + plane, ordinal = batch * grid.batch + member;
  const int64_t step =
      member < grid.batch && ordinal < layout.length() ? call.step_at(ordinal) : -1;
  const bool exists = outer < layout.outer.size.value() && in_bounds(step, layout.length());
  const RowPair own = exists ? RowPair::of(call, outer, step) : RowPair{};

  Value result = 0;
  TILEOPS_NO_UNROLL
  for (int first = 0; first < grid.batch; first += kAtOnce) {
    const auto pairs = Tile<RowPair, kAtOnce>::generate([&](int i) {
      const int lane = lane_id() - member + first + i;
      const bool needs_weight = call.messages.gate.exists();
      return RowPair{wave_shuffle(own.values, lane), wave_shuffle(own.target, lane),
                     needs_weight ? wave_shuffle(own.weight, lane) : 0};
    });
    Tile<double, kAtOnce> sums = {};  // A row may be too long for a float32.
    TILEOPS_NO_UNROLL
    for (int64_t column = member * kPack; column < layout.inner.size.value();
         column += team * kPack) {
      const auto products = products_of<Value, kPack>(call, pairs, column, false);
      sums = map([](double sum, const auto& pack) { return sum + sum_of(pack); }, sums, products);
    }
    TILEOPS_UNROLL
    for (int i = 0; i < kAtOnce; ++i) {
      const Value total = sum_in_team(static_cast<Value>(sums[i]), team);
      result = member == first + i ? total : result;
    }
  }
  if (exists) store_float(call.result, own.weight, own.is_kept ? result : 0);
}

// Where neighbouring columns have weights of their own, a thread takes a pack of those.
template <class Value, int kPack>
__global__ void __launch_bounds__(kDotThreads)
    column_dots_kernel(int64_t first_block, const TILEOPS_GRID_CONSTANT Dots call, Divisor packs) {
  follow_kernel_before();
  const auto [step, pack] = packs.divide(own_item(first_block));
  if (step >= call.layout.length()) return;
  const Tile<RowPair, 1> pair = {RowPair::of(call, pack * kPack, step)};
  Tile<double, kPack> sums = {};
  TILEOPS_NO_UNROLL
  for (int64_t column = 0; pair[0].is_kept && column < call.layout.inner.size.value(); ++column)
    sums = sums + tileops::cast<double>(products_of<Value, kPack>(call, pair, column, true)[0]);
  if constexpr (kPack == 1) {
    store_float(call.result, pair[0].weight, sums[0]);
  } else {
    store_pack(call.result, pair[0].weight, tileops::cast<Value>(sums));
  }
}

DotGrid fit_dots(const Dots& call, int pack, const DeviceLimits& limits) {
  constexpr int64_t kThreadsPerProcessor = 4096, kNarrowestSlabBytes = 128;
  const Layout& layout = call.layout;
  const int64_t inner = layout.inner.size.value(), outer = layout.outer.size.value();
  // Each lane takes two packs at least, which halves the share of the team's overhead.
  const int64_t team = std::min<int64_t>(ceil_power_of_two(inner / pack / 2), limits.wave_size);
  const int64_t batch = std::clamp<int64_t>(
      ceil_power_of_two(row_count(layout) * team / (kThreadsPerProcessor * limits.processors)), 1,
      team);
  const bool has_slabs = inner * width_of(call.values.type) >= kNarrowestSlabBytes;
  return {__builtin_ctzll(team), static_cast<int>(batch),
          Divisor(tileops::div_ceil(layout.length(), batch)), Divisor(has_slabs ? 1 : outer)};
}

template <class Value, int kPack>
void dot_with(const Dots& call, const Launcher& launcher) {
  using tileops::div_ceil;
  const Layout& layout = call.layout;
  if (call.goes_along_weights()) {
    const Divisor packs(layout.outer.size.value() / kPack);
    return launcher.run_blocks(div_ceil<int64_t>(layout.length() * packs.value(), kDotThreads),
                               column_dots_kernel<Value, kPack>, kDotThreads, 0, call, packs);
  }
  constexpr int kAtOnce = 4;
  const DotGrid grid = fit_dots(call, kPack, launcher.limits());
  const int64_t threads = layout.outer.size.value() * grid.batches.value() << grid.team_shift;
  launcher.run_blocks(
      div_ceil<int64_t>(threads, kDotThreads),
      grid.batch >= kAtOnce ? dots_kernel<Value, kPack, kAtOnce> : dots_kernel<Value, kPack, 1>,
      kDotThreads, 0, call, grid);
}

}  // namespace

void dot_rows(const Dots& call, Context& context) {
  const Launcher launcher = Launcher(context).early();
  if (call.needs_64_bits()) return dot_with<double, 1>(call, launcher);
  const Layout packed = call.by_neighbours();
  const bool is_packed = moves_in_packs(packed, kValues, call.values) &&
                         moves_in_packs(packed, kTarget, call.target) &&
                         moves_in_packs(packed, call.messages);  // whose weight is the result
  is_packed ? dot_with<float, kValuePack>(call, launcher) : dot_with<float, 1>(call, launcher);
}

}  // namespace torch_tileops::gpu
