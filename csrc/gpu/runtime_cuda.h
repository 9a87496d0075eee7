// NVIDIA's side of gpu/runtime.h.
#pragma once

#include <cooperative_groups.h>
#include <cuda_runtime.h>

#include <cstddef>

#define GPU_API(name) cuda##name

namespace torch_tileops::gpu::runtime {

inline constexpr const char* kVendor = "NVIDIA";
inline constexpr auto kProcessorCount = cudaDevAttrMultiProcessorCount;
inline constexpr auto kWaveSize = cudaDevAttrWarpSize;
inline constexpr auto kSharedBytes = cudaDevAttrMaxSharedMemoryPerBlockOptin;
inline constexpr int kSortedBytesPerThread = 144;  // of keys, before registers spill

inline cudaError_t allocate_mapped(void** memory, std::size_t bytes) {
  return cudaHostAlloc(memory, bytes, cudaHostAllocMapped | cudaHostAllocPortable);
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

template <class... Params, class... Args>
bool try_enqueue_with(cudaLaunchAttribute attribute, void (*kernel)(Params...), unsigned blocks,
                      unsigned threads, int shared_bytes, cudaStream_t stream,
                      const Args&... args) {
  const cudaLaunchConfig_t launch = {blocks, threads,    static_cast<std::size_t>(shared_bytes),
                                     stream, &attribute, 1};
  if (cudaLaunchKernelEx(&launch, kernel, args...) == cudaSuccess) return true;
  static_cast<void>(cudaGetLastError());
  return false;
}

// Starts all blocks at once, so that they may call sync_grid(). A GPU that is shared with other
// processes may have no room for that.
template <class... Args>
bool try_enqueue_resident(const Args&... args) {
  cudaLaunchAttribute together = {cudaLaunchAttributeCooperative};
  together.val.cooperative = 1;
  return try_enqueue_with(together, args...);
}

__device__ inline void sync_grid() { cooperative_groups::this_grid().sync(); }

// Starts once all blocks of the kernel before have called let_next_kernel_start(). Only code for
// Hopper or later can wait for that kernel, even where it runs on a newer GPU.
template <class Kernel, class... Args>
bool try_enqueue_early(Kernel kernel, const Args&... args) {
  thread_local int asked_device = -1;
  thread_local cudaFuncAttributes code = {};
  int device = 0;
  if (cudaGetDevice(&device) != cudaSuccess) return false;
  if (device != asked_device && cudaFuncGetAttributes(&code, kernel) != cudaSuccess) return false;
  asked_device = device;
  cudaLaunchAttribute early = {cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  return code.ptxVersion >= 90 && try_enqueue_with(early, kernel, args...);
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

}  // namespace torch_tileops::gpu::runtime
