#include "ops/runtime/backends.h"

#include <ATen/Context.h>

#include <utility>

namespace torch_tileops::ops {
namespace {

Backend*& slot(DeviceKind kind) {
  static Kernels backends = kernels();
  return kind == DeviceKind::kGpu ? backends.gpu : backends.cpu;
}

}  // namespace

Backend* set_backend(DeviceKind kind, Backend* backend) {
  return std::exchange(slot(kind), backend);
}

Backend* find_backend(DeviceKind kind) { return slot(kind); }

Backend& backend_for(DeviceKind kind) {
  if (kind != DeviceKind::kGpu) return *slot(kind);
  static const bool lacks_amd_kernels = at::Context::hasROCM() && !kernels().is_for_amd;
  TORCH_CHECK(!lacks_amd_kernels,
              "torch_tileops got a tensor on an AMD GPU, but was built without HIP. Build it from "
              "its source folder, with ROCm installed: TILEOPS_GPU=hip pip install --no-deps "
              "--force-reinstall .");
  TORCH_CHECK(slot(kind) != nullptr,
              "torch_tileops got a GPU tensor, but was built for the CPU only. Put the CUDA "
              "toolkit's nvcc on PATH, or set CUDA_HOME, and rebuild it from its source folder: "
              "pip install --no-deps --force-reinstall .");
  return *slot(kind);
}

}  // namespace torch_tileops::ops
