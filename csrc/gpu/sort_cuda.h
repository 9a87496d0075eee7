// CUB's side of gpu/sort.cu.
#pragma once

#include <cub/device/device_radix_sort.cuh>

namespace torch_tileops::gpu::runtime {

template <class Number>
using Halves = cub::DoubleBuffer<Number>;

template <class Number>
Number* current_of(Halves<Number>& halves) {
  return halves.Current();
}

// The way to tune CUB changes between its releases.
#if CUB_VERSION / 100 == 3000
#define TILEOPS_SORTS_NINE_BITS_A_PASS

struct NineBitPasses : cub::ChainedPolicy<300, NineBitPasses, NineBitPasses> {
  using MaxPolicy = NineBitPasses;
  using Key = unsigned;
  static constexpr bool ONESWEEP = true;
  static constexpr int ONESWEEP_RADIX_BITS = 9;
  using HistogramPolicy = cub::AgentRadixSortHistogramPolicy<128, 16, 1, Key, 9>;
  using ExclusiveSumPolicy = cub::AgentRadixSortExclusiveSumPolicy<256, 9>;
  using OnesweepPolicy =
      cub::AgentRadixSortOnesweepPolicy<512, 18, Key, 1, cub::RADIX_RANK_MATCH_EARLY_COUNTS_ANY,
                                        cub::BLOCK_SCAN_RAKING_MEMOIZE,
                                        cub::RADIX_SORT_STORE_DIRECT, 9>;
  using SingleTilePolicy =
      cub::detail::radix::policy_hub<Key, Key, Key>::Policy900::SingleTilePolicy;
};
#endif

template <class Number>
cudaError_t sort_pairs(void* workspace, std::size_t& bytes, Halves<Number>& keys,
                       Halves<Number>& values, Number count, int bits, cudaStream_t stream) {
#ifdef TILEOPS_SORTS_NINE_BITS_A_PASS
  // Those are slower than CUB's own of eight bits, and pay only where they are fewer.
  if constexpr (sizeof(Number) == 4) {
    if ((bits + 8) / 9 < (bits + 7) / 8) {
      return cub::DispatchRadixSort<cub::SortOrder::Ascending, Number, Number, Number,
                                    cub::detail::identity_decomposer_t,
                                    NineBitPasses>::Dispatch(workspace, bytes, keys, values, count,
                                                             0, bits, /*is_overwrite_okay=*/true,
                                                             stream);
    }
  }
#endif
  return cub::DeviceRadixSort::SortPairs(workspace, bytes, keys, values, count, 0, bits, stream);
}

}  // namespace torch_tileops::gpu::runtime
