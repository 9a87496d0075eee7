// PyTorch's ops that wait for a GPU and hand its data to the host. Each raises a deferred error
// before it returns, so that a result which lacks an entry is never seen in silence.
//
// The BackendSelect key lies just above the devices' own kernels, and these ops leave it free.
#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include "ops/pytorch/internals.h"
#include "ops/runtime/index_errors.h"

namespace torch_tileops::ops {
namespace {

constexpr c10::DispatchKeySet kDeviceKeys(c10::DispatchKeySet::FULL_AFTER,
                                          c10::DispatchKey::BackendSelect);

// The dispatch keys tell the device, since a fake tensor names a GPU but runs on the meta device.
void raise_after_reading(c10::DispatchKeySet keys) {
  const c10::BackendComponent device = keys.highestBackendKey();
  if (device == c10::BackendComponent::CPUBit) raise_arrived(DeviceKind::kCpu);
  if (device == c10::BackendComponent::CUDABit) raise_arrived(DeviceKind::kGpu);
}

at::Scalar read_scalar(c10::DispatchKeySet keys, const at::Tensor& tensor) {
  at::Scalar value = internals::ReadScalar::redispatch(keys & kDeviceKeys, tensor);
  raise_after_reading(keys);
  return value;
}

at::Tensor& read_copy(c10::DispatchKeySet keys, at::Tensor& to, const at::Tensor& from,
                      bool non_blocking) {
  internals::Copy::redispatch(keys & kDeviceKeys, to, from, non_blocking);
  if (from.is_cuda() && to.is_cpu() && !non_blocking) raise_after_reading(keys);
  return to;
}

void read_size(const c10::OperatorHandle& op, c10::DispatchKeySet keys, torch::jit::Stack* stack) {
  op.redispatchBoxed(keys & kDeviceKeys, stack);
  raise_after_reading(keys);
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, BackendSelect, m) {
  m.impl(internals::ReadScalar::name, TORCH_FN(read_scalar));
  m.impl(internals::Copy::name, TORCH_FN(read_copy));
  for (const char* name : internals::kOpsWithSizesFromData) {
    m.impl(name, torch::CppFunction::makeFromBoxedFunction<read_size>());
  }
}

}  // namespace torch_tileops::ops
