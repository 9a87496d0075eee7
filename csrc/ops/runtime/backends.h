// Which back end serves which dispatch key.
#pragma once

#include <c10/macros/Export.h>

#include "core/backend.h"

namespace torch_tileops::ops {

// What a dispatch key leads to. The CUDA and HIP keys both lead to the GPU.
enum class DeviceKind : std::uint8_t { kCpu, kGpu, kMeta };

// Returns the back end that was there before, if any.
C10_EXPORT Backend* set_backend(DeviceKind kind, Backend* backend);

// Null if this build has none.
Backend* find_backend(DeviceKind kind);
// Says how to rebuild if this build has none.
Backend& backend_for(DeviceKind kind);

}  // namespace torch_tileops::ops
