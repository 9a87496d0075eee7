#include "core/exact/sums.h"
#include "gpu/runtime/limits.h"
#include "gpu/scatter/grouped/grouped.h"
#include "gpu/scatter/grouped/row_list.h"

namespace torch_tileops::gpu {
namespace {

// With less, a wave has many groups and waits for the longest.
constexpr int64_t kMinSlabBytes = 256;
constexpr int64_t kReadsWorthSlabs = 4;

}  // namespace

int64_t heads_of(const Scatter& call) {
  const Layout& layout = call.layout;
  return call.messages.weight.data != nullptr ? layout.last_offset(kWeight, layout.inner) + 1 : 0;
}

bool can_list_weights(const Scatter& call) {
  const int64_t heads = heads_of(call);
  const bool are_few =
      !weighs_columns(call.layout) && heads * kValuePack <= call.layout.inner.size.value();
  return (heads <= 1 || are_few) && !call.messages.gate.exists() &&
         !call.weight_gradient.is_wanted();
}

// The threads of an empty group take three times as long as clearing its row, which counts once
// that row fills a wave.
bool has_sparse_groups(const Scatter& call) {
  constexpr int64_t kColumnsOfAWave = 128;
  const bool is_wide = by_rows(call.layout).inner.size.value() >= kColumnsOfAWave;
  return is_wide ? call.groups_sparsely(/*bins_per_entry=*/3) : call.groups_sparsely();
}

// Short chunks balance better, and long ones need fewer launches and states. Narrow rows want short
// ones, since several groups share a wave, which takes as long as its longest. So do very wide
// rows, which leave few tasks to hide a long one. Exact sums wait for each state in turn.
Ladder ladder_for(const Scatter& call, const Layout& rows) {
  const int64_t width = rows.inner.size.value();
  const int chunk_shift = call.is_exact ? 3 : width < 64 || width >= 512 ? 5 : 7;
  return {row_count(rows), fit_row_shift(call, rows, width < 64 ? 5 : 6), chunk_shift};
}

// Messages read each source many times, from the cache if their slab of all sources fits.
int slabs_for(const Scatter& call, int64_t packs, const DeviceLimits& limits,
              std::optional<Strategy> forced) {
  // Unless the weights are listed, each slab would fetch them again, and write dot products to the
  // same sectors.
  const bool fetches_weights =
      !can_list_weights(call) &&
      (call.messages.weight.data != nullptr || call.messages.gate.weight.data != nullptr);
  if (!call.messages.exist() || fetches_weights) return 1;
  if (forced == Strategy::kSlabs) return packs % 2 == 0 ? 2 : 1;
  int64_t sources = 1;
  for (int part = 0; part < call.messages.part_count; ++part)
    sources *= call.messages.parts[part].size;
  const int64_t row_bytes = call.layout.inner.size.value() * width_of(call.values.type);
  // A gate costs so many instructions that only a wave with one group keeps up with the cache.
  const int64_t narrowest = call.messages.gate.exists() ? 2 * kMinSlabBytes : kMinSlabBytes;
  const auto is_cached = [&](int slabs, double leeway) {
    return real(sources) * real(row_bytes) / slabs <= leeway * limits.cached_bytes();
  };
  if (call.layout.length() / kReadsWorthSlabs < sources || is_cached(1, 2)) return 1;
  int slabs = 1;
  while (!is_cached(slabs, 1) && packs / slabs % 2 == 0 && row_bytes / slabs / 2 >= narrowest)
    slabs *= 2;
  return is_cached(slabs, 2) ? slabs : 1;
}

}  // namespace torch_tileops::gpu
