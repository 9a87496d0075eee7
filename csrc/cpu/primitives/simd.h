// Vector instructions, chosen at run time.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <string_view>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

// Before a loop whose iterations do not depend on each other. Clang checks that at run time.
#if defined(__clang__)
#define TILEOPS_INDEPENDENT
#else
#define TILEOPS_INDEPENDENT _Pragma("GCC ivdep")
#endif

// Keeps a function out of the loops that vectorized() copies. It is then compiled once, and not
// again for every loop that calls it.
#if defined(__clang__)
#define TILEOPS_SHARED __attribute__((noinline))
#else
#define TILEOPS_SHARED __attribute__((noinline, noclone))
#endif

namespace torch_tileops::cpu {

#if defined(__x86_64__)

enum class Simd : std::uint8_t { kBaseline, kAvx2, kAvx512 };

// ATEN_CPU_CAPABILITY holds these kernels to `default` or `avx2`, as it does PyTorch's.
inline Simd best_simd() {
  static const Simd best = [] {
    const char* setting = std::getenv("ATEN_CPU_CAPABILITY");
    const std::string_view cap = setting != nullptr ? setting : "";
    unsigned features[4] = {};  // Clang's builtin does not know F16C.
    __get_cpuid(1, features, features + 1, features + 2, features + 3);
    const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") &&
                          (features[2] & bit_F16C) != 0;
    if (!has_avx2 || cap == "default") return Simd::kBaseline;
    const bool has_avx512 = __builtin_cpu_supports("avx512vl") &&
                            __builtin_cpu_supports("avx512bw") &&
                            __builtin_cpu_supports("avx512dq");
    return has_avx512 && cap != "avx2" ? Simd::kAvx512 : Simd::kAvx2;
  }();
  return best;
}

inline bool uses_avx2() { return best_simd() != Simd::kBaseline; }

// `flatten` inlines the loop and all that it calls, which compiles them again for that target. No
// function that the baseline shares gets wider instructions that way. The loop is passed by value,
// so that no store can alias what it captured.
template <class Loop>
__attribute__((target("avx2,bmi2"), flatten)) auto with_avx2(Loop loop) {
  return loop();
}

template <class Loop>
__attribute__((target("avx512vl,avx512bw,avx512dq,bmi2"), flatten)) auto with_avx512(Loop loop) {
  return loop();
}

template <class Loop>
auto vectorized(Loop loop) {
  return uses_avx2() ? with_avx2(loop) : loop();
}

// For a loop that goes along `length` elements at a time. Shorter ones would leave most of their
// elements to the remainder of a loop on the widest vectors.
template <class Loop>
auto vectorized_along(std::int64_t length, Loop loop) {
  constexpr int kLengthWorthAvx512 = 64;
  const bool is_wide = length >= kLengthWorthAvx512 && best_simd() == Simd::kAvx512;
  return is_wide ? with_avx512(loop) : vectorized(loop);
}

#else

inline bool uses_avx2() { return false; }

template <class Loop>
auto vectorized(Loop loop) {
  return loop();
}

template <class Loop>
auto vectorized_along(std::int64_t /*length*/, Loop loop) {
  return loop();
}

#endif

}  // namespace torch_tileops::cpu
