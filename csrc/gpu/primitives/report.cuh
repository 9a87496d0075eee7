// How a kernel tells the host about a bad index without stopping.
#pragma once

#include <tileops/tileops.h>

#include "gpu/primitives/walk.cuh"
#include "gpu/runtime/device.h"

namespace torch_tileops::gpu {

// False if the call skips bad indices, or its mailbox already holds an error.
TILEOPS_DEVICE bool accepts_report(const ErrorSink& errors) {
  return errors.claim != nullptr && tileops::atomic_load(errors.claim, MemoryOrder::kRelaxed) == 0;
}

// Only the thread that wins the record calls describe().
template <class Describe>
TILEOPS_DEVICE void report(const ErrorSink& errors, Describe describe) {
  if (!accepts_report(errors)) return;
  if (tileops::atomic_cas(errors.claim, 0U, 1U, MemoryOrder::kRelaxed) != 0) return;
  errors.record->bad_index = describe();
  tileops::atomic_store(&errors.record->is_ready, 1U, MemoryOrder::kRelease, MemoryScope::kSystem);
}

TILEOPS_DEVICE void report(const ErrorSink& errors, const Layout& layout, Point point) {
  report(errors, [&] { return layout.bad_index_at(point); });
}

template <class Step, int kCount>
TILEOPS_DEVICE void report_any(const ErrorSink& errors, const Layout& layout, Point column,
                               const Tile<Step, kCount>& steps, const Mask<kCount>& is_bad) {
  if (!any(is_bad)) return;
  TILEOPS_UNROLL
  for (int i = kCount - 1; i >= 0; --i)
    column.step = is_bad[i] ? static_cast<int64_t>(steps[i]) : column.step;
  report(errors, layout, column);
}

// A hot loop only notes that there was a bad index. This second look, from `point` on, finds it.
TILEOPS_DEVICE void report_among(const ErrorSink& errors, const Layout& layout, Point point,
                                 int64_t end, int gap) {
  TILEOPS_NO_UNROLL
  for (; point.step < end && accepts_report(errors); point.step += gap) {
    if (layout.bin_at(point) == kNoBin) report(errors, layout, point);
  }
}

}  // namespace torch_tileops::gpu
