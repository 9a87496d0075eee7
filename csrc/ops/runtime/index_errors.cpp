#include "ops/runtime/index_errors.h"

#include <c10/core/DeviceGuard.h>

#include "ops/pytorch/internals.h"
#include "ops/runtime/mailboxes.h"

namespace torch_tileops::ops {
namespace {

thread_local int nesting = 0;

bool concerns_bins(const BadIndex& bad) {
  return bad.culprit == Culprit::kRange || bad.culprit == Culprit::kEdges;
}

std::string fault_of(const BadIndex& bad) {
  if (bad.culprit == Culprit::kPlan) {
    return "a plan is damaged: its order and offsets are not the grouping of its index";
  }
  if (bad.culprit == Culprit::kOffsets) {
    return c10::str("offsets must not decrease or leave 0..", bad.size, ", but holds ", bad.value,
                    " at position ", bad.position);
  }
  const std::string of_part = bad.part >= 0 ? c10::str("[", bad.part, "]") : "";
  if (bad.culprit == Culprit::kRange)
    return c10::str("range", of_part, " must be finite, with its low end below its high end");
  if (bad.culprit == Culprit::kEdges) {
    return c10::str("the edges in bins", of_part, " must rise, but the one at position ",
                    bad.position, " does not");
  }
  constexpr const char* kNames[] = {"index", "src_index", "a_index", "b_index"};  // by Culprit
  const char* name = kNames[static_cast<int>(bad.culprit)];
  return c10::str(name, " ", bad.value, " at position ", bad.position,
                  bad.part >= 0 ? c10::str(" of ", name, of_part) : "",
                  " is out of range for size ", bad.size);
}

void add_devices_in_use(DeviceKind kind, std::vector<DeferringDevice>& devices) {
  Backend* backend = find_backend(kind);
  DeferredErrors* errors = backend != nullptr ? backend->deferred_errors() : nullptr;
  if (errors == nullptr) return;
  for (const int index : errors->devices_in_use()) {
    const c10::Device gpu(c10::kCUDA, static_cast<c10::DeviceIndex>(index));
    devices.push_back({*errors, kind == DeviceKind::kGpu ? gpu : c10::Device(c10::kCPU)});
  }
}

// A wait for all streams would break a capture in another thread, so it is the last resort.
void wait_and_raise(const DeferringDevice& device) {
  device.wait_for_own_stream();
  device.raise_arrived();
  device.wait_for_all_streams();
  device.raise_arrived();
}

}  // namespace

std::string message_for(const BadIndex& bad_index, Origin origin) {
  if (origin == Origin::kThisCall) return fault_of(bad_index);
  return fault_of(bad_index) + ". This stems from an earlier call on the GPU" +
         (concerns_bins(bad_index) ? "" : ", which left the element out") +
         "; set "
         "TORCH_TILEOPS_SYNC=1 to have that call raise it";
}

void raise_if(const std::optional<BadIndex>& bad_index, Origin origin) {
  TORCH_CHECK_VALUE(!bad_index || origin != Origin::kThisCall || !concerns_bins(*bad_index),
                    fault_of(*bad_index));
  TORCH_CHECK_INDEX(!bad_index.has_value(), message_for(*bad_index, origin));
}

// PyTorch's guard leaves a green context current, and makes no context where there was none.
void DeferringDevice::wait_for_own_stream() const {
  const c10::DeviceGuard guard(device);
  errors.wait_for_stream(internals::current_stream(device));
}

void DeferringDevice::wait_for_all_streams() const {
  const c10::DeviceGuard guard(device);
  errors.wait_for_all_streams();
}

void DeferringDevice::raise_from(int mailbox, Origin origin) const {
  if (!errors.peek(index(), mailbox)) return;
  const c10::DeviceGuard guard(device);
  void* stream = internals::current_stream(device);
  if (errors.is_capturing(stream)) return;
  reopen(mailbox);
  raise_if(errors.collect(index(), mailbox, stream), origin);
}

void DeferringDevice::raise_arrived() const {
  raise_from(own_mailbox());
  for (int mailbox = 0; mailbox < mailboxes_in_use(); ++mailbox) {
    if (!errors.peek(index(), mailbox)) continue;
    let_owner_end(mailbox);
    if (is_unowned(mailbox)) raise_from(mailbox);
  }
}

std::vector<DeferringDevice> devices_in_use() {
  std::vector<DeferringDevice> devices;
  for (const DeviceKind kind : {DeviceKind::kCpu, DeviceKind::kGpu})
    add_devices_in_use(kind, devices);
  return devices;
}

void raise_arrived(DeviceKind kind) {
  std::vector<DeferringDevice> devices;
  add_devices_in_use(kind, devices);
  for (const DeferringDevice& device : devices) device.raise_arrived();
}

bool may_raise_earlier_errors() { return nesting == 0 && !internals::is_in_backward_pass(); }

void synchronize(std::optional<c10::Device> device) {
  if (!device.has_value()) {
    for (const DeferringDevice& each : devices_in_use()) wait_and_raise(each);
    return;
  }
  if (device->is_cpu() || device->is_meta()) return;
  TORCH_CHECK_VALUE(device->is_cuda() || device->is_hip(),
                    "device must be a CPU or a CUDA or ROCm GPU, but is ", *device);
  Backend& backend = backend_for(DeviceKind::kGpu);
  backend.require_device();
  const c10::Device gpu = device->has_index() ? *device : internals::current_device(device->type());
  // A GPU with no context has no work, and waiting would give it one.
  if (internals::has_context(gpu)) wait_and_raise({*backend.deferred_errors(), gpu});
}

WithinOp::WithinOp() { ++nesting; }
WithinOp::~WithinOp() { --nesting; }

}  // namespace torch_tileops::ops
