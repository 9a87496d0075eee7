// What the test kernels share. They are built for the executor and for the real GPU, and Python
// calls their entry points through ctypes.
#pragma once

#include <tileops/tileops.h>

#include <cstdint>

#include "gpu/runtime/api.h"

// It returns 0 on success.
#define TEST_ENTRY extern "C" __attribute__((visibility("default"))) int

template <class Kernel, class... Args>
int run(Kernel kernel, int blocks, int threads, Args... args) {
  torch_tileops::gpu::runtime::enqueue(kernel, blocks, threads, 0, nullptr, args...);
  const int launch_status = GPU_API(GetLastError)();
  return launch_status != 0 ? launch_status : int{GPU_API(DeviceSynchronize)()};
}

// Calls visit(T{}) for the type at `number` in the list. tests/support/kernel_types.py has the same
// order.
template <class... Types, class Visit>
int with_listed(int number, Visit visit) {
  int status = -1;
  ((status = number-- == 0 ? visit(Types{}) : status), ...);
  return status;
}

template <class... MoreTypes, class Visit>
int with_integer_or(int number, Visit visit) {
  return with_listed<std::int8_t, std::uint8_t, std::int16_t, std::uint16_t, std::int32_t,
                     std::uint32_t, std::int64_t, std::uint64_t, MoreTypes...>(number, visit);
}

TILEOPS_DEVICE int global_thread() {
  return static_cast<int>(tileops::block_idx().x * tileops::block_dim().x +
                          tileops::thread_idx().x);
}
