// The host half of the vendor layer. CUDA's and HIP's runtimes differ mostly by a prefix.
#pragma once

#include <tileops/vendor.h>

#include <stdexcept>
#include <string>

#if defined(TILEOPS_RUNTIME_HEADER)
#include TILEOPS_RUNTIME_HEADER
#elif defined(__HIP__)
#include "gpu/runtime/hip.h"
#else
#include "gpu/runtime/cuda.h"
#endif

namespace torch_tileops::gpu {

using Stream = GPU_API(Stream_t);

inline void check_status(GPU_API(Error_t) status, const char* action) {
  if (status == GPU_API(Success)) return;
  static_cast<void>(GPU_API(GetLastError)());  // or the next call would fail too
  throw std::runtime_error(std::string("torch_tileops could not ") + action + ": " +
                           GPU_API(GetErrorString)(status) + runtime::advice_on(status));
}

}  // namespace torch_tileops::gpu
