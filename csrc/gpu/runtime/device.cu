#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <map>
#include <mutex>

#include "gpu/runtime/api.h"
#include "gpu/runtime/device.h"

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

void wait_for(Stream stream) {
  check_status(GPU_API(StreamSynchronize)(stream), "wait for its stream");
}

void clear(void* memory, std::size_t bytes, Stream stream) {
  check_status(GPU_API(MemsetAsync)(memory, 0, bytes, stream), "clear its records");
  wait_for(stream);
}

Device set_up(int index) {
  const RelaxedCapture relaxed;
  const auto attribute = [index](auto name) {
    int value = 0;
    check_status(GPU_API(DeviceGetAttribute)(&value, name, index), "query the GPU");
    return value;
  };
  // Memory moves twice a cycle. A device that does not tell is as fast as its processors.
  const double peak =
      2e-6 * attribute(runtime::kMemoryKilohertz) * attribute(runtime::kMemoryBits) / 8;
  const DeviceLimits limits = {attribute(runtime::kProcessorCount), attribute(runtime::kWaveSize),
                               attribute(runtime::kSharedBytes),
                               std::max(attribute(runtime::kCacheBytes), 1 << 20),
                               peak > 0 ? peak : HUGE_VAL};
  constexpr int kCount = DeferredErrors::kMailboxes;
  struct Counters {
    Tickets tickets[Device::kStreamsWithTickets];
    uint32_t claims[kCount];
  };
  void* on_device = nullptr;
  void* mapped = nullptr;
  const char* action = "allocate its records";
  check_status(GPU_API(Malloc)(&on_device, sizeof(Counters)), action);
  check_status(runtime::allocate_mapped(&mapped, kCount * sizeof(ErrorRecord)), action);
  auto* counters = static_cast<Counters*>(on_device);
  auto* records = static_cast<ErrorRecord*>(mapped);
  std::fill_n(records, kCount, ErrorRecord{});
  // On a stream of its own, since the caller's may be capturing.
  Stream stream = nullptr;
  check_status(GPU_API(StreamCreateWithFlags)(&stream, GPU_API(StreamNonBlocking)), action);
  clear(counters, sizeof(Counters), stream);
  check_status(GPU_API(StreamDestroy)(stream), action);
  return {limits, counters->claims, records, counters->tickets};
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

  std::optional<BadIndex> peek(int index, int mailbox) override {
    const Device* device = devices.at(index);
    if (device == nullptr) return std::nullopt;
    const ErrorRecord& record = device->records[mailbox];
    if (__atomic_load_n(&record.is_ready, __ATOMIC_ACQUIRE) == 0) return std::nullopt;
    return record.bad_index;
  }

  // The claim is released in the stream's order, or a kernel that is still running there would
  // report its error a second time.
  std::optional<BadIndex> collect(int index, int mailbox, void* stream) override {
    const std::optional<BadIndex> bad_index = peek(index, mailbox);
    if (!bad_index) return std::nullopt;
    const ErrorSink sink = devices[index].load()->sink(mailbox);
    const bool is_first = __atomic_exchange_n(&sink.record->is_ready, 0, __ATOMIC_ACQ_REL) != 0;
    if (!is_first) return std::nullopt;
    const RelaxedCapture relaxed;
    clear(sink.claim, sizeof(*sink.claim), static_cast<Stream>(stream));
    return bad_index;
  }

  void wait_for_stream(void* stream) override {
    const RelaxedCapture relaxed;
    wait_for(static_cast<Stream>(stream));
  }

  void wait_for_all_streams() override {
    check_status(GPU_API(DeviceSynchronize)(), "wait for the GPU");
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

DeviceLimits Device::limits_in(void* stream) const {
  DeviceLimits own = limits;
  own.processors = runtime::processors_of(static_cast<Stream>(stream)).value_or(limits.processors);
  return own;
}

Tickets* Device::tickets_of(void* stream) const {
  const std::optional<uint64_t> id = runtime::stream_id(static_cast<Stream>(stream));
  if (!id) return nullptr;
  static std::map<const Device*, std::map<uint64_t, Tickets*>> all_handed_out;
  const std::lock_guard lock(devices_mutex);
  auto& handed_out = all_handed_out[this];
  if (const auto found = handed_out.find(*id); found != handed_out.end()) return found->second;
  if (handed_out.size() == kStreamsWithTickets) return nullptr;
  return handed_out.emplace(*id, tickets + handed_out.size()).first->second;
}

DeferredErrors& device_errors() {
  static auto* errors = new DeviceErrors;  // still needed while the process exits
  return *errors;
}

}  // namespace torch_tileops::gpu
