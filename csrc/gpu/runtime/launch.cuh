// Starting kernels, and the loop that most of them share.
#pragma once

#include <tileops/tileops.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "gpu/runtime/api.h"
#include "gpu/runtime/device.h"
#include "gpu/runtime/phases.cuh"

namespace torch_tileops::gpu {

// One call's view of its GPU.
class Launcher {
 public:
  static constexpr int kLoopThreads = 256;
  static constexpr int kResidentBlocks = 4;  // per processor, of a kernel with phases

  explicit Launcher(Context& context)
      : device_(Device::get(context.device())),
        stream_(static_cast<Stream>(context.stream())),
        limits_(device_.limits_in(context.stream())),
        context_(context) {}

  const DeviceLimits& limits() const { return limits_; }
  ErrorSink errors(bool wanted) const {
    return wanted ? device_.sink(context_.mailbox()) : ErrorSink{};
  }

  // A launcher whose kernels may start while the one before still runs. They begin with
  // follow_kernel_before(), or with overlap_kernels() if they need little of what it writes.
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

  // For a kernel whose first parameter is its Phases. `is_brief` says that its work takes less time
  // than a few launches, so that one launch should run all phases.
  template <class Kernel, class... Args>
  void run_phases(int phases, bool is_brief, Kernel kernel, int64_t blocks, int threads,
                  int shared_bytes, const Args&... args) const {
    // No tickets in a graph: its launches cost the host nothing, and it may be replayed on another
    // stream.
    const bool wants_tickets = blocks > 1 && is_brief && !context_.is_capturing();
    Tickets* tickets = wants_tickets ? device_.tickets_of(stream_) : nullptr;
    if (blocks == 1 || tickets != nullptr) {
      return early().run(kernel, blocks, threads, std::max<int>(shared_bytes, sizeof(int)),
                         Phases{0, phases, tickets}, args...);
    }
    for (int phase = 0; phase < phases; ++phase) {
      early().run(kernel, blocks, threads, shared_bytes, Phases{phase, 1}, args...);
    }
  }

  // For a kernel with phases whose blocks loop until all `items` are done. If the loops stay short,
  // only as many blocks start as can be resident.
  template <class Kernel, class... Args>
  void run_phases_over(int phases, int64_t items, bool needs_short_blocks, Kernel kernel,
                       int shared_bytes, const Args&... args) const {
    constexpr int64_t kLongestLoop = 64;
    const int64_t most = blocks_for(items, kLoopThreads);
    const auto fewest = std::min<int64_t>(most, kResidentBlocks * limits().processors);
    const bool is_short = !needs_short_blocks && items <= kLongestLoop * fewest * kLoopThreads;
    run_phases(phases, /*is_brief=*/most == fewest, kernel, is_short ? fewest : most, kLoopThreads,
               shared_bytes, args...);
  }

 private:
  static constexpr int kSharedBytesWithoutAsking = 48 * 1024;
  static constexpr int64_t kLoopBlocksPerProcessor = 32;  // several rounds, to balance

  // The limit belongs to the kernel and not to a launch, so it is raised once, to the maximum.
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
  DeviceLimits limits_;
  Context& context_;
  bool is_early_ = false;
};

TILEOPS_DEVICE void follow_kernel_before() {
  runtime::wait_for_kernel_before();
  runtime::let_next_kernel_start();
}

// Lets the next kernel start. One thread waits for the kernel before, so that the kernels of a
// stream still end in their order. Any other must wait before it reads what that one writes.
TILEOPS_DEVICE void overlap_kernels() {
  runtime::let_next_kernel_start();
  if (tileops::block_idx_x() == 0 && tileops::thread_idx_x() == 0)
    runtime::wait_for_kernel_before();
}

// This thread's number in the whole call, in a kernel that run_blocks() has started.
TILEOPS_DEVICE int64_t own_item(int64_t first_block) {
  return (first_block + tileops::block_idx_x()) * tileops::block_dim_x() + tileops::thread_idx_x();
}

}  // namespace torch_tileops::gpu
