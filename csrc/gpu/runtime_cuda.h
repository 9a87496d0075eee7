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

// Starts all blocks at once, so that they may call sync_grid(). A GPU that is shared with other
// processes may have no room for that.
template <class... Params, class... Args>
bool try_enqueue_resident(void (*kernel)(Params...), unsigned blocks, unsigned threads,
                          int shared_bytes, cudaStream_t stream, const Args&... args) {
  cudaLaunchAttribute together = {cudaLaunchAttributeCooperative};
  together.val.cooperative = 1;
  const cudaLaunchConfig_t launch = {blocks, threads,   static_cast<std::size_t>(shared_bytes),
                                     stream, &together, 1};
  if (cudaLaunchKernelEx(&launch, kernel, args...) == cudaSuccess) return true;
  static_cast<void>(cudaGetLastError());
  return false;
}

__device__ inline void sync_grid() { cooperative_groups::this_grid().sync(); }

}  // namespace torch_tileops::gpu::runtime
