// A kernel in phases, each of which must wait for all of the one before.
//
// A barrier across the grid would need all blocks to be resident, which a green context or another
// stream's kernel can prevent for good. So each phase is a launch, unless launches would take
// longer than the work. Then one launch runs them all: its blocks draw numbered tickets for the
// portions of the phases, in order, and so only ever wait for portions that running blocks hold.
#pragma once

#include <tileops/tileops.h>

#include "gpu/runtime/api.h"
#include "gpu/runtime/device.h"

namespace torch_tileops::gpu {

// What a block does of a kernel's work, or of a phase.
struct Portion {
  int number, count;

  TILEOPS_DEVICE static Portion of_block() {
    return {static_cast<int>(tileops::block_idx_x()), static_cast<int>(tileops::grid_dim_x())};
  }
};

// The phases that one launch runs. Each has as many portions as the grid has blocks.
struct Phases {
  int first, count;
  Tickets* tickets = nullptr;  // Needless for one phase, or one block.

  // The whole grid calls this. Shared memory does not last from one body(phase, portion) to the
  // next.
  template <class Body>
  TILEOPS_DEVICE void run(Body body) const {
    runtime::wait_for_kernel_before();
    if (count == 1) runtime::let_next_kernel_start();
    const int portions = Portion::of_block().count;
    TILEOPS_NO_UNROLL
    for (int ticket = next(-1); ticket < count * portions; ticket = next(ticket))
      body(first + ticket / portions, Portion{ticket % portions, portions});
  }

 private:
  TILEOPS_DEVICE int next(int done) const {
    const Portion own = Portion::of_block();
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

  // Reports the ticket `done` as finished, unless it is -1, and returns the next once its phase may
  // begin.
  TILEOPS_DEVICE int exchange(int done, int portions) const {
    using namespace tileops;
    constexpr MemoryOrder kRelaxed = MemoryOrder::kRelaxed;
    const int all = count * portions;
    const int ticket = atomic_add(&tickets->drawn, 1, kRelaxed);
    if (done >= 0 && done < all - portions) atomic_add(&tickets->done, 1, MemoryOrder::kRelease);
    // Each block draws one ticket beyond the last portion. Whoever draws the last of those resets
    // the counters.
    if (ticket == all + portions - 1) tickets->drawn = tickets->done = 0;
    if (ticket < portions || ticket >= all) return ticket;
    while (atomic_load(&tickets->done, MemoryOrder::kAcquire) < ticket - ticket % portions) {
    }
    return ticket;
  }
};

template <class Body>
TILEOPS_DEVICE void for_each_item(Portion portion, int64_t items, Body body) {
  const int64_t threads = tileops::block_dim_x();
  const int64_t first = portion.number * threads + tileops::thread_idx_x();
  for (int64_t item = first; item < items; item += portion.count * threads) body(item);
}

template <class Body>
TILEOPS_DEVICE void for_each_item(int64_t items, Body body) {
  for_each_item(Portion::of_block(), items, body);
}

// For a body with barriers or shuffles, which all threads must reach. It also gets items beyond the
// end.
template <class Body>
TILEOPS_DEVICE void for_each_item_in_whole_blocks(Portion portion, int64_t items, Body body) {
  const int64_t threads = tileops::block_dim_x();
  TILEOPS_NO_UNROLL
  for (int64_t first = portion.number * threads; first < items; first += portion.count * threads)
    body(first + tileops::thread_idx_x());
}

}  // namespace torch_tileops::gpu
