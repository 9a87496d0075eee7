// Each float32 cell has a float64 beside it, into which it is spilled; see core/accuracy.h.
#include "core/accuracy.h"
#include "gpu/primitives/batch_slots.cuh"
#include "gpu/primitives/packs.cuh"
#include "gpu/primitives/report.cuh"
#include "gpu/runtime/launch.cuh"
#include "gpu/scatter/global/cells.cuh"
#include "gpu/scatter/vector/vector.h"

namespace torch_tileops::gpu {
namespace {

constexpr int kPacksEach = 2;

using Values = Tile<float, kValuePack>;
using Rows = Tile<Values, kPacksEach>;
using Destinations = Tile<uint32_t, kPacksEach>;
// `Total` is double where a sum must not overflow.
template <class Total>
using PackCombiner = BatchCombiner<Sum<Total>, uint32_t, kValuePack, 10>;
static_assert(PackCombiner<float>::Slots::kSlots >= 2 * kPacksEach * Launcher::kLoopThreads);

// A destination is a pack of cells, numbered [outer, bin, pack]. Items are numbered [outer, first
// step, pack].
struct Sums {
  float* cells;
  double* spills;
  int64_t destinations;
  Divisor packs, gap;
};

template <bool kIsPacked>
TILEOPS_DEVICE Rows read_rows(const Scatter& call, Point column, const Destinations& steps) {
  const Layout& layout = call.layout;
  const int width = width_of(call.values.type);
  const char* origin =
      settled(call.values.as<const char>() + layout.column_offset(kValues, column) * width);
  const auto offsets = walk_offsets(layout, kValues, steps);
  const auto row_at = [&](int i) { return origin + uint64_t{offsets[i]} * width; };
  if constexpr (kIsPacked) {
    return load_packs<float, kValuePack>(call.values.type, row_at, Mask<kPacksEach>::full(true));
  } else {
    const int64_t stride = layout.axes[layout.inner.begin].stride[kValues] * width;
    const int64_t left = layout.inner.size.value() - column.inner;
    const auto elements = load_packs<float, 1>(
        call.values.type, [&](int i) { return row_at(i / kValuePack) + i % kValuePack * stride; },
        Mask<kPacksEach * kValuePack>::generate([&](int i) { return i % kValuePack < left; }));
    Rows rows;
    TILEOPS_UNROLL
    for (int i = 0; i < elements.kSize; ++i) rows[i / kValuePack][i % kValuePack] = elements[i][0];
    return rows;
  }
}

// The float32 atomic takes subnormal numbers for zero, and its sum may overflow. So values near
// either end of the range go to the float64 at once.
template <class Value>
TILEOPS_DEVICE void add_pack(const Sums& sums, uint32_t destination,
                             const Tile<Value, kValuePack>& exact) {
  using namespace tileops;
  if (destination == kLost<uint32_t>) return;
  const int64_t first = int64_t{destination} * kValuePack;
  const Values values = cast<float>(exact);
  const auto is_extreme = [](float x) {
    return std::abs(x) > 0x1p100F || (x != 0 && detail::is_tiny(x));
  };
  if (any(map(is_extreme, values))) {
    TILEOPS_UNROLL
    for (int i = 0; i < kValuePack; ++i)
      atomic_add(sums.spills + first + i, double{exact[i]}, MemoryOrder::kRelaxed);
  } else if (!vendor::try_add_four(sums.cells + first, values.elements)) {
    TILEOPS_UNROLL
    for (int i = 0; i < kValuePack; ++i) {
      if (values[i] != 0) atomic_add(sums.cells + first + i, values[i], MemoryOrder::kRelaxed);
    }
  }
}

// A sum that a lane has taken out of its cell. The lane adds it to the float64 only on its next
// turn, so that it need not wait for the exchange.
struct Spill {
  int64_t cell = 0;
  float sum = 0;

  TILEOPS_DEVICE void put_down(const Sums& sums) const {
    if (sum != 0) tileops::atomic_add(sums.spills + cell, double{sum}, MemoryOrder::kRelaxed);
  }

