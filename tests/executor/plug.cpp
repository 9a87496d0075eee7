// Lets a test put the GPU back end, on fibers, behind the CPU dispatch key.
#include "fibers.h"
#include "ops/runtime/backends.h"

namespace ops = torch_tileops::ops;

// The back end reads its device's limits once, so each machine needs a copy of this library.
extern "C" C10_EXPORT void* plug_in(int processors, int wave_size, int shared_bytes) {
  executor::machine = {processors, wave_size, shared_bytes};
  return ops::set_backend(ops::DeviceKind::kCpu, &torch_tileops::gpu_backend());
}

extern "C" C10_EXPORT void unplug(void* earlier) {
  ops::set_backend(ops::DeviceKind::kCpu, static_cast<torch_tileops::Backend*>(earlier));
}
