// Streaks: consecutive entries of one bin, as a sorted index has them. They meet in registers, so
// that each need not wait for the store of the one before.
#pragma once

#include <cstddef>

namespace torch_tileops::cpu {

inline constexpr int kStreak = 32;  // entries that are taken at once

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
void add_streak(typename Reducer::Wide::Cell* __restrict cells, Values values,
                std::ptrdiff_t first) {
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

}  // namespace torch_tileops::cpu
