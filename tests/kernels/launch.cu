// Records the launch indices at both ends of a launch. The executor's launches have one axis.
#include "run.h"

#if !defined(TILEOPS_VENDOR_HEADER)

namespace {

using namespace tileops;  // NOLINT(google-build-using-namespace)

__device__ bool is_last(Index3 index, Index3 size) {
  return index.x + 1 == size.x && index.y + 1 == size.y && index.z + 1 == size.z;
}

// `seen` is [first or last thread, thread or block size or block or grid size].
__global__ void ends_kernel(Index3* seen) {
  const Index3 own[] = {thread_idx(), block_dim(), block_idx(), grid_dim()};
  const bool is_end[] = {is_last(own[0], {1, 1, 1}) && is_last(own[2], {1, 1, 1}),
                         is_last(own[0], own[1]) && is_last(own[2], own[3])};
  for (int i = 0; i < 8; ++i) {
    if (is_end[i / 4]) seen[i] = own[i % 4];
  }
}

}  // namespace

TEST_ENTRY run_ends(unsigned threads_x, unsigned threads_y, unsigned threads_z, unsigned blocks_x,
                    unsigned blocks_y, unsigned blocks_z, Index3* seen) {
  ends_kernel<<<dim3(blocks_x, blocks_y, blocks_z), dim3(threads_x, threads_y, threads_z)>>>(seen);
  return GPU_API(DeviceSynchronize)();
}

#endif
