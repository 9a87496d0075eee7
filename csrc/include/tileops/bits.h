// An object as its bits, and back.
#pragma once

#include <tileops/config.h>

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace tileops {

template <std::size_t kBytes>
using UnsignedOfSize = std::conditional_t<
    kBytes == 1, std::uint8_t,
    std::conditional_t<kBytes == 2, std::uint16_t,
                       std::conditional_t<kBytes == 4, std::uint32_t, std::uint64_t>>>;

template <class T>
using BitsOf = UnsignedOfSize<sizeof(T)>;

// std::bit_cast for C++17 and for device code. `To` needs no default constructor.
template <class To, class From>
TILEOPS_HOST_DEVICE To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From), "tileops::bit_cast needs types of one size");
#if defined(__NVCC__)
  union Storage {
    TILEOPS_HOST_DEVICE Storage() {}
    std::remove_cv_t<To> value;
  } storage;
  __builtin_memcpy(static_cast<void*>(&storage.value), &from, sizeof(To));
  return storage.value;
#else
  return __builtin_bit_cast(To, from);
#endif
}

}  // namespace tileops
