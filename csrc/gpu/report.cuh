// How a kernel tells the host about a bad index without stopping.
#pragma once

#include <tileops/tileops.h>

#include "gpu/device.h"

namespace torch_tileops::gpu {

using tileops::MemoryOrder;
using tileops::MemoryScope;

// False if the call skips bad indices, or the device already holds an error.
TILEOPS_DEVICE bool accepts_report(const ErrorSink& errors) {
  return errors.claim != nullptr && tileops::atomic_load(errors.claim, MemoryOrder::kRelaxed) == 0;
}

TILEOPS_DEVICE void report(const ErrorSink& errors, const Layout& layout, Point point) {
  if (!accepts_report(errors)) return;
  if (tileops::atomic_cas(errors.claim, 0U, 1U, MemoryOrder::kRelaxed) != 0) return;
  errors.record->bad_index = layout.bad_index_at(point);
  tileops::atomic_store(&errors.record->is_ready, 1U, MemoryOrder::kRelease, MemoryScope::kSystem);
}

}  // namespace torch_tileops::gpu
