#include "ops/runtime/backends.h"

#include <c10/util/Exception.h>

#include <utility>

namespace torch_tileops::ops {
namespace {

Backend*& slot(DeviceKind kind) {
#if defined(TILEOPS_WITH_GPU)
  static Backend* gpu = &gpu_backend();
#else
  static Backend* gpu = nullptr;
#endif
  static Backend* cpu = &cpu_backend();
  return kind == DeviceKind::kGpu ? gpu : cpu;
}

}  // namespace

Backend* set_backend(DeviceKind kind, Backend* backend) {
  return std::exchange(slot(kind), backend);
}

bool is_built_for_hip() {
#if defined(TILEOPS_WITH_HIP)
  return true;
#else
  return false;
#endif
}

Backend* find_backend(DeviceKind kind) { return slot(kind); }

Backend& backend_for(DeviceKind kind) {
  TORCH_CHECK(slot(kind) != nullptr,
              "torch_tileops got a GPU tensor, but was built for the CPU only. Put the CUDA "
              "toolkit's nvcc on PATH (or set CUDA_HOME; for AMD, ROCM_PATH) and rebuild it from "
              "its source folder: pip install --no-build-isolation --no-deps --force-reinstall .");
  return *slot(kind);
}

}  // namespace torch_tileops::ops
