// Cells in global memory: how a kernel's first phase clears them, and its last one finishes them.
#pragma once

#include "gpu/primitives/packs.cuh"
#include "gpu/runtime/launch.cuh"
#include "gpu/scatter/finish/column_end.cuh"
#include "gpu/scatter/global/global.h"

namespace torch_tileops::gpu {

enum CellPhase : std::uint8_t { kClear, kAdd, kFinish };

inline constexpr int kCellsInFlight = 4;

template <class Cell>
TILEOPS_DEVICE void fill_cells(Portion portion, Cell* cells, int64_t count, Cell with) {
  constexpr int kPack = 16 / sizeof(Cell);
  const int64_t packs = count / kPack;
  for_each_item(portion, packs, [&](int64_t pack) {
    store_pack(cells + pack * kPack, Tile<Cell, kPack>::full(with));
  });
  for_each_item(portion, count % kPack, [&](int64_t i) { cells[packs * kPack + i] = with; });
}

// Finishes whole packs of cells if the shape allows, and returns how many cells that was.
template <class Reducer>
TILEOPS_DEVICE int64_t finish_packs(Portion portion, const Scatter& call, Reducer reducer,
                                    const GlobalShape& shape, const typename Reducer::Cell* cells) {
  using Cell = typename Reducer::Cell;
  if constexpr (std::is_floating_point_v<typename Reducer::Value> && !kLocates<Reducer>) {
    const int64_t packs = shape.finishes_packs ? call.layout.cells() / kValuePack : 0;
    const auto result = [&](Cell total) {
      return total == Reducer::identity() ? 0 : static_cast<float>(reducer.decode(total));
    };
    for_each_item(portion, packs, [&](int64_t pack) {
      const auto totals = reinterpret_cast<const Aligned<Cell, kValuePack>*>(cells)[pack];
      store_pack(call.target, pack * kValuePack, tileops::map(result, totals.tile));
    });
    return packs * kValuePack;
  } else {
    return 0;
  }
}

template <class Reducer>
TILEOPS_DEVICE void finish_cells(Portion portion, const Scatter& call, Reducer reducer,
                                 const GlobalShape& shape, typename Reducer::Cell* cells) {
  const int64_t count = call.layout.cells();
  const int64_t done = finish_packs(portion, call, reducer, shape, cells);
  const int64_t gap = ((count - done) / kCellsInFlight / kBanks + 1) * kBanks;
  for_each_item(portion, gap, [&](int64_t item) {
    const auto numbers = Tile<int64_t, kCellsInFlight>::iota() * gap + (done + item);
    auto totals = tileops::gather(cells, numbers, numbers < count, Reducer::identity());
    TILEOPS_NO_UNROLL
    for (int64_t cell = done + item; cell < count; cell += gap, rotate(totals))
      finish_cell(call, reducer.wide(), Reducer::widen(totals[0]), cell, shape.is_flat);
  });
}

}  // namespace torch_tileops::gpu
