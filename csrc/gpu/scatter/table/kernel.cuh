// The kernel for few bins: each block reduces its share of the entries in shared memory, and writes
// its table out as one partial result.
#pragma once

#include "gpu/primitives/report.cuh"
#include "gpu/runtime/launch.cuh"
#include "gpu/scatter/finish/column_end.cuh"
#include "gpu/scatter/table/readers.cuh"

namespace torch_tileops::gpu {

// The part of a scatter that falls to one block, and within it to one thread.
struct Share {
  int64_t outer, split, begin, end;
  uint32_t first_bin;
  int64_t column;  // This thread's. The last band may reach beyond the inner axes.
  int walker;      // Its number among the `walkers`, the threads that share that column.
  int walkers;

  // Blocks that read the same memory get neighbouring numbers, so that they share it in the L2
  // cache. Knowing that there is only one column saves the hot loop a few registers.
  TILEOPS_DEVICE Share(const Layout& layout, const TableShape& shape, int64_t block,
                       bool has_one_column) {
    const auto window = shape.windows.divide(block);
    const auto band = shape.bands.divide(window.quotient);
    const auto plane = shape.splits.divide(band.quotient);
    outer = plane.quotient;
    split = plane.remainder;
    begin = split * shape.split_length;
    end = tileops::minimum(begin + shape.split_length, layout.length());
    first_bin = static_cast<uint32_t>(window.remainder) * shape.window_bins;
    const int shift = has_one_column ? 0 : shape.band_shift;
    const int64_t first_column = has_one_column ? 0 : band.remainder << shift;
    column = first_column + (tileops::thread_idx_x() & ((1 << shift) - 1));
    walker = tileops::thread_idx_x() >> shift;
    walkers = shape.threads >> shift;
  }

  TILEOPS_DEVICE bool has_column(const Layout& layout) const {
    return column < layout.inner.size.value();
  }
  TILEOPS_DEVICE Point at(int64_t step) const { return {outer, step, column}; }
  // At random, so that no period in the data hides a part of it.
  TILEOPS_DEVICE Point sampled() const {
    const auto length = static_cast<uint32_t>(end - begin);
    return at(begin + tileops::mul_hi(scrambled(~static_cast<uint32_t>(own_item(0))), length));
  }
};

// The steps of a share that can be read in whole, aligned packs.
struct PackedSteps {
  int64_t begin, end;
};

template <int kPack>
TILEOPS_DEVICE PackedSteps packed_steps(const Layout& layout, const TableShape& shape,
                                        const Share& share) {
  if (!shape.has_short_stride) return {share.end, share.end};
  const Buffer& index = layout.parts[0].values;
  const uint64_t phase = reinterpret_cast<std::uintptr_t>(index.data) / width_of(index.type) +
                         layout.offset(kIndex, share.at(share.begin));
  const auto begin = tileops::minimum<int64_t>(share.begin + (0 - phase) % kPack, share.end);
  return {begin, share.end - (share.end - begin) % kPack};
}

template <class Reader, class Reducer, class Sink>
TILEOPS_DEVICE void add_share(const Scatter& call, const TableShape& shape, Reducer reducer,
                              const Share& share, Sink& table) {
  constexpr int kPack = Reader::kPack;
  constexpr int kDepth = Reader::kFullDepth;
  const PackedSteps packed = packed_steps<kPack>(call.layout, shape, share);
  const auto packed_count = static_cast<int>(packed.end - packed.begin);

  TILEOPS_NO_UNROLL
  for (int64_t loose = share.begin + share.walker; loose < share.end - packed_count;
       loose += share.walkers) {
    const Point point = share.at(loose < packed.begin ? loose : loose + packed_count);
    uint32_t bin[] = {static_cast<uint32_t>(call.layout.bin_at(point))};
    typename Reducer::Cell cell[] = {cell_at(call, reducer, point)};
    table.add(bin, cell);
  }

  const Reader reader(call, reducer, share.at(packed.begin));
  const int gap = share.walkers * kPack;
  int step = share.walker * kPack;
  TILEOPS_NO_UNROLL
  for (; step + (kDepth - 1) * gap < packed_count; step += kDepth * gap) {
    // Neighbouring threads share a cache line, so each asks the L2 cache for one pack of the next
    // batch.
    if constexpr (Reader::kPrefetches) {
      const int ahead = step + (kDepth + tileops::thread_idx_x() % kDepth) * gap;
      if (ahead < packed_count) reader.prefetch(ahead);
    }
    reader.template read<kDepth>(step, gap, table);
  }
  TILEOPS_NO_UNROLL
  for (; step < packed_count; step += gap) reader.template read<1>(step, gap, table);
}

// `partials` is [split, outer, bin, inner].
template <class Reducer, class Reader>
__global__ void __launch_bounds__(kMaxBlockThreads, 1)
    table_kernel(int64_t first_block, const TILEOPS_GRID_CONSTANT Scatter call,
                 const TILEOPS_GRID_CONSTANT TableShape shape, Reducer reducer,
                 typename Reducer::Cell* partials, double* spill_sums, ErrorSink errors) {
  const Layout& layout = call.layout;
  const Share share(layout, shape, first_block + tileops::block_idx_x(), Reader::kPack > 1);
  const int64_t bins = layout.bins.value();

  follow_kernel_before();
  Table<Reducer> table(shape, reducer, share.first_bin, spill_sums);
  table.prepare([&] {
    return share.has_column(layout) ? static_cast<uint32_t>(layout.bin_at(share.sampled()))
                                    : kNoTableBin;
  });
  if (share.has_column(layout)) add_share<Reader>(call, shape, reducer, share, table);
  if (table.close(static_cast<uint32_t>(bins)) && share.has_column(layout)) {
    report_among(errors, layout, share.at(share.begin + share.walker), share.end, share.walkers);
  }

  const ColumnEnd end(call, share.at(0));
  const int64_t origin = share.split * layout.cells() + layout.cell_of(share.at(0), 0);
  table.fold([&](int64_t bin, auto cell) {
    if (bin >= bins || !share.has_column(layout)) return;
    if (shape.finishes()) return end.finish(reducer.wide(), Reducer::widen(cell), bin);
    partials[origin + bin * layout.inner.size.value()] = cell;
  });
}

}  // namespace torch_tileops::gpu
