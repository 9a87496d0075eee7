// Starting kernels, and the loop that most of them share.
#pragma once

#include <tileops/tileops.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "gpu/block.cuh"
#include "gpu/device.h"
#include "gpu/runtime.h"

namespace torch_tileops::gpu {

// Those of a kernel's phases that one launch runs.
struct Phases {
  int first, last;

  // The whole grid calls this for each phase in turn.
  TILEOPS_DEVICE bool enter(int phase) const {
    if (phase > first && phase <= last) runtime::sync_grid();
    return phase >= first && phase <= last;
  }
};

// How many blocks a kernel gets if its phases share a launch (0 for never), and if they do not.
struct PhaseBlocks {
  int64_t together, apart;
};

// One call's view of its GPU.
class Launcher {
 public:
  static constexpr int kLoopThreads = 256;
  static constexpr int kResidentBlocks = 4;  // per processor, of a kernel with phases

  explicit Launcher(Context& context)
      : device_(Device::get(context.device())), stream_(static_cast<Stream>(context.stream())) {}

  const DeviceLimits& limits() const { return device_.limits; }
  ErrorSink errors(bool wanted) const { return wanted ? device_.errors : ErrorSink{}; }

  // Its kernels may start while the one before still runs. They call overlap_kernels() first, and
  // runtime::wait_for_kernel_before() before they read what that one writes.
  Launcher early() const {
    Launcher launcher = *this;
    launcher.is_early_ = true;
    return launcher;
  }

  template <class Kernel, class... Args>
  void run(Kernel kernel, int64_t blocks, int threads, int shared_bytes,
           const Args&... args) const {
    if (shared_bytes > kSharedBytesWithoutAsking) allow_all_shared_memory(kernel);
    if (is_early_ && runtime::try_enqueue_early(kernel, static_cast<unsigned>(blocks), threads,
                                                shared_bytes, stream_, args...))
      return;
    runtime::enqueue(kernel, static_cast<unsigned>(blocks), threads, shared_bytes, stream_,
                     args...);
    check_status(GPU_API(GetLastError)(), "launch a kernel");
  }

  template <class T>
  void clear(T* memory, int64_t count) const {
    check_status(GPU_API(MemsetAsync)(memory, 0, count * sizeof(T), stream_),
                 "clear its workspace");
  }

  // For a kernel whose blocks loop until all `items` are done.
  int64_t blocks_for(int64_t items, int64_t items_per_block) const {
    return std::min(tileops::div_ceil(items, items_per_block),
                    kLoopBlocksPerProcessor * limits().processors);
  }

  // For a kernel that calls for_each_item(items, ...).
  template <class Kernel, class... Args>
  void run_over(int64_t items, Kernel kernel, const Args&... args) const {
    run(kernel, blocks_for(items, kLoopThreads), kLoopThreads, 0, args...);
  }

  // For a kernel with no loop, whose first parameter is the number of its launch's first block. A
  // loop would tempt the compiler to keep all that is invariant in registers.
  template <class Kernel, class... Args>
  void run_blocks(int64_t blocks, Kernel kernel, int threads, int shared_bytes,
                  const Args&... args) const {
    const int64_t most = kMaxGridThreads / threads;
    for (int64_t first = 0; first < blocks; first += most) {
      run(kernel, std::min(blocks - first, most), threads, shared_bytes, first, args...);
    }
  }

  // For a kernel whose first parameter is its Phases. They share one launch, if they can.
  template <class Kernel, class... Args>
  void run_phases(int last, Kernel kernel, PhaseBlocks blocks, int threads, int shared_bytes,
                  const Args&... args) const {
    if (shared_bytes > kSharedBytesWithoutAsking) allow_all_shared_memory(kernel);
    if (blocks.together > 0 &&
        runtime::try_enqueue_resident(kernel, static_cast<unsigned>(blocks.together), threads,
                                      shared_bytes, stream_, Phases{0, last}, args...)) {
      return;
    }
    for (int phase = 0; phase <= last; ++phase)
      run(kernel, blocks.apart, threads, shared_bytes, Phases{phase, phase}, args...);
  }

  // For one whose blocks loop until all `items` are done. Only few are worth less than a launch.
  template <class Kernel, class... Args>
  void run_phases_over(int last, int64_t items, bool needs_short_blocks, Kernel kernel,
                       int shared_bytes, const Args&... args) const {
    const int64_t blocks = blocks_for(items, kLoopThreads);
    const auto resident = std::min<int64_t>(blocks, kResidentBlocks * limits().processors);
    const bool shares_launch =
        !needs_short_blocks && items <= kMaxOneLaunchRounds * resident * kLoopThreads;
    run_phases(last, kernel, {shares_launch ? resident : 0, blocks}, kLoopThreads, shared_bytes,
               args...);
  }

 private:
  static constexpr int64_t kMaxOneLaunchRounds = 64;
  static constexpr int kSharedBytesWithoutAsking = 48 * 1024;
  static constexpr int64_t kLoopBlocksPerProcessor = 32;  // a few waves, so that none idles long

  // The setting is the kernel's, not the launch's, so it is made once and for the most.
  template <class Kernel>
  void allow_all_shared_memory(Kernel kernel) const {
    thread_local std::vector<std::pair<Kernel, const Device*>> allowed;
    const std::pair key(kernel, &device_);
    if (std::find(allowed.begin(), allowed.end(), key) != allowed.end()) return;
    check_status(runtime::allow_shared_bytes(kernel, limits().shared_bytes),
                 "reserve shared memory");
    allowed.push_back(key);
  }

  const Device& device_;
  Stream stream_;
  bool is_early_ = false;
};

// One thread always waits, so that the kernels of a stream still end in their order.
TILEOPS_DEVICE void overlap_kernels() {
  runtime::let_next_kernel_start();
  if (tileops::block_idx_x() == 0 && tileops::thread_idx_x() == 0)
    runtime::wait_for_kernel_before();
}

// In a kernel that run_blocks() has started.
TILEOPS_DEVICE int64_t own_item(int64_t first_block) {
  return (first_block + tileops::block_idx_x()) * tileops::block_dim_x() + tileops::thread_idx_x();
}

template <class Body>
TILEOPS_DEVICE void for_each_item(int64_t items, Body body) {
  const int64_t threads = tileops::block_dim_x();
  const int64_t first = tileops::block_idx_x() * threads + tileops::thread_idx_x();
  for (int64_t item = first; item < items; item += tileops::grid_dim_x() * threads) body(item);
}

}  // namespace torch_tileops::gpu
