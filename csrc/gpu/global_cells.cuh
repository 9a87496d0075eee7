// Cells in global memory: how a kernel's first phase clears them, and its last one finishes them.
#pragma once

#include "gpu/finish.cuh"
#include "gpu/launch.cuh"
#include "gpu/packs.cuh"
#include "gpu/strategy.h"

namespace torch_tileops::gpu {

inline constexpr int kCellsInFlight = 4;

template <class Cell>
Cell* place_cells(const Scatter& call, const GlobalShape& shape, Context& context) {
  return shape.cells == Cells::kInTarget ? call.target.as<Cell>()
                                         : context.allocate<Cell>(call.layout.cells());
}

// Calls visit(cell) for the cell of each entry.
template <class Visit>
TILEOPS_DEVICE void for_each_reached_cell(const Layout& layout, Visit visit) {
  for_each_item(layout.entries(), [&](int64_t entry) {
    const Point point = layout.point_of(entry);
    const int64_t bin = layout.bin_at(point);
    if (bin != kNoBin) visit(layout.cell_of(point, bin));
  });
}

template <class Cell>
TILEOPS_DEVICE void fill_cells(Cell* cells, int64_t count, Cell with) {
  constexpr int kPack = 16 / sizeof(Cell);
  const int64_t packs = count / kPack;
  for_each_item(packs, [&](int64_t pack) {
    store_pack(cells + pack * kPack, Tile<Cell, kPack>::full(with));
  });
  for_each_item(count % kPack, [&](int64_t i) { cells[packs * kPack + i] = with; });
}

template <class Cell>
TILEOPS_DEVICE void clear_cells(const Layout& layout, const GlobalShape& shape, Cell* cells,
                                Cell identity) {
  if (shape.cells != Cells::kReached) return fill_cells(cells, layout.cells(), identity);
  for_each_reached_cell(layout, [&](int64_t cell) { cells[cell] = identity; });
}

// Returns how many cells that has finished.
template <class Reducer>
TILEOPS_DEVICE int64_t finish_packs(const Scatter& call, Reducer reducer, const GlobalShape& shape,
                                    const typename Reducer::Cell* cells) {
  using Cell = typename Reducer::Cell;
  if constexpr (std::is_same_v<typename Reducer::Value, float>) {
    const int64_t packs = shape.is_plain ? call.layout.cells() / kValuePack : 0;
    const auto result = [&, empty = Ending(call).empty<float>()](Cell total) {
      return total == Reducer::identity() ? empty : reducer.decode(total);
    };
    for_each_item(packs, [&](int64_t pack) {
      const auto totals = reinterpret_cast<const Aligned<Cell, kValuePack>*>(cells)[pack];
      store_pack(call.target, pack * kValuePack, tileops::map(result, totals.tile));
    });
    return packs * kValuePack;
  } else {
    return 0;
  }
}

template <class Reducer>
TILEOPS_DEVICE void finish_cells(const Scatter& call, Reducer reducer, const GlobalShape& shape,
                                 typename Reducer::Cell* cells) {
  const auto finish = [&](int64_t cell, typename Reducer::Cell total) {
    finish_cell(call, reducer.wide(), Reducer::widen(total), cell, shape.is_flat);
  };
  if (shape.cells == Cells::kReached) {
    // The first entry of a bin takes its total, and the identity changes nothing for the others.
    return for_each_reached_cell(call.layout, [&](int64_t cell) {
      finish(cell, tileops::atomic_xchg(cells + cell, Reducer::identity(), MemoryOrder::kRelaxed));
    });
  }
  const int64_t count = call.layout.cells();
  const int64_t done = finish_packs(call, reducer, shape, cells);
  const int64_t gap = ((count - done) / kCellsInFlight / kBanks + 1) * kBanks;
  for_each_item(gap, [&](int64_t item) {
    const auto numbers = Tile<int64_t, kCellsInFlight>::iota() * gap + (done + item);
    auto totals = tileops::gather(cells, numbers, numbers < count, Reducer::identity());
    TILEOPS_NO_UNROLL
    for (int64_t cell = done + item; cell < count; cell += gap) {
      finish(cell, totals[0]);
      // Registers cannot be indexed, and an unrolled loop would be long.
      for (int i = 1; i < kCellsInFlight; ++i) totals[i - 1] = totals[i];
    }
  });
}

}  // namespace torch_tileops::gpu
