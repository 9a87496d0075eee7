// A kernel whose phases each need all of the one before.
//
// A barrier across the grid would need all blocks to be resident, which a green context or another
// stream's kernel can prevent for good. So each phase is a launch, unless the host would be the
// slower for that. Then blocks draw tickets for the phases' parts, in order, and only ever wait for
// parts that running blocks hold.
#pragma once

#include <tileops/tileops.h>

#include "gpu/runtime/api.h"
#include "gpu/runtime/device.h"

namespace torch_tileops::gpu {

// What a block does of a kernel's work, or of a phase.
struct Part {
  int number, count;

  TILEOPS_DEVICE static Part of_block() {
    return {static_cast<int>(tileops::block_idx_x()), static_cast<int>(tileops::grid_dim_x())};
  }
};

// Those that one launch runs. Each has as many parts as the grid has blocks.
struct Phases {
  int first, count;
  Tickets* tickets = nullptr;  // Needless for one phase, or one block.

  // The whole grid calls this. Shared memory does not last from one body(phase, part) to the next.
  template <class Body>
  TILEOPS_DEVICE void run(Body body) const {
    runtime::wait_for_kernel_before();
    if (count == 1) runtime::let_next_kernel_start();
    const int parts = Part::of_block().count;
    TILEOPS_NO_UNROLL
    for (int ticket = next(-1); ticket < count * parts; ticket = next(ticket))
      body(first + ticket / parts, Part{ticket % parts, parts});
  }

 private:
  TILEOPS_DEVICE int next(int done) const {
    const Part own = Part::of_block();
    if (count == 1) return done < 0 ? own.number : own.count;
    tileops::sync_block();
    if (tickets == nullptr) return done + 1;
    auto* drawn = reinterpret_cast<volatile int*>(tileops::dynamic_shared_memory());
    if (tileops::thread_idx_x() == 0) *drawn = exchange(done, own.count);
    tileops::sync_block();
    const int ticket = *drawn;
    tileops::sync_block();
    return ticket;
  }

  // Hands in a ticket, if it is one, and returns the next once its phase may begin.
  TILEOPS_DEVICE int exchange(int done, int parts) const {
    using namespace tileops;
    constexpr MemoryOrder kRelaxed = MemoryOrder::kRelaxed;
    const int all = count * parts;
    const int ticket = atomic_add(&tickets->drawn, 1, kRelaxed);
    if (done >= 0 && done < all - parts) atomic_add(&tickets->done, 1, MemoryOrder::kRelease);
    // Each block draws one ticket too many, so nobody comes after the last of those.
    if (ticket == all + parts - 1) tickets->drawn = tickets->done = 0;
    if (ticket < parts || ticket >= all) return ticket;
    while (atomic_load(&tickets->done, MemoryOrder::kAcquire) < ticket - ticket % parts) {
    }
    return ticket;
  }
};

template <class Body>
TILEOPS_DEVICE void for_each_item(Part part, int64_t items, Body body) {
  const int64_t threads = tileops::block_dim_x();
  const int64_t first = part.number * threads + tileops::thread_idx_x();
  for (int64_t item = first; item < items; item += part.count * threads) body(item);
}

template <class Body>
TILEOPS_DEVICE void for_each_item(int64_t items, Body body) {
  for_each_item(Part::of_block(), items, body);
}

// For a body with barriers or shuffles. The last block's threads also get items that do not exist.
template <class Body>
TILEOPS_DEVICE void for_each_item_in_whole_blocks(Part part, int64_t items, Body body) {
  const int64_t threads = tileops::block_dim_x();
  TILEOPS_NO_UNROLL
  for (int64_t first = part.number * threads; first < items; first += part.count * threads)
    body(first + tileops::thread_idx_x());
}

}  // namespace torch_tileops::gpu
