// Finds the bins of values as it reads them, and counts them in shared memory or writes them out.
#include <limits>

#include "core/reducers.h"
#include "gpu/binning/binning.h"
#include "gpu/primitives/block.cuh"
#include "gpu/primitives/packs.cuh"
#include "gpu/primitives/report.cuh"
#include "gpu/runtime/launch.cuh"

namespace torch_tileops::gpu {
namespace {

constexpr int kValuesInFlight = 8;
constexpr int kBinningThreads = 512, kBinningBlocks = 2;  // per processor
constexpr int kBinnedPacks = 4;
constexpr int64_t kPackedBatch = int64_t{kBinningThreads} * kBinnedPacks * kValuePack;
constexpr int kCountsBytes = 32 * 1024;
static_assert(kMaxCountedBins * sizeof(uint32_t) <= kCountsBytes);

__global__ void prepare_bins_kernel(const TILEOPS_GRID_CONSTANT Binning call, Binner* binners,
                                    ErrorSink errors) {
  follow_kernel_before();
  const int parts = call.layout.part_count;
  TILEOPS_NO_UNROLL
  for (int part = 0; part < parts; ++part) {
    const BinAxis& axis = call.axes[part];
    for_each_item(axis.gaps(), [&](int64_t gap) {
      if (gap == 0) binners[part] = Binner(axis);
      BadIndex fault;
      if (!axis.check(gap, parts > 1 ? part : -1, fault)) report(errors, [&] { return fault; });
    });
  }
  if (call.counts != nullptr)
    for_each_item(call.layout.bins.value(), [&](int64_t bin) { call.counts[bin] = 0; });
}

template <class Value, class Step, int kCount>
TILEOPS_DEVICE Tile<Value, kCount> read_values(const Layout& layout, int part,
                                               const Tile<Step, kCount>& steps) {
  const auto offsets = walk_offsets(layout, kIndex + part, steps);
  return layout.parts[part].values.template typed_for<Value>([&](auto typed) {
    return tileops::map([&](Step at) { return typed.template load<Value>(at); }, offsets);
  });
}

template <class Step, class Value, int kCount>
TILEOPS_DEVICE Tile<Step, kCount> bins_of(const Binner& binner, const Tile<Value, kCount>& values) {
  if (!binner.can_guess()) return tileops::cast<Step>(binner.search(values));
  const auto guesses =
      tileops::map([&](Value value) { return binner.guess(static_cast<float>(value)); }, values);
  auto bins = tileops::map([](Binner::Guess guess) { return guess.bin; }, guesses);
  bool are_certain = true;
  TILEOPS_UNROLL
  for (const Binner::Guess& guess : guesses.elements) are_certain &= guess.is_certain;
  if (!are_certain) {
    const auto settled = [&](Value value, Binner::Guess guess) {
      return guess.is_certain ? guess.bin : binner.settle(value, guess.nearest_edge);
    };
    bins = tileops::map(settled, values, guesses);
  }
  return tileops::cast<Step>(bins);
}

// Calls count(bin) for the first steps, which are whole batches of packs.
template <class Count>
TILEOPS_DEVICE void count_packs(const Binning& call, const Binner binner, int64_t steps,
                                Count count) {
  using namespace tileops;
  const Buffer& values = call.layout.parts[0].values;
  const int width = width_of(values.type);
  const auto bins = static_cast<uint32_t>(call.axes[0].bins);
  TILEOPS_NO_UNROLL
  for (int64_t first = block_idx_x() * kPackedBatch + thread_idx_x() * kValuePack; first < steps;
       first += grid_dim_x() * kPackedBatch) {
    const auto pack_at = [&](int i) {
      return values.as<const char>() + (first + i * kBinningThreads * kValuePack) * width;
    };
    auto packs =
        load_packs<float, kValuePack>(values.type, pack_at, Mask<kBinnedPacks>::full(true));
    TILEOPS_UNROLL
    for (const auto& pack : packs.elements) {
      for (const uint32_t bin : bins_of<uint32_t>(binner, pack).elements) {
        if (bin < bins) count(bin);
      }
    }
  }
}

// A bin has 2^copy_shift counters, so that the lanes of a wave use different banks.
template <class Value, class Step, int kCount>
__global__ void TILEOPS_LAUNCH_BOUNDS(kBinningThreads, kBinningBlocks)
    bin_values_kernel(const TILEOPS_GRID_CONSTANT Binning call, const Binner* binners,
                      int copy_shift, int64_t packed_steps) {
  using namespace tileops;
  const Layout& layout = call.layout;
  auto* counters = reinterpret_cast<uint32_t*>(dynamic_shared_memory());
  const int counted = call.counts != nullptr ? static_cast<int>(layout.bins.value()) : 0;
  for_each_in_block(counted << copy_shift, [&](int i) { counters[i] = 0; });
  sync_block();
  follow_kernel_before();

  uint32_t* own = counters + (thread_idx_x() & ((1 << copy_shift) - 1));
  const auto count = [&](uint32_t bin) {
    atomic_add(own + (bin << copy_shift), 1U, MemoryOrder::kRelaxed, MemoryScope::kBlock);
  };
  if constexpr (std::is_same_v<Value, float>) count_packs(call, *binners, packed_steps, count);

  constexpr int64_t kBatch = int64_t{kBinningThreads} * kCount;
  TILEOPS_NO_UNROLL
  for (int64_t first = call.steps.begin + packed_steps + block_idx_x() * kBatch + thread_idx_x();
       first < call.steps.end; first += grid_dim_x() * kBatch) {
    const Steps<Step, kCount> steps(first, kBinningThreads, call.steps.end);
    // The first step always exists, and AMD's compiler would keep a mask of one in memory.
    const auto exists = [&](int i) { return i == 0 || steps.exists[i]; };
    auto bins = Tile<Step, kCount>::full(0);
    TILEOPS_NO_UNROLL
    for (int part = 0; part < layout.part_count; ++part) {
      const auto fold = [size = static_cast<Step>(call.axes[part].bins)](Step sum, Step bin) {
        return bin < size && sum != kLost<Step> ? sum * size + bin : Step{kLost<Step>};
      };
      const auto values = read_values<Value>(layout, part, steps.at);
      bins = map(fold, bins, bins_of<Step>(binners[part], values));
    }
    if (counted > 0) {
      TILEOPS_UNROLL
      for (int i = 0; i < kCount; ++i) {
        if (exists(i) && bins[i] != kLost<Step>) count(static_cast<uint32_t>(bins[i]));
      }
    } else {
      call.bins.typed_for<int64_t>([&](auto typed) {
        TILEOPS_UNROLL
        for (int i = 0; i < kCount; ++i) {
          if (exists(i))
            typed.store(steps.at[i] - call.steps.begin, std::make_signed_t<Step>(bins[i]));
        }
      });
    }
  }

  sync_block();
  for_each_in_block(counted, [&](int bin) {
    int64_t total = 0;
    for (int copy = 0; copy < 1 << copy_shift; ++copy)
      total += counters[(bin << copy_shift) + ((copy + bin) & ((1 << copy_shift) - 1))];
    if (total > 0) atomic_add(call.counts + bin, total, MemoryOrder::kRelaxed);
  });
}

enum RangePhase : std::uint8_t { kClearRange, kWidenRange, kWriteRange };

// `keys` are those of the lowest and the highest value.
template <class Step, int kCount>
__global__ void __launch_bounds__(Launcher::kLoopThreads)
    find_range_kernel(Phases phases, const TILEOPS_GRID_CONSTANT Layout layout, int64_t gap,
                      Extreme<double> lowest, Extreme<double> highest, uint64_t* keys,
                      double* range) {
  using namespace tileops;
  phases.run([&](int phase, Portion portion) {
    const bool is_first = portion.number == 0 && thread_idx_x() == 0;
    double low = HUGE_VAL, high = -HUGE_VAL;
    if (phase == kClearRange && is_first) {
      keys[0] = lowest.encode(low);
      keys[1] = highest.encode(high);
    }
    if (phase == kWriteRange && is_first)
      write_range(lowest.decode(keys[0]), highest.decode(keys[1]), range);
    if (phase != kWidenRange) return;
    for_each_item(portion, gap, [&](int64_t first) {
      const Steps<Step, kCount> steps(first, gap, layout.length());
      for (const double value : read_values<double>(layout, 0, steps.at).elements) {
        low = std::isfinite(value) && value < low ? value : low;
        high = std::isfinite(value) && value > high ? value : high;
      }
    });
    const auto send = [](uint64_t* cell, uint64_t key) {
      key = wave_reduce(key, [](uint64_t a, uint64_t b) { return maximum(a, b); });
      if (lane_id() == 0) atomic_max(cell, key, MemoryOrder::kRelaxed);
    };
    send(keys, lowest.encode(low));
    send(keys + 1, highest.encode(high));
  });
}

int64_t steps_in_packs(const Binning& call) {
  const Layout& layout = call.layout;
  const Buffer& values = layout.parts[0].values;
  const bool has_packs = call.counts != nullptr && layout.part_count == 1 &&
                         layout.step_axis().stride[kIndex] == 1 &&
                         accumulates_in_float32(values.type) &&
                         reinterpret_cast<std::uintptr_t>(values.data) %
                                 (std::size_t{kValuePack} * width_of(values.type)) ==
                             0;
  return has_packs ? layout.length() / kPackedBatch * kPackedBatch : 0;
}

bool floats_hold_all_values(const Layout& layout) {
  return std::all_of(layout.parts, layout.parts + layout.part_count, [](const IndexPart& part) {
    return width_of(part.values.type) <= 2 || part.values.type == DType::kFloat32;
  });
}

}  // namespace

void bin_values(const Binning& call, Context& context) {
  const Launcher launcher = Launcher(context).early();
  const Layout& layout = call.layout;
  auto* binners = context.allocate<Binner>(layout.part_count);
  int64_t items = call.counts != nullptr ? layout.bins.value() : 1;
  for (int part = 0; part < layout.part_count; ++part)
    items = std::max(items, call.axes[part].gaps());
  launcher.run_over(items, prepare_bins_kernel, call, binners, launcher.errors(true));
  if (call.steps.size() == 0) return;

  const auto bytes =
      static_cast<int>(call.counts != nullptr ? layout.bins.value() * sizeof(uint32_t) : 0);
  int copy_shift = 0;
  while (bytes << (copy_shift + 1) <= kCountsBytes && 1 << copy_shift < kBanks) ++copy_shift;
  with_steps<kValuesInFlight>(layout, [&](auto step, auto count) {
    using Step = decltype(step);
    auto kernel = bin_values_kernel<double, Step, count>;
    if constexpr (count > 1) {
      if (floats_hold_all_values(layout)) kernel = bin_values_kernel<float, Step, count>;
    }
    // No counter may overflow.
    const int64_t blocks = std::max<int64_t>(kBinningBlocks * launcher.limits().processors,
                                             (call.steps.size() >> 31) + 1);
    launcher.run(kernel,
                 std::min(blocks, tileops::div_ceil<int64_t>(call.steps.size(),
                                                             int64_t{kBinningThreads} * count)),
                 kBinningThreads, bytes << copy_shift, call, binners, copy_shift,
                 count > 1 ? steps_in_packs(call) : 0);
  });
}

void find_range(const Layout& layout, double* range, Context& context) {
  with_steps<kValuesInFlight>(layout, [&](auto step, auto count) {
    const auto gap = tileops::div_ceil<int64_t>(layout.length(), count);
    Launcher(context).run_phases_over(kWriteRange + 1, gap, /*needs_short_blocks=*/false,
                                      find_range_kernel<decltype(step), count>, 0, layout, gap,
                                      Extreme<double>(/*lowest_wins=*/true),
                                      Extreme<double>(/*lowest_wins=*/false),
                                      context.allocate<uint64_t>(2), range);
  });
}

}  // namespace torch_tileops::gpu
