// What a strategy may know of its GPU, and the arithmetic that fits a call to that.
#pragma once

#include <algorithm>
#include <cstdint>

namespace torch_tileops::gpu {

// AMD counts a grid in threads, with 32 bits.
inline constexpr std::int64_t kMaxGridThreads = 0xffffffff;

inline constexpr int kMaxBlockThreads = 1024;
inline constexpr int kBanks = 32;     // of shared memory, at either wave width
inline constexpr int kValuePack = 4;  // floats in the widest load

struct DeviceLimits {
  int processors;  // that the call may use, which in a green context is not all
  int wave_size;
  int shared_bytes;  // per block
  int cache_bytes;   // of the L2 cache
  double peak_bytes_per_nanosecond;

  // The shares and the processor's rate are those of an H100.
  double nanoseconds_per_byte() const {
    constexpr double kReachedShare = 0.835, kRateOfProcessor = 50;
    return 1 / std::min(kReachedShare * peak_bytes_per_nanosecond, kRateOfProcessor * processors);
  }
  // What stays in the cache beside a stream of entries.
  double cached_bytes() const { return 0.534 * cache_bytes; }
};

inline double real(std::int64_t count) { return static_cast<double>(count); }

inline std::int64_t ceil_power_of_two(std::int64_t value) {
  return value <= 1 ? 1 : std::int64_t{1} << (64 - __builtin_clzll(value - 1));
}

}  // namespace torch_tileops::gpu
