// Vector instructions, chosen at run time.
#pragma once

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
// twice for every loop that calls it.
#if defined(__clang__)
#define TILEOPS_SHARED __attribute__((noinline))
#else
#define TILEOPS_SHARED __attribute__((noinline, noclone))
#endif

namespace torch_tileops::cpu {

#if defined(__x86_64__)

// ATEN_CPU_CAPABILITY=default holds these kernels to the baseline, as it does PyTorch's.
inline bool uses_avx2() {
  static const bool uses = [] {
    const char* cap = std::getenv("ATEN_CPU_CAPABILITY");
    const bool is_capped = cap != nullptr && std::string_view(cap) == "default";
    unsigned features[4] = {};  // Clang's builtin does not know F16C.
    __get_cpuid(1, features, features + 1, features + 2, features + 3);
    return !is_capped && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") &&
           (features[2] & bit_F16C) != 0;
  }();
  return uses;
}

// `flatten` inlines the loop and all that it calls, which compiles them a second time, for AVX2. No
// function that the baseline shares gets AVX2 that way. The loop is passed by value, so that no
// store can alias what it captured.
template <class Loop>
__attribute__((target("avx2,bmi2"), flatten)) auto with_avx2(Loop loop) {
  return loop();
}

template <class Loop>
auto vectorized(Loop loop) {
  return uses_avx2() ? with_avx2(loop) : loop();
}

#else

inline bool uses_avx2() { return false; }

template <class Loop>
auto vectorized(Loop loop) {
  return loop();
}

#endif

}  // namespace torch_tileops::cpu
