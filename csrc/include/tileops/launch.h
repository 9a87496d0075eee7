// Where a thread stands in its launch, and what its block shares.
#pragma once

#include <tileops/vendor.h>

namespace tileops {

// Tells the compiler that lowest <= value <= highest.
TILEOPS_DEVICE unsigned in_range(unsigned value, unsigned lowest, unsigned highest) {
  vendor::assume(value >= lowest);
  vendor::assume(value <= highest);
  return value;
}

#define TILEOPS_LAUNCH_AXIS(axis, number)                     \
  TILEOPS_DEVICE unsigned thread_idx_##axis() {               \
    constexpr unsigned kLimit = vendor::kMaxBlockDim[number]; \
    return in_range(threadIdx.axis, 0, kLimit - 1);           \
  }                                                           \
  TILEOPS_DEVICE unsigned block_dim_##axis() {                \
    constexpr unsigned kLimit = vendor::kMaxBlockDim[number]; \
    return in_range(blockDim.axis, 1, kLimit);                \
  }                                                           \
  TILEOPS_DEVICE unsigned block_idx_##axis() {                \
    constexpr unsigned kLimit = vendor::kMaxGridDim[number];  \
    return in_range(blockIdx.axis, 0, kLimit - 1);            \
  }                                                           \
  TILEOPS_DEVICE unsigned grid_dim_##axis() {                 \
    constexpr unsigned kLimit = vendor::kMaxGridDim[number];  \
    return in_range(gridDim.axis, 1, kLimit);                 \
  }

TILEOPS_LAUNCH_AXIS(x, 0)
TILEOPS_LAUNCH_AXIS(y, 1)
TILEOPS_LAUNCH_AXIS(z, 2)

#undef TILEOPS_LAUNCH_AXIS

struct Index3 {
  unsigned x, y, z;
};

TILEOPS_DEVICE Index3 thread_idx() { return {thread_idx_x(), thread_idx_y(), thread_idx_z()}; }
TILEOPS_DEVICE Index3 block_dim() { return {block_dim_x(), block_dim_y(), block_dim_z()}; }
TILEOPS_DEVICE Index3 block_idx() { return {block_idx_x(), block_idx_y(), block_idx_z()}; }
TILEOPS_DEVICE Index3 grid_dim() { return {grid_dim_x(), grid_dim_y(), grid_dim_z()}; }

TILEOPS_DEVICE void sync_block() { __syncthreads(); }

// The shared memory that the launch asked for, aligned to 16 bytes.
using vendor::dynamic_shared_memory;

}  // namespace tileops
