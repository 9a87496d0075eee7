// Lets a test put a sanitized copy of the CPU back end in the place of the library's own.
#include "ops/runtime/backends.h"

namespace ops = torch_tileops::ops;

extern "C" C10_EXPORT void* plug_in_cpu() {
  return ops::set_backend(ops::DeviceKind::kCpu, &torch_tileops::cpu_backend());
}
