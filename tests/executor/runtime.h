// The host half of the vendor layer: one device, whose memory is the host's and whose work is done
// by the time a launch returns.
#pragma once

#include <cstdlib>
#include <cstring>
#include <optional>

#include "fibers.h"

#define GPU_API(name) executor::api::name

namespace executor::api {

enum Error_t : std::uint8_t { Success };
enum StreamCaptureMode : std::uint8_t { StreamCaptureModeRelaxed };
enum StreamCaptureStatus : std::uint8_t { StreamCaptureStatusNone };
using Stream_t = void*;
inline constexpr int StreamNonBlocking = 1;

inline constexpr auto succeed = [](auto...) { return Success; };
inline constexpr auto GetLastError = succeed, DeviceSynchronize = succeed,
                      StreamCreateWithFlags = succeed, StreamSynchronize = succeed,
                      StreamDestroy = succeed, StreamIsCapturing = succeed,
                      ThreadExchangeStreamCaptureMode = succeed;

inline const char* GetErrorString(Error_t /*error*/) { return "no error"; }
inline Error_t GetDeviceCount(int* count) { return succeed(*count = 1); }
inline Error_t Malloc(void** memory, std::size_t bytes) {
  return succeed(*memory = std::malloc(bytes));
}
inline Error_t MemsetAsync(void* memory, int byte, std::size_t bytes, Stream_t /*stream*/) {
  return succeed(std::memset(memory, byte, bytes));
}
inline Error_t DeviceGetAttribute(int* value, int Machine::*limit, int /*device*/) {
  return succeed(*value = machine.*limit);
}

}  // namespace executor::api

namespace torch_tileops::gpu::runtime {

inline constexpr const char* kVendor = "emulated";
inline constexpr auto kProcessorCount = &executor::Machine::processors;
inline constexpr auto kWaveSize = &executor::Machine::wave_size;
inline constexpr auto kSharedBytes = &executor::Machine::shared_bytes;
inline constexpr auto kCacheBytes = &executor::Machine::cache_bytes;
inline constexpr auto kMemoryKilohertz = &executor::Machine::memory_kilohertz;
inline constexpr auto kMemoryBits = &executor::Machine::memory_bits;
inline constexpr int kSortedBytesPerThread = 144;
inline constexpr auto allocate_mapped = executor::api::Malloc;
inline constexpr auto allow_shared_bytes = executor::api::succeed;
inline std::optional<int> processors_of(void* /*stream*/) { return std::nullopt; }
inline const char* advice_on(executor::api::Error_t /*status*/) { return ""; }

// As on NVIDIA at wave 32, and on AMD at 64.
inline std::optional<std::uint64_t> stream_id(void* /*stream*/) {
  return executor::machine.wave_size == 32 ? std::optional<std::uint64_t>(0) : std::nullopt;
}

template <class... Params, class... Args>
void enqueue(void (*kernel)(Params...), unsigned blocks, unsigned threads, int shared_bytes,
             void* /*stream*/, const Args&... args) {
  executor::run_grid(blocks, threads, shared_bytes, [&] { kernel(args...); });
}

inline constexpr auto try_enqueue_early = [](const auto&...) { return false; };
inline void let_next_kernel_start() {}
inline void wait_for_kernel_before() {}
inline void prefetch(const void* /*address*/) {}

}  // namespace torch_tileops::gpu::runtime
