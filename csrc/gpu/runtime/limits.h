// What a strategy may know of its GPU.
#pragma once

#include <cstdint>

namespace torch_tileops::gpu {

// AMD counts a grid in threads, with 32 bits.
inline constexpr std::int64_t kMaxGridThreads = 0xffffffff;

struct DeviceLimits {
  int processors;
  int wave_size;
  int shared_bytes;  // per block
};

inline std::int64_t ceil_power_of_two(std::int64_t value) {
  return value <= 1 ? 1 : std::int64_t{1} << (64 - __builtin_clzll(value - 1));
}

}  // namespace torch_tileops::gpu
