// The device half of the vendor layer, for kernels that run as fibers on the CPU.
#pragma once

#include <tileops/bits.h>
#include <tileops/memory_model.h>

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "fibers.h"

#define __global__
#define __launch_bounds__(...)
#define TILEOPS_LAUNCH_BOUNDS(...)
#define TILEOPS_GRID_CONSTANT

#define threadIdx executor::position.thread
#define blockIdx executor::position.block
#define blockDim executor::position.threads
#define gridDim executor::position.blocks
#define __syncthreads executor::sync_block
#define __syncthreads_count executor::count_in_block

namespace executor {

inline int count_in_block(bool vote) {
  static int votes = 0;
  votes += vote;
  sync_block();
  const int count = votes;
  sync_block();
  if (threadIdx.x == 0) votes = 0;
  sync_block();
  return count;
}

}  // namespace executor

namespace tileops::vendor {

inline constexpr unsigned kMaxBlockDim[3] = {1024, 1024, 64};
inline constexpr unsigned kMaxGridDim[3] = {2147483647, 65535, 65535};

inline void assume(bool fact) { executor::require(fact, "an assumption is false"); }
inline unsigned char* dynamic_shared_memory() { return executor::position.shared_memory; }
template <class T>
T* settled(T* pointer) {
  return pointer;
}
inline void store_once(void* address, const std::uint32_t (&words)[4]) {
  __builtin_memcpy(__builtin_assume_aligned(address, sizeof(words)), words, sizeof(words));
}
inline std::uint32_t clock_ticks() {
  static std::uint32_t ticks = 0;
  return ++ticks;
}
inline int wave_size() { return executor::machine.wave_size; }
inline bool adds_any_type_in_shared_memory() { return wave_size() == 64; }
inline int lane_id() { return static_cast<int>(threadIdx.x) % wave_size(); }

inline std::uint64_t ballot(bool vote) {
  const executor::Exchange& wave = executor::exchange_in_whole_wave(vote);
  std::uint64_t votes = 0;
  for (int lane = 0; lane < wave_size(); ++lane) votes |= std::uint64_t{wave.words[lane]} << lane;
  return votes;
}

template <int kBits>
std::uint64_t match(std::uint32_t key) {
  key &= (1U << kBits) - 1;
  const executor::Exchange& wave = executor::exchange_in_whole_wave(key);
  std::uint64_t lanes = 0;
  for (int lane = 0; lane < wave_size(); ++lane)
    lanes |= std::uint64_t{wave.words[lane] == key} << lane;
  return lanes;
}

inline std::uint32_t shuffle(std::uint32_t word, int lane) {
  return executor::exchange_in_whole_wave(word).words[lane & (wave_size() - 1)];
}

inline void sync_wave() { executor::exchange_in_whole_wave(0); }

template <int kWords>
void read_first_lane(std::uint32_t (&words)[kWords]) {
  for (std::uint32_t& word : words) {
    const executor::Exchange& wave = executor::exchange(word);
    word = wave.words[__builtin_ctzll(wave.active)];
  }
}

// A lane runs by itself.
struct ActiveLanes {
  std::uint64_t mask = std::uint64_t{1} << lane_id();

  void rejoin() const {}
  bool any(bool vote) const { return vote; }
  std::uint64_t match(std::uint32_t /*key*/) const { return mask; }
  std::uint32_t shuffle(std::uint32_t word, int /*lane*/) const { return word; }
};

// A fiber runs until it waits, so plain accesses are atomic.
template <class T>
T load(const T* word, MemoryOrder /*order*/, MemoryScope /*scope*/) {
  T value;
  __builtin_memcpy(&value, __builtin_assume_aligned(word, sizeof(T)), sizeof(T));
  return value;
}

template <class T>
void store(T* word, T value, MemoryOrder /*order*/, MemoryScope /*scope*/) {
  __builtin_memcpy(__builtin_assume_aligned(word, sizeof(T)), &value, sizeof(T));
}

// At wave 32 the machine is like an H100, here and below.
inline bool flushes_float_sums(const void* word) {
  const std::size_t byte = static_cast<const unsigned char*>(word) - dynamic_shared_memory();
  return wave_size() == 32 && byte >= static_cast<std::size_t>(executor::position.shared_bytes);
}

template <class T>
T sum_at(const T* word, T a, T b) {
  if constexpr (std::is_same_v<T, float>) {
    const auto flushed = [](float x) { return std::fpclassify(x) == FP_SUBNORMAL ? x * 0 : x; };
    if (flushes_float_sums(word)) return flushed(flushed(a) + flushed(b));
  }
  if constexpr (std::is_class_v<T>) {
    return T(float{a} + float{b});
  } else {
    return a + b;
  }
}

template <AtomicOp kOp, class T>
T fetch(T* word, T value, MemoryOrder order, MemoryScope scope) {
  const T old = load(word, order, scope);
  if constexpr (kOp == AtomicOp::kAdd && std::is_integral_v<T>) {
    __builtin_add_overflow(old, value, &value);
  } else if constexpr (kOp == AtomicOp::kAdd) {
    value = sum_at(word, old, value);
  }
  if constexpr (kOp == AtomicOp::kMin) value = std::min(old, value);
  if constexpr (kOp == AtomicOp::kMax) value = std::max(old, value);
  if constexpr (kOp == AtomicOp::kAnd) value &= old;
  if constexpr (kOp == AtomicOp::kOr) value |= old;
  if constexpr (kOp == AtomicOp::kXor) value ^= old;
  store(word, value, order, scope);
  return old;
}

template <class T>
bool try_add_four(T* first, const T (&values)[4]) {
  if (wave_size() != 32) return false;
  executor::require(reinterpret_cast<std::uintptr_t>(first) % sizeof(values) == 0,
                    "a vector atomic is not aligned");
  for (int i = 0; i < 4; ++i) first[i] = sum_at(first, first[i], values[i]);
  return true;
}

template <class T>
bool try_add_half(T* element, T value) {
  if (wave_size() == 32) *element = sum_at(element, *element, value);
  return wave_size() == 32;
}

template <class T>
T compare_exchange(T* word, T expected, T desired, MemoryOrder order, MemoryScope scope) {
  const T old = load(word, order, scope);
  if (old == expected) store(word, desired, order, scope);
  return old;
}

}  // namespace tileops::vendor
