#include "gpu/runtime/limits.h"
#include "gpu/scatter/grouped/grouped.h"

namespace torch_tileops::gpu {
namespace {

// With less, a wave has many groups and waits for the longest.
constexpr int64_t kMinSlabBytes = 256;
constexpr int64_t kReadsWorthSlabs = 4;

}  // namespace

// Short chunks balance better, and long ones need fewer launches and states. Narrow rows want short
// ones, since several groups share a wave, which takes as long as its longest. So do very wide
// rows, which leave few tasks to hide a long one.
Ladder ladder_for(const Layout& rows) {
  const int64_t width = rows.inner.size.value();
  return {row_count(rows), width < 64 ? 5 : 6, width < 64 || width >= 512 ? 5 : 7};
}

// Messages read each source many times, from the cache if their slab of all sources fits.
int slabs_for(const Scatter& call, int64_t packs, const DeviceLimits& limits,
              std::optional<Strategy> forced) {
  if (!call.messages.exist()) return 1;
  if (forced == Strategy::kSlabs) return packs % 2 == 0 ? 2 : 1;
  int64_t sources = 1;
  for (int part = 0; part < call.messages.part_count; ++part)
    sources *= call.messages.parts[part].size;
  const int64_t row_bytes = call.layout.inner.size.value() * width_of(call.values.type);
  const auto is_cached = [&](int slabs, double leeway) {
    return real(sources) * real(row_bytes) / slabs <= leeway * limits.cached_bytes();
  };
  if (call.layout.length() / kReadsWorthSlabs < sources || is_cached(1, 2)) return 1;
  int slabs = 1;
  while (!is_cached(slabs, 1) && packs / slabs % 2 == 0 && row_bytes / slabs / 2 >= kMinSlabBytes)
    slabs *= 2;
  return is_cached(slabs, 2) ? slabs : 1;
}

}  // namespace torch_tileops::gpu
