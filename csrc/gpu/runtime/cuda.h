// NVIDIA's side of gpu/runtime/api.h.
#pragma once

#include <cuda.h>
#include <cuda_runtime.h>
#include <dlfcn.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#define GPU_API(name) cuda##name

namespace torch_tileops::gpu::runtime {

inline constexpr const char* kVendor = "NVIDIA";
inline constexpr auto kProcessorCount = cudaDevAttrMultiProcessorCount;
inline constexpr auto kWaveSize = cudaDevAttrWarpSize;
inline constexpr auto kSharedBytes = cudaDevAttrMaxSharedMemoryPerBlockOptin;
inline constexpr auto kCacheBytes = cudaDevAttrL2CacheSize;
inline constexpr auto kMemoryKilohertz = cudaDevAttrMemoryClockRate;
inline constexpr auto kMemoryBits = cudaDevAttrGlobalMemoryBusWidth;
inline constexpr int kSortedBytesPerThread = 144;  // of keys, before registers spill

// The cause and the cure of an error that comes from how the library was built, or else nothing.
inline std::string advice_on(cudaError_t status) {
  const auto dotted = [](int major, int minor) {
    return std::to_string(major) + "." + std::to_string(minor);
  };
  const auto spelled = [&](int version) { return dotted(version / 1000, version % 1000 / 10); };
  int driver = 0, device = 0;
  cudaDriverGetVersion(&driver);
  if (driver == 0) return ". No NVIDIA driver is installed";
  if (status == cudaErrorInsufficientDriver || status == cudaErrorUnsupportedPtxVersion) {
    return ". It was built with CUDA " + spelled(CUDART_VERSION) + ", but the driver runs CUDA " +
           spelled(driver) + " at most. Update the driver, or rebuild it with an older nvcc";
  }
  if (status != cudaErrorNoKernelImageForDevice && status != cudaErrorInvalidDeviceFunction)
    return "";
  cudaDeviceProp gpu = {};
  cudaGetDevice(&device);
  cudaGetDeviceProperties(&gpu, device);
  const std::string architecture = dotted(gpu.major, gpu.minor);
  return ". It was built without this GPU's architecture, " + architecture +
         (gpu.major * 10 + gpu.minor < 75
              ? ", and needs 7.5 or newer"
              : ". Rebuild it from source with " + architecture + " in TORCH_CUDA_ARCH_LIST");
}

inline cudaError_t allocate_mapped(void** memory, std::size_t bytes) {
  return cudaHostAlloc(memory, bytes, cudaHostAllocMapped | cudaHostAllocPortable);
}

// A number that no other stream ever has. A handle may be reused once its stream is destroyed.
inline std::optional<std::uint64_t> stream_id(cudaStream_t stream) {
  unsigned long long id = 0;
  if (cudaStreamGetId(stream, &id) == cudaSuccess) return id;
  static_cast<void>(cudaGetLastError());
  return std::nullopt;
}

// How many processors the stream's context has. Only a driver from CUDA 12.4 on can tell, and only
// such a one has green contexts.
inline std::optional<int> processors_of([[maybe_unused]] cudaStream_t stream) {
#if CUDA_VERSION >= 12040
#define TILEOPS_FROM_DRIVER(name) reinterpret_cast<decltype(&name)>(dlsym(driver, #name))
  static void* const driver = dlopen("libcuda.so.1", RTLD_LAZY);
  static const auto get_context = TILEOPS_FROM_DRIVER(cuStreamGetCtx);
  static const auto get_id = TILEOPS_FROM_DRIVER(cuCtxGetId);
  static const auto get_resource = TILEOPS_FROM_DRIVER(cuCtxGetDevResource);
#undef TILEOPS_FROM_DRIVER
  thread_local std::optional<unsigned long long> asked_id;
  thread_local std::optional<int> processors;
  CUcontext context = nullptr;
  unsigned long long id = 0;
  if (get_resource == nullptr || get_context(stream, &context) != CUDA_SUCCESS ||
      get_id(context, &id) != CUDA_SUCCESS) {
    return std::nullopt;
  }
  if (asked_id == id) return processors;
  CUdevResource resource = {};
  const bool is_known = get_resource(context, &resource, CU_DEV_RESOURCE_TYPE_SM) == CUDA_SUCCESS;
  asked_id = id;
  return processors = is_known ? std::optional<int>(resource.sm.smCount) : std::nullopt;
#else
  return std::nullopt;
#endif
}

template <class... Params>
cudaError_t allow_shared_bytes(void (*kernel)(Params...), int bytes) {
  return cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
}

template <class... Params, class... Args>
void enqueue(void (*kernel)(Params...), unsigned blocks, unsigned threads, int shared_bytes,
             cudaStream_t stream, const Args&... args) {
  kernel<<<blocks, threads, shared_bytes, stream>>>(args...);
}

// Starts once all blocks of the kernel before have called let_next_kernel_start(). Only code for
// Hopper or later can wait for that kernel, even where it runs on a newer GPU.
template <class... Params, class... Args>
bool try_enqueue_early(void (*kernel)(Params...), unsigned blocks, unsigned threads,
                       int shared_bytes, cudaStream_t stream, const Args&... args) {
  thread_local int asked_device = -1;
  thread_local cudaFuncAttributes code = {};
  int device = 0;
  if (cudaGetDevice(&device) != cudaSuccess) return false;
  if (device != asked_device && cudaFuncGetAttributes(&code, kernel) != cudaSuccess) return false;
  asked_device = device;
  if (code.ptxVersion < 90) return false;
  cudaLaunchAttribute early = {cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t launch = {blocks, threads, static_cast<std::size_t>(shared_bytes),
                                     stream, &early,  1};
  if (cudaLaunchKernelEx(&launch, kernel, args...) == cudaSuccess) return true;
  static_cast<void>(cudaGetLastError());
  return false;
}

__device__ inline void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  cudaTriggerProgrammaticLaunchCompletion();
#endif
}

__device__ inline void wait_for_kernel_before() {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
#endif
}

__device__ inline void prefetch(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" : : "l"(address));
}

}  // namespace torch_tileops::gpu::runtime
