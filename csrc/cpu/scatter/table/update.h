// The inner loops of a scatter: a decoded run goes into a thread's own table of wide cells.
#pragma once

#include <algorithm>
#include <cstddef>
#include <type_traits>

#include "cpu/primitives/simd.h"

namespace torch_tileops::cpu {

// Consecutive entries go to different copies of a small table. Otherwise entries of one bin would
// each wait for the store of the one before.
inline constexpr int kCopies = 8;
inline constexpr int kCellsAhead = 64;
// Entries that all have one bin meet in registers, this many at a time.
inline constexpr int kStreak = 32;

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

// A guess from a few samples, which holds for a sorted index.
template <class Row>
bool has_streaks(const Row* rows, std::ptrdiff_t count) {
  constexpr int kSamples = 8;
  if (count / 2 < kStreak) return false;
  int alike = 0;
  for (int sample = 0; sample < kSamples; ++sample) {
    const Row* first = rows + (count - kStreak) * sample / kSamples;
    alike += (first[0] == first[1]) & (first[0] == first[kStreak / 2]) &
             (first[0] == first[kStreak - 1]);
  }
  return 2 * alike > kSamples;
}

template <class Row>
bool is_streak(const Row* rows) {
  Row differences = 0;
#pragma GCC unroll 1
  for (int i = 0; i < kStreak; ++i) differences |= rows[i] ^ rows[0];
  return differences == 0;
}

template <class Reducer, int kWidth, class Values>
void add_streak(typename Reducer::Wide::Cell* cells, Values values, std::ptrdiff_t first) {
  using Wide = typename Reducer::Wide;
  constexpr int kLanes = 8 * kWidth;
  typename Wide::Cell lanes[kLanes];
#pragma GCC unroll 1
  for (int lane = 0; lane < kLanes; ++lane) {
    lanes[lane] = Reducer::widen(values[first + lane]);
#pragma GCC unroll 4
    for (int i = kLanes; i < kStreak * kWidth; i += kLanes)
      lanes[lane] = Wide::combine(lanes[lane], Reducer::widen(values[first + lane + i]));
  }
#pragma GCC unroll 4
  for (int half = kLanes / 2; half >= kWidth; half /= 2) {
    for (int lane = 0; lane < half; ++lane)
      lanes[lane] = Wide::combine(lanes[lane], lanes[lane + half]);
  }
  for (int i = 0; i < kWidth; ++i) cells[i] = Wide::combine(cells[i], lanes[i]);
}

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
