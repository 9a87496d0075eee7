// The float64 sums that a table's float32 cells are spilled into; see core/accuracy.h.
//
// They lie in global memory. Most are never needed, so each kSpillsPerLine of them are cleared at
// their first use. Two bits in shared memory tell whether that has begun, and whether it is done.
#pragma once

#include "core/accuracy.h"
#include "gpu/primitives/block.cuh"
#include "gpu/primitives/packs.cuh"
#include "gpu/primitives/walk.cuh"
#include "gpu/runtime/launch.cuh"
#include "gpu/scatter/table/table.h"

namespace torch_tileops::gpu {

class TableSpills {
 public:
  // `states` must be cleared.
  TILEOPS_DEVICE TableSpills(double* all_sums, const TableShape& shape, uint32_t* states)
      : sums_(all_sums + int64_t{tileops::block_idx_x()} * shape.spill_sums()), states_(states) {}

  // Moves the cell's content to sum `number`. It does nothing while another thread clears that sum.
  TILEOPS_DEVICE void spill(uint32_t number, float* cell) const {
    if (!is_ready(number)) return;
    tileops::atomic_add(sums_ + number, double{tileops::atomic_xchg(cell, 0.0F, kRelaxed, kBlock)},
                        kRelaxed);
  }

  // The whole block calls this after a barrier: visit(number, sum) for those of `count` that are in
  // use.
  template <class Visit>
  TILEOPS_DEVICE void for_each(int count, Visit visit) const {
    constexpr int kInFlight = 8;
    const int threads = tileops::block_dim_x();
    TILEOPS_NO_UNROLL
    for (int first = tileops::thread_idx_x(); first < count; first += kInFlight * threads) {
      const auto numbers = Tile<int, kInFlight>::iota() * threads + first;
      const auto is_used = tileops::map(
          [&](int number) {
            return number < count &&
                   (states_[number / kSpillsPerState] >> shift_of(number) & 1) != 0;
          },
          numbers);
      const auto sums = tileops::gather(sums_, numbers, is_used);
      TILEOPS_UNROLL
      for (int i = 0; i < kInFlight; ++i) {
        if (is_used[i]) visit(numbers[i], sums[i]);
      }
    }
  }

 private:
  static constexpr MemoryOrder kRelaxed = MemoryOrder::kRelaxed;
  static constexpr MemoryScope kBlock = MemoryScope::kBlock;

  TILEOPS_DEVICE static uint32_t shift_of(uint32_t number) {
    return number % kSpillsPerState / kSpillsPerLine * 2;
  }

  TILEOPS_DEVICE bool is_ready(uint32_t number) const {
    using namespace tileops;
    uint32_t* word = states_ + number / kSpillsPerState;
    const uint32_t is_claimed = 1U << shift_of(number), is_clear = is_claimed << 1;
    if ((atomic_load(word, MemoryOrder::kAcquire, kBlock) & is_clear) != 0) return true;
    if ((atomic_or(word, is_claimed, kRelaxed, kBlock) & is_claimed) != 0) return false;
    store_pack(sums_ + number / kSpillsPerLine * kSpillsPerLine, Tile<double, kSpillsPerLine>{});
    atomic_or(word, is_clear, MemoryOrder::kRelease, kBlock);
    return true;
  }

  double* sums_;
  uint32_t* states_;
};

// Calls launch(first block, blocks, their float64 sums) until all `blocks` of tables have run. Very
// many take turns, so that the workspace stays small.
template <class Launch>
void launch_with_spills(const TableShape& shape, int64_t blocks, Context& context, Launch launch) {
  if (!shape.spills()) return launch(0, blocks, nullptr);
  constexpr int64_t kSumsAtOnce = int64_t{1} << 23;
  const int64_t rounds =
      std::max<int64_t>(Launcher::kResidentBlocks,
                        kSumsAtOnce / shape.spill_sums() / Launcher(context).limits().processors);
  const int64_t at_once = std::min(blocks, rounds * Launcher(context).limits().processors);
  auto* sums = context.allocate<double>(at_once * shape.spill_sums());
  for (int64_t first = 0; first < blocks; first += at_once)
    launch(first, std::min(at_once, blocks - first), sums);
}

}  // namespace torch_tileops::gpu
