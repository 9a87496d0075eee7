// The dot product of each entry's two rows. A team of neighbouring lanes takes one.
#include "gpu/messages/dots.h"
#include "gpu/primitives/packs.cuh"
#include "gpu/runtime/launch.cuh"

namespace torch_tileops::gpu {
namespace {

template <class Value, int kPack>
__global__ void __launch_bounds__(Launcher::kLoopThreads)
    dots_kernel(const TILEOPS_GRID_CONSTANT Dots call, int team_shift, int64_t items) {
  const Layout& layout = call.layout;
  const int team = 1 << team_shift;
  for_each_item(items, [&](int64_t item) {
    const auto [step, outer] = layout.outer.size.divide(item >> team_shift);
    const int member = static_cast<int>(item) & (team - 1);
    const bool exists = step < layout.length();
    const Point row = {outer, step, 0};
    const int64_t bin = exists ? layout.bin_at(row) : kNoBin;
    const int64_t source = exists ? call.messages.source_offset(step) : kNoBin;
    const int64_t width = bin == kNoBin || source == kNoBin ? 0 : layout.inner.size.value();
    const int64_t in_weight = layout.offset(kWeight, row);

    double sum = 0;  // A row may be too long for a float32.
    for (int64_t column = member * kPack; column < width; column += team * kPack) {
      const Point point = {outer, 0, column};
      const int64_t at_values = layout.column_offset(kValues, point) + source;
      const int64_t at_target = layout.column_offset(kTarget, point) + layout.target_offset(bin);
      const Gate& gate = call.messages.gate;
      if (kPack == 1 && gate.exists() && !gate.admits<Value>(at_values, at_target, in_weight))
        continue;
      const auto products = load_pack<Value, kPack>(call.values, at_values) *
                            load_pack<Value, kPack>(call.target, at_target);
      Value of_pack = 0;
      for (const Value product : products.elements) of_pack += product;
      sum += of_pack;
    }
    const Value total = tileops::wave_reduce(
        static_cast<Value>(sum), [](Value a, Value b) { return a + b; }, team);
    if (exists && member == 0) call.result.store(in_weight, total);
  });
}

template <class Value, int kPack>
void dot_with(const Dots& call, const Launcher& launcher) {
  const int64_t wave = launcher.limits().wave_size;
  // Each lane takes two packs at least, which halves the share of the team's overhead.
  const int64_t team =
      std::min(ceil_power_of_two(call.layout.inner.size.value() / kPack / 2), wave);
  // Whole waves, as every lane takes part in the shuffles.
  const int64_t items = tileops::div_ceil(row_count(call.layout) * team, wave) * wave;
  launcher.run_over(items, dots_kernel<Value, kPack>, call, __builtin_ctzll(team), items);
}

}  // namespace

void dot_rows(const Dots& call, Context& context) {
  const Launcher launcher(context);
  if (call.needs_64_bits()) return dot_with<double, 1>(call, launcher);
  const bool is_packed = moves_in_packs(call.layout, kValues, call.values) &&
                         moves_in_packs(call.layout, kTarget, call.target) &&
                         moves_in_packs(call.layout, call.messages);
  is_packed ? dot_with<float, kValuePack>(call, launcher) : dot_with<float, 1>(call, launcher);
}

}  // namespace torch_tileops::gpu
