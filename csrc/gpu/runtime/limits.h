// What a strategy may know of its GPU, and the arithmetic that fits a call to that.
#pragma once

#include <cstdint>

namespace torch_tileops::gpu {

// AMD counts a grid in threads, with 32 bits.
inline constexpr std::int64_t kMaxGridThreads = 0xffffffff;

inline constexpr int kMaxBlockThreads = 1024;
inline constexpr int kBanks = 32;     // of shared memory, at either wave width
inline constexpr int kValuePack = 4;  // floats in the widest load

// Measured on an H100.
inline constexpr double kByte = 1 / 2800.0;  // nanoseconds to stream one
inline constexpr double kCacheBytes = 28e6;  // what stays in L2 beside a stream of entries

struct DeviceLimits {
  int processors;
  int wave_size;
  int shared_bytes;  // per block
};

inline double real(std::int64_t count) { return static_cast<double>(count); }

inline std::int64_t ceil_power_of_two(std::int64_t value) {
  return value <= 1 ? 1 : std::int64_t{1} << (64 - __builtin_clzll(value - 1));
}

}  // namespace torch_tileops::gpu
