// The inner loops of a scatter: a decoded run goes into a thread's own table of wide cells.
#pragma once

#include <algorithm>
#include <cstddef>
#include <type_traits>

#include "cpu/primitives/simd.h"
#include "cpu/primitives/streaks.h"
#include "cpu/scatter/table/table.h"

namespace torch_tileops::cpu {

// Stands in for the values of a count.
struct Ones {
  int operator[](std::ptrdiff_t /*entry*/) const { return 1; }
};

// Memory that the next run will read. Decoding takes it in bursts, with nothing to do while it
// waits, so the loop over this run asks for it.
struct Lookahead {
  const char* start[2];
  std::ptrdiff_t entry_bytes[2];
  bool fetches_cells;  // Whether the table is too large for the cache, too.
};

// `table` is [row, copy, width], and `values` is dense.
template <class Reducer, int kTableCopies, int kWidth, class Row, class Values>
void update_narrow(typename Reducer::Wide::Cell* __restrict table, const Row* __restrict rows,
                   Values values, std::ptrdiff_t count, Lookahead next) {
  const auto update = [&](std::size_t row, int copy, std::ptrdiff_t entry) {
    auto* cells = table + (row * kTableCopies + copy % kTableCopies) * kWidth;
    typename Reducer::Wide::Cell combined[kWidth];
    for (int i = 0; i < kWidth; ++i) {
      combined[i] = Reducer::Wide::combine(cells[i], Reducer::widen(values[entry * kWidth + i]));
    }
    // Few values set a record, and a branch that is never taken costs less than a store.
    if constexpr (kWidth == 1 && !Reducer::kCellIsValue) {
      if (__builtin_expect(Reducer::widen(values[entry]) <= cells[0], true)) return;
    }
    for (int i = 0; i < kWidth; ++i) cells[i] = combined[i];
  };
  const bool fetches_cells = kTableCopies == 1 && next.fetches_cells;
  const auto fetch_cells = [&](std::ptrdiff_t entry) {
    __builtin_prefetch(table + std::size_t{rows[entry]} * kWidth);
  };
  // kCopies entries.
  const auto update_some = [&](std::ptrdiff_t entry, auto fetches) {
    __builtin_prefetch(next.start[0] + entry * next.entry_bytes[0]);
    __builtin_prefetch(next.start[1] + entry * next.entry_bytes[1]);
    // All rows first, and in scalar registers: then no load waits to learn where a store goes.
    std::size_t ahead[kCopies];
#pragma GCC unroll 8
    for (int copy = 0; copy < kCopies; ++copy) {
      std::size_t row = rows[entry + copy];
      asm volatile("" : "+r"(row));
      ahead[copy] = row;
    }
#pragma GCC unroll 8
    for (int copy = 0; copy < kCopies; ++copy) {
      if constexpr (fetches) fetch_cells(entry + copy + kCellsAhead);
      update(ahead[copy], copy, entry + copy);
    }
  };

  std::ptrdiff_t entry = 0;
  if (has_streaks(rows, count)) {
    for (; entry + kStreak <= count; entry += kStreak) {
      if (is_streak(rows + entry)) {
        auto* cells = table + std::size_t{rows[entry]} * kTableCopies * kWidth;
        add_streak<Reducer, kWidth>(cells, values, entry * kWidth);
      } else {
        for (int i = 0; i < kStreak; ++i) update(rows[entry + i], i, entry + i);
      }
    }
  } else if (fetches_cells) {
    for (int i = 0; i < std::min<std::ptrdiff_t>(kCellsAhead, count); ++i) fetch_cells(i);
    for (; entry + kCellsAhead + kCopies <= count; entry += kCopies)
      update_some(entry, std::true_type{});
  }
  for (; entry + kCopies <= count; entry += kCopies) update_some(entry, std::false_type{});
  for (; entry < count; ++entry) update(rows[entry], 0, entry);
}

// `table` is [row, table_width]. Entries of row `spare` are passed over.
template <class Reducer>
void update_wide(typename Reducer::Wide::Cell* table, std::ptrdiff_t table_width,
                 const std::uint32_t* rows, std::uint32_t spare,
                 const typename Reducer::Cell* values, std::ptrdiff_t stride, int width,
                 int count) {
  vectorized([=] {
    for (std::ptrdiff_t entry = 0; entry < count; ++entry) {
      if (rows[entry] == spare) continue;
      auto* __restrict cells = table + rows[entry] * table_width;
      const auto* __restrict row = values + entry * stride;
      for (int i = 0; i < width; ++i) {
        cells[i] = Reducer::Wide::combine(cells[i], Reducer::widen(row[i]));
      }
    }
  });
}

}  // namespace torch_tileops::cpu
