#include "ops/runtime/backends.h"

#include <c10/util/Exception.h>

#include <utility>

namespace torch_tileops::ops {
namespace {

Backend*& slot(Place place) {
#if defined(TILEOPS_WITH_GPU)
  static Backend* gpu = &gpu_backend();
#else
  static Backend* gpu = nullptr;
#endif
  static Backend* cpu = &cpu_backend();
  return place == Place::kGpu ? gpu : cpu;
}

}  // namespace

Backend* set_backend(Place place, Backend* backend) { return std::exchange(slot(place), backend); }

bool is_built_for_hip() {
#if defined(TILEOPS_WITH_HIP)
  return true;
#else
  return false;
#endif
}

Backend* find_backend(Place place) { return slot(place); }

Backend& backend_for(Place place) {
  TORCH_CHECK(slot(place) != nullptr,
              "torch_tileops got a GPU tensor, but was built for the CPU only. Put the CUDA "
              "toolkit's nvcc on PATH (or set CUDA_HOME; for AMD, ROCM_PATH) and rebuild it from "
              "its source folder: pip install --no-build-isolation --no-deps --force-reinstall .");
  return *slot(place);
}

}  // namespace torch_tileops::ops