  // Draws a few neighbouring lanes at random, and takes out the cells of their packs, one cell per
  // lane.
  TILEOPS_DEVICE void draw(const Sums& sums, const Destinations& destinations, uint32_t random) {
    using namespace tileops;
    const int drawn = wave_size() * kPacksEach / kEntriesPerSpill;
    const int lane = static_cast<int>(random / kPacksEach) * drawn + lane_id() / kValuePack;
    const uint32_t destination =
        wave_shuffle(pick<kPacksEach>(random, destinations.elements), lane);
    if (lane_id() >= drawn * kValuePack || destination == kLost<uint32_t>) return;
    cell = int64_t{destination} * kValuePack + lane_id() % kValuePack;
    sum = atomic_xchg(sums.cells + cell, 0.0F, MemoryOrder::kRelaxed);
  }
};

// Waves spill before, between or after their additions, at random. Waves that queue for one cell
// run in step, and would otherwise let thousands of additions in before the first spill.
template <class Rows>
TILEOPS_DEVICE void add_and_spill(const Sums& sums, const Destinations& destinations,
                                  const Rows& rows, int64_t item, Spill& spill) {
  const uint32_t random = scrambled(static_cast<uint32_t>(item / tileops::wave_size()));
  const auto turn = static_cast<int>(tileops::mul_hi<uint32_t>(random, kPacksEach + 1));
  spill.put_down(sums);
  spill.sum = 0;
  TILEOPS_UNROLL
  for (int i = 0; i <= kPacksEach; ++i) {
    if (i == turn) spill.draw(sums, destinations, random >> 16);
    if (i < kPacksEach) add_pack(sums, destinations[i % kPacksEach], rows[i % kPacksEach]);
  }
}

template <bool kIsPacked, class Total>
TILEOPS_DEVICE void add_rows(Portion portion, const Scatter& call, const VectorShape& shape,
                             const Sums& sums, ErrorSink errors) {
  const Layout& layout = call.layout;
  const int64_t items = layout.outer.size.value() * sums.gap.value() * sums.packs.value();
  PackCombiner<Total> combiner({});
  if (shape.combines) forget_recent();
  Spill spill;
  for_each_item_in_whole_blocks(portion, items, [&](int64_t item) {
    const auto row = sums.packs.divide(tileops::minimum(item, items - 1));
    const auto split = sums.gap.divide(row.quotient);
    const Point column = {split.quotient, 0, row.remainder * kValuePack};
    const Steps<uint32_t, kPacksEach> steps(split.remainder, sums.gap.value(), layout.length());
    const Rows rows = read_rows<kIsPacked>(call, column, steps.at);
    Destinations bins;
    const auto has_bin = read_bins(layout, column, steps.at, bins);
    report_any(errors, layout, column, steps.at, !has_bin);
    const auto packs = static_cast<uint32_t>(sums.packs.value());
    const auto first =
        static_cast<uint32_t>(column.outer * layout.bins.value() * packs + row.remainder);
    Destinations destinations = Destinations::generate([&](int i) {
      return has_bin[i] && steps.exists[i] && item < items ? first + bins[i] * packs
                                                           : uint32_t{kLost<uint32_t>};
    });
    if (!shape.combines || !is_crowded(destinations, item, packs))
      return add_and_spill(sums, destinations, rows, item, spill);
    auto totals = tileops::map([](const Values& pack) { return tileops::cast<Total>(pack); }, rows);
    combiner.combine(destinations, totals);
    add_and_spill(sums, destinations, totals, item, spill);
  });
  spill.put_down(sums);
}

TILEOPS_DEVICE void finish_sums(Portion portion, const Scatter& call, const VectorShape& shape,
                                const Sums& sums) {
  const int64_t inner = call.layout.inner.size.value();
  for_each_item(portion, sums.destinations, [&](int64_t destination) {
    const auto cells = reinterpret_cast<const Aligned<float, kValuePack>*>(sums.cells)[destination];
    const auto spills =
        reinterpret_cast<const Aligned<double, kValuePack>*>(sums.spills)[destination];
    auto totals = spills.tile + tileops::cast<double>(cells.tile);
    if (shape.finishes_packs)
      return store_pack(call.target, destination * kValuePack, tileops::cast<float>(totals));
    const auto [row, pack] = sums.packs.divide(destination);
    const int64_t end = tileops::minimum((pack + 1) * kValuePack, inner);
    TILEOPS_NO_UNROLL
    for (int64_t column = pack * kValuePack; column < end; ++column, rotate(totals))
      finish_cell(call, Sum<double>{}, totals[0], row * inner + column, shape.is_flat);
  });
}

template <bool kIsPacked, class Total>
__global__ void TILEOPS_LAUNCH_BOUNDS(Launcher::kLoopThreads, Launcher::kResidentBlocks)
    vector_kernel(Phases phases, const TILEOPS_GRID_CONSTANT Scatter call, VectorShape shape,
                  Sums sums, ErrorSink errors) {
  phases.run([&](int phase, Portion portion) {
    if (phase == kClear) {
      fill_cells(portion, sums.cells, sums.destinations * kValuePack, 0.0F);
      fill_cells(portion, sums.spills, sums.destinations * kValuePack, 0.0);
    }
    if (phase == kAdd) add_rows<kIsPacked, Total>(portion, call, shape, sums, errors);
    if (phase == kFinish) finish_sums(portion, call, shape, sums);
  });
}

template <class Total>
void launch_vector(const Scatter& call, const VectorShape& shape, Context& context) {
  const Layout& layout = call.layout;
  const Divisor packs(tileops::div_ceil<int64_t>(layout.inner.size.value(), kValuePack));
  const Divisor gap(tileops::div_ceil<int64_t>(layout.length(), kPacksEach));
  const int64_t destinations = layout.outer.size.value() * layout.bins.value() * packs.value();
  const int64_t count = destinations * kValuePack;
  const Sums sums = {shape.is_direct ? call.target.as<float>() : context.allocate<float>(count),
                     context.allocate<double>(count), destinations, packs, gap};
  const Launcher launcher(context);
  launcher.run_phases_over(
      kFinish + 1, std::max(layout.outer.size.value() * gap.value() * packs.value(), destinations),
      /*needs_short_blocks=*/false,
      moves_in_packs(layout, kValues, call.values) ? vector_kernel<true, Total>
                                                   : vector_kernel<false, Total>,
      shape.combines ? PackCombiner<Total>::kBytes : 0, call, shape, sums,
      launcher.errors(call.report_bad_index));
}

}  // namespace

void reduce_by_vector_atomics(const Scatter& call, const VectorShape& shape, Context& context) {
  needs_64_bits(call) ? launch_vector<double>(call, shape, context)
                      : launch_vector<float>(call, shape, context);
}

}  // namespace torch_tileops::gpu
