// What the threads of a block do together.
#pragma once

#include <tileops/tileops.h>

#include <cstdint>

namespace torch_tileops::gpu {

inline constexpr int kMaxWavesPerBlock = 32;

template <class Body>
TILEOPS_DEVICE void for_each_in_block(int count, Body body) {
  for (int i = tileops::thread_idx_x(); i < count; i += tileops::block_dim_x()) body(i);
}

// A barrier that tells how many threads voted for it.
TILEOPS_DEVICE int count_in_block(bool vote) { return __syncthreads_count(vote); }

// Bits that differ from seed to seed as random ones would. The high ones are best.
TILEOPS_DEVICE std::uint32_t scrambled(std::uint32_t seed) {
  seed *= 0x9e3779b9U;
  return (seed ^ seed >> 15) * 0x85ebca6bU;
}

// Random bits, the same for all lanes that ask together. Unlike a generator, it has no state to
// keep in a register.
TILEOPS_DEVICE std::uint32_t random_of_wave() { return scrambled(tileops::vendor::clock_ticks()); }

// all[number % kCount]. Registers cannot be indexed, so a tree of selects finds it.
template <int kCount, class T>
TILEOPS_DEVICE T pick(std::uint32_t number, const T* all) {
  if constexpr (kCount == 1) {
    return *all;
  } else {
    const T low = pick<kCount / 2>(number, all), high = pick<kCount / 2>(number, all + kCount / 2);
    return (number & kCount / 2) != 0 ? high : low;
  }
}

template <class T>
struct Scanned {
  T before;  // The values of the threads before this one, combined in order.
  T total;
};

// `scratch` is shared memory for a value per wave, free again after the block's next barrier.
template <class T, class Combine>
TILEOPS_DEVICE Scanned<T> block_scan(T value, Combine combine, T identity, T* scratch) {
  using namespace tileops;
  const int wave = thread_idx_x() / wave_size();
  const int waves = block_dim_x() / wave_size();
  const T before = wave_exclusive_scan(value, combine, identity);
  if (lane_id() == wave_size() - 1) scratch[wave] = combine(before, value);
  sync_block();
  const T through = wave_inclusive_scan(lane_id() < waves ? scratch[lane_id()] : identity, combine);
  const T earlier_waves = wave_shuffle(through, wave - 1);
  return {wave == 0 ? before : combine(earlier_waves, before), wave_shuffle(through, waves - 1)};
}

// A block_scan() of sums, in the start of the block's dynamic shared memory, which it leaves free.
template <class Number>
TILEOPS_DEVICE Scanned<Number> scan_counts(Number count) {
  auto* scratch = reinterpret_cast<Number*>(tileops::dynamic_shared_memory());
  const auto scanned = block_scan(
      count, [](Number a, Number b) { return a + b; }, Number{0}, scratch);
  tileops::sync_block();
  return scanned;
}

// Replaces each count by the sum of those before it, and returns the sum of all.
template <class Number>
TILEOPS_DEVICE Number scan_counts_in_place(Number* counts, int length) {
  Number total = 0;
  TILEOPS_NO_UNROLL
  for (int begin = 0; begin < length; begin += tileops::block_dim_x()) {
    const int number = begin + tileops::thread_idx_x();
    const Scanned<Number> scanned = scan_counts<Number>(number < length ? counts[number] : 0);
    if (number < length) counts[number] = total + scanned.before;
    total += scanned.total;
  }
  return total;
}

}  // namespace torch_tileops::gpu
