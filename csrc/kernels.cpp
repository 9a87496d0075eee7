// The one file that knows which GPU back end a build has.
#include "core/backend.h"

namespace torch_tileops {

Kernels kernels() {
#if defined(TILEOPS_WITH_HIP)
  return {&cpu_backend(), &gpu_backend(), /*is_for_amd=*/true};
#elif defined(TILEOPS_WITH_CUDA)
  return {&cpu_backend(), &gpu_backend()};
#else
  return {&cpu_backend()};
#endif
}

}  // namespace torch_tileops
