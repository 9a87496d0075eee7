// AMD's side of gpu/runtime/api.h.
#pragma once

#include <hip/hip_runtime.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#define GPU_API(name) hip##name

namespace torch_tileops::gpu::runtime {

inline constexpr const char* kVendor = "AMD";
inline constexpr auto kProcessorCount = hipDeviceAttributeMultiprocessorCount;
inline constexpr auto kWaveSize = hipDeviceAttributeWarpSize;
inline constexpr auto kSharedBytes = hipDeviceAttributeMaxSharedMemoryPerBlock;
inline constexpr auto kCacheBytes = hipDeviceAttributeL2CacheSize;
inline constexpr auto kMemoryKilohertz = hipDeviceAttributeMemoryClockRate;
inline constexpr auto kMemoryBits = hipDeviceAttributeMemoryBusWidth;
inline constexpr int kSortedBytesPerThread = 96;

inline std::string advice_on(hipError_t status) {
  if (status != hipErrorNoBinaryForGpu && status != hipErrorInvalidDeviceFunction) return "";
  return ". It was built without this GPU's architecture. Rebuild it with the gfx name that "
         "rocminfo shows in PYTORCH_ROCM_ARCH";
}

// Coherent, or the host would see a kernel's writes only after it has waited for it.
inline hipError_t allocate_mapped(void** memory, std::size_t bytes) {
  return hipHostMalloc(memory, bytes,
                       hipHostMallocMapped | hipHostMallocPortable | hipHostMallocCoherent);
}

// ROCm 6 does not number its streams.
inline std::optional<std::uint64_t> stream_id(hipStream_t /*stream*/) { return std::nullopt; }

inline std::optional<int> processors_of(hipStream_t /*stream*/) { return std::nullopt; }

// A kernel may use all shared memory without asking.
template <class Kernel>
hipError_t allow_shared_bytes(Kernel /*kernel*/, int /*bytes*/) {
  return hipSuccess;
}

template <class... Params, class... Args>
void enqueue(void (*kernel)(Params...), unsigned blocks, unsigned threads, int shared_bytes,
             hipStream_t stream, const Args&... args) {
  kernel<<<blocks, threads, shared_bytes, stream>>>(args...);
}

// The kernels of a stream never overlap.
inline constexpr auto try_enqueue_early = [](const auto&...) { return false; };
__device__ inline void let_next_kernel_start() {}
__device__ inline void wait_for_kernel_before() {}

__device__ inline void prefetch(const void* /*address*/) {}

}  // namespace torch_tileops::gpu::runtime
