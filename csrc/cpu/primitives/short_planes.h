// Many planes of a few entries each, such as labels or a top-k. A run per plane would cost more
// than its entries, so runs take one step of many planes.
#pragma once

#include <optional>

#include "cpu/primitives/decode.h"

namespace torch_tileops::cpu {

// The layout whose walk goes across the planes, and whose outer axes are their steps, if the planes
// are short. Its rows are dense.
inline std::optional<Layout> across_planes(const Layout& layout) {
  constexpr int64_t kMostSteps = 32, kMostElements = 64, kFewestPlanes = 16;
  if (layout.length() > kMostSteps || layout.columns() < kFewestPlanes) return std::nullopt;
  Layout across = by_dense_rows(layout);
  std::swap(across.outer, across.walk);
  const bool has_many = across.walk.rank() > 0 && across.step_axis().size.value() >= kFewestPlanes;
  const bool are_short = layout.length() <= 2 || across.columns() <= kMostElements;
  return has_many && are_short ? std::optional(across) : std::nullopt;
}

// Calls visit(run, offsets) for each step of `planes`. The offsets lead from the run's first plane
// in the target to each entry's bin, or are kNoBin. Returns whether an index was bad.
template <class Visit>
bool for_each_step_of(const Layout& across, Range planes, Visit visit) {
  constexpr int kPlanesInCache = 128;
  const int64_t pitch = across.step_axis().stride[kTarget];
  bool met_bad_index = false;
  int64_t offsets[kPlanesInCache];
  for_each_run(across, planes, kPlanesInCache, [&](int64_t first, int count) {
    for (int64_t step = 0; step < across.outer.size.value(); ++step) {
      const Run run = {{step, first, 0}, count};
      met_bad_index |= decode_target_offsets(across, run, offsets);
      vectorized([=, &offsets] {
        for (int i = 0; i < count; ++i) offsets[i] += offsets[i] == kNoBin ? 0 : i * pitch;
      });
      visit(run, offsets);
    }
  });
  return met_bad_index;
}

}  // namespace torch_tileops::cpu
