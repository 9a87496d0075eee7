// The inner loops of a scatter: a decoded run goes into a thread's own table of wide cells.
#pragma once

#include <algorithm>
#include <cstddef>
#include <type_traits>

#include "cpu/primitives/simd.h"
#include "cpu/primitives/streaks.h"
#include "cpu/scatter/table/run_reader.h"

namespace torch_tileops::cpu {

// Stands in for the values of a count.
struct Ones {
  int operator[](std::ptrdiff_t /*entry*/) const { return 1; }
};

// Extremes of one width share these loops, since their cells are keys alike.
template <class Reducer>
using ReducerOfCells =
    std::conditional_t<Reducer::kCellIsValue, Reducer, Extreme<typename Reducer::Cell>>;

template <class Reducer, int kWidth, class Values>
__attribute__((always_inline)) inline void add_entry(typename Reducer::Wide::Cell* __restrict cells,
                                                     Values values, std::ptrdiff_t entry) {
  typename Reducer::Wide::Cell combined[kWidth];
  for (int i = 0; i < kWidth; ++i) {
    combined[i] = Reducer::Wide::combine(cells[i], Reducer::widen(values[entry * kWidth + i]));
  }
  // Few values are a new extreme, and a branch that is rarely taken costs less than a store.
  if constexpr (kWidth == 1 && !Reducer::kCellIsValue) {
    if (__builtin_expect(Reducer::widen(values[entry]) <= cells[0], true)) return;
  }
  for (int i = 0; i < kWidth; ++i) cells[i] = combined[i];
}

// `table` is [local bin, copy, width], and `values` is dense.
template <class Reducer, int kTableCopies, int kWidth, class Bin, class Values>
void update_one_by_one(typename Reducer::Wide::Cell* __restrict table,
                       const Bin* __restrict local_bins, Values values, std::ptrdiff_t count,
                       Lookahead next, bool fetches_cells) {
  const auto update = [&](std::size_t bin, int copy, std::ptrdiff_t entry) {
    add_entry<Reducer, kWidth>(table + (bin * kTableCopies + copy % kTableCopies) * kWidth, values,
                               entry);
  };
  const auto fetch_cells = [&](std::ptrdiff_t entry) {
    __builtin_prefetch(table + std::size_t{local_bins[entry]} * kWidth);
  };
  const std::ptrdiff_t fetched = kTableCopies == 1 && fetches_cells ? count : 0;
  for (int i = 0; i < std::min<std::ptrdiff_t>(kCellsAhead, fetched); ++i) fetch_cells(i);

  std::ptrdiff_t entry = 0;
  for (; entry + kCopies <= count; entry += kCopies) {
    next.fetch(entry);
    if (__builtin_expect(entry + kCellsAhead + kCopies <= fetched, false)) {
#pragma GCC unroll 8
      for (int copy = 0; copy < kCopies; ++copy) fetch_cells(entry + copy + kCellsAhead);
    }
    // All bins are loaded first, into scalar registers, so that no load of a cell has to wait to
    // learn where an earlier store goes.
    std::size_t ahead[kCopies];
#pragma GCC unroll 8
    for (int copy = 0; copy < kCopies; ++copy) {
      std::size_t bin = local_bins[entry + copy];
      asm volatile("" : "+r"(bin));
      ahead[copy] = bin;
    }
#pragma GCC unroll 8
    for (int copy = 0; copy < kCopies; ++copy) update(ahead[copy], copy, entry + copy);
  }
#pragma GCC unroll 1
  for (; entry < count; ++entry) update(local_bins[entry], 0, entry);
}

template <class Reducer, int kTableCopies, int kWidth, class Bin, class Values>
TILEOPS_SHARED void update_narrow(typename Reducer::Wide::Cell* table, const Bin* local_bins,
                                  Values values, std::ptrdiff_t count, const ReadRun& run) {
  const auto update = [=, &run] {
    update_one_by_one<Reducer, kTableCopies, kWidth>(table, local_bins, values, count, run.next,
                                                     run.fetches_cells);
  };
  if constexpr (kWidth == 1 && std::is_integral_v<typename Reducer::Cell>) {
    update();  // AVX2 has nothing for it.
  } else {
    vectorized(update);
  }
}

template <class Reducer, int kWidth, class Bin, class Values>
void update_stretches(typename Reducer::Wide::Cell* __restrict table, int copy_shift,
                      const Bin* __restrict local_bins, Values values, std::ptrdiff_t count) {
  const auto cells_of = [=](std::ptrdiff_t entry, int copy) {
    return table + ((std::size_t{local_bins[entry]} << copy_shift) + copy) * kWidth;
  };
  const int last_copy = (1 << copy_shift) - 1;
  for (std::ptrdiff_t first = 0; first < count; first += kStreak) {
    const auto continues = [=](std::ptrdiff_t entry, Bin bin) {
      return entry + kStreak <= count && is_streak(local_bins + entry, bin);
    };
    while (first < count && continues(first, local_bins[first])) {
      // Folding a row's partial results is slow, so that is done once for a whole streak.
      std::ptrdiff_t stretches = 1;
      while (kWidth > 1 && continues(first + stretches * kStreak, local_bins[first])) ++stretches;
      add_streak<Reducer, kWidth>(cells_of(first, 0), values, first * kWidth, stretches);
      first += stretches * kStreak;
    }
    const std::ptrdiff_t end = std::min(first + kStreak, count);
#pragma GCC unroll 1
    for (std::ptrdiff_t entry = first; entry < end; ++entry)
      add_entry<Reducer, kWidth>(cells_of(entry, entry & last_copy), values, entry);
  }
}

// Like update_narrow(), for a run that has_streaks().
template <class Reducer, int kWidth, class Bin, class Values>
TILEOPS_SHARED void update_by_streaks(typename Reducer::Wide::Cell* table, std::size_t copies,
                                      const Bin* local_bins, Values values, std::ptrdiff_t count) {
  vectorized([=] {
    update_stretches<Reducer, kWidth>(table, __builtin_ctzll(copies), local_bins, values, count);
  });
}

// `table` is [local bin, table_width]. Entries whose bin is `spare` are skipped.
template <class Reducer>
TILEOPS_SHARED void update_wide(typename Reducer::Wide::Cell* table, std::ptrdiff_t table_width,
                                const std::uint32_t* local_bins, std::uint32_t spare,
                                const typename Reducer::Cell* values, std::ptrdiff_t stride,
                                int width, int count) {
  vectorized_along(width, [=] {
    for (std::ptrdiff_t entry = 0; entry < count; ++entry) {
      if (local_bins[entry] == spare) continue;
      auto* __restrict cells = table + local_bins[entry] * table_width;
      const auto* __restrict row = values + entry * stride;
      for (int i = 0; i < width; ++i) {
        cells[i] = Reducer::Wide::combine(cells[i], Reducer::widen(row[i]));
      }
    }
  });
}

}  // namespace torch_tileops::cpu
