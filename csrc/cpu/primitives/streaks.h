// Streaks: consecutive entries of one bin, as a sorted index has them. They meet in registers, so
// that each need not wait for the store of the one before.
#pragma once

#include <cstddef>

namespace torch_tileops::cpu {

inline constexpr int kStreak = 32;  // entries that are taken at once

// Guesses from a few samples whether most entries lie in streaks.
template <class Bin>
bool has_streaks(const Bin* local_bins, std::ptrdiff_t count) {
  constexpr int kSamples = 8;
  if (count / 2 < kStreak) return false;
  int alike = 0;
  for (int sample = 0; sample < kSamples; ++sample) {
    const Bin* first = local_bins + (count - kStreak) * sample / kSamples;
    alike += (first[0] == first[1]) & (first[0] == first[kStreak / 2]) &
             (first[0] == first[kStreak - 1]);
  }
  return 2 * alike > kSamples;
}

// Whether kStreak entries all have `bin`.
template <class Bin>
bool is_streak(const Bin* local_bins, Bin bin) {
  Bin differences = 0;
#pragma GCC unroll 1
  for (int i = 0; i < kStreak; ++i) differences |= local_bins[i] ^ bin;
  return differences == 0;
}

// Adds so many stretches of kStreak rows, from values[first] on, to one bin's `cells`. Scalars
// take just one.
template <class Reducer, int kWidth, class Values>
void add_streak(typename Reducer::Wide::Cell* __restrict cells, Values values, std::ptrdiff_t first,
                std::ptrdiff_t stretches = 1) {
  using Wide = typename Reducer::Wide;
  constexpr int kPartials = 8 * kWidth;
  const auto total_from = [=](std::ptrdiff_t start) {
    auto total = Reducer::widen(values[start]);
#pragma GCC unroll 4
    for (int i = kPartials; i < kStreak * kWidth; i += kPartials)
      total = Wide::combine(total, Reducer::widen(values[start + i]));
    return total;
  };
  typename Wide::Cell partials[kPartials];
#pragma GCC unroll 1
  for (int i = 0; i < kPartials; ++i) partials[i] = total_from(first + i);
  while (kWidth > 1 && --stretches > 0) {
    first += std::ptrdiff_t{kStreak} * kWidth;
#pragma GCC unroll 1
    for (int i = 0; i < kPartials; ++i)
      partials[i] = Wide::combine(partials[i], total_from(first + i));
  }
#pragma GCC unroll 4
  for (int half = kPartials / 2; half >= kWidth; half /= 2) {
    for (int partial = 0; partial < half; ++partial)
      partials[partial] = Wide::combine(partials[partial], partials[partial + half]);
  }
  for (int i = 0; i < kWidth; ++i) cells[i] = Wide::combine(cells[i], partials[i]);
}

}  // namespace torch_tileops::cpu
