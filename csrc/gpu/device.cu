#include <array>
#include <atomic>
#include <mutex>

#include "gpu/device.h"
#include "gpu/runtime.h"

namespace torch_tileops::gpu {
namespace {

constexpr int kMaxDevices = 128;  // PyTorch numbers devices with an int8.

std::array<std::atomic<const Device*>, kMaxDevices> devices;
std::mutex devices_mutex;

// Allows this thread the calls that a graph capture would otherwise refuse.
class RelaxedCapture {
 public:
  RelaxedCapture() { exchange(); }
  ~RelaxedCapture() { exchange(); }

 private:
  void exchange() { static_cast<void>(GPU_API(ThreadExchangeStreamCaptureMode)(&mode_)); }

  GPU_API(StreamCaptureMode) mode_ = GPU_API(StreamCaptureModeRelaxed);
};

class CurrentDevice {
 public:
  explicit CurrentDevice(int index) {
    check_status(GPU_API(GetDevice)(&previous_), "find the current GPU");
    check_status(GPU_API(SetDevice)(index), "select the GPU");
    if (previous_ == index) previous_ = -1;
  }
  ~CurrentDevice() {
    if (previous_ >= 0) static_cast<void>(GPU_API(SetDevice)(previous_));
  }

 private:
  int previous_ = -1;
};

// On a stream of its own, since the caller's may be capturing.
void reopen(const ErrorSink& errors) {
  __atomic_store_n(&errors.record->is_ready, 0, __ATOMIC_RELEASE);
  const char* action = "clear its error record";
  Stream stream = nullptr;
  check_status(GPU_API(StreamCreateWithFlags)(&stream, GPU_API(StreamNonBlocking)), action);
  check_status(GPU_API(MemsetAsync)(errors.claim, 0, sizeof(*errors.claim), stream), action);
  check_status(GPU_API(StreamSynchronize)(stream), action);
  check_status(GPU_API(StreamDestroy)(stream), action);
}

Device set_up(int index) {
  const RelaxedCapture relaxed;
  const auto attribute = [index](auto name) {
    int value = 0;
    check_status(GPU_API(DeviceGetAttribute)(&value, name, index), "query the GPU");
    return value;
  };
  const DeviceLimits limits = {attribute(runtime::kProcessorCount), attribute(runtime::kWaveSize),
                               attribute(runtime::kSharedBytes)};
  void* claim = nullptr;
  void* record = nullptr;
  const char* action = "allocate its error record";
  check_status(GPU_API(Malloc)(&claim, sizeof(uint32_t)), action);
  check_status(runtime::allocate_mapped(&record, sizeof(ErrorRecord)), action);
  const ErrorSink errors = {static_cast<uint32_t*>(claim), static_cast<ErrorRecord*>(record)};
  reopen(errors);
  return {limits, errors};
}

class DeviceErrors final : public DeferredErrors {
 public:
  std::vector<int> devices_in_use() override {
    std::vector<int> indices;
    for (int index = 0; index < kMaxDevices; ++index) {
      if (devices[index] != nullptr) indices.push_back(index);
    }
    return indices;
  }

  bool is_pending(int index) override {
    const Device* device = devices.at(index);
    return device != nullptr &&
           __atomic_load_n(&device->errors.record->is_ready, __ATOMIC_ACQUIRE) != 0;
  }

  // Waiting comes first: a kernel that is still running would report its error a second time.
  std::optional<BadIndex> collect(int index) override {
    const RelaxedCapture relaxed;
    const CurrentDevice current(index);
    check_status(GPU_API(DeviceSynchronize)(), "wait for the GPU");
    const std::lock_guard lock(devices_mutex);
    if (!is_pending(index)) return std::nullopt;
    const ErrorSink& errors = devices[index].load()->errors;
    const BadIndex bad_index = errors.record->bad_index;
    reopen(errors);
    return bad_index;
  }

  bool is_capturing(void* stream) override {
    auto status = GPU_API(StreamCaptureStatusNone);
    check_status(GPU_API(StreamIsCapturing)(static_cast<Stream>(stream), &status),
                 "query the stream");
    return status != GPU_API(StreamCaptureStatusNone);
  }
};

}  // namespace

const Device& Device::get(int index) {
  std::atomic<const Device*>& device = devices.at(index);
  if (device == nullptr) {
    const std::lock_guard lock(devices_mutex);
    if (device == nullptr) device = new Device(set_up(index));
  }
  return *device;
}

DeferredErrors& device_errors() {
  static auto* errors = new DeviceErrors;  // still needed while the process exits
  return *errors;
}

}  // namespace torch_tileops::gpu
