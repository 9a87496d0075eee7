// Every element type that the kernels compute with. All else that they know of a type follows from
// its row here.
#pragma once

#include <tileops/half.h>

#include <cstdint>

// ROW(name, element, accumulator, kind, exponent bits, at::ScalarType, name in Python)
//
// `element` is the C++ type in memory, which gives the width. If it is a class, it converts to and
// from float. `accumulator` names the narrowest of kInt32, kInt64, kFloat32 and kFloat64 that holds
// every value. Integers come first, then the floats from narrow to wide.
//
// bool travels as kUInt8, and a complex number as two reals.
#define TILEOPS_TYPE_TABLE(ROW)                                                \
  ROW(kInt8, std::int8_t, kInt32, kInteger, 0, Char, "int8")                   \
  ROW(kUInt8, std::uint8_t, kInt32, kInteger, 0, Byte, "uint8")                \
  ROW(kInt16, std::int16_t, kInt32, kInteger, 0, Short, "int16")               \
  ROW(kUInt16, std::uint16_t, kInt32, kIndexOnly, 0, UInt16, "uint16")         \
  ROW(kInt32, std::int32_t, kInt32, kInteger, 0, Int, "int32")                 \
  ROW(kUInt32, std::uint32_t, kInt64, kIndexOnly, 0, UInt32, "uint32")         \
  ROW(kInt64, std::int64_t, kInt64, kInteger, 0, Long, "int64")                \
  ROW(kFloat16, tileops::Float16, kFloat32, kFloat, 5, Half, "float16")        \
  ROW(kBFloat16, tileops::BFloat16, kFloat32, kFloat, 8, BFloat16, "bfloat16") \
  ROW(kFloat32, float, kFloat32, kFloat, 8, Float, "float32")                  \
  ROW(kFloat64, double, kFloat64, kFloat, 11, Double, "float64")

namespace torch_tileops {

enum class Kind : std::uint8_t {
  kInteger,
  kIndexOnly,  // An integer that indices and atomics may have, but not the values of a scatter.
  kFloat,
};

}  // namespace torch_tileops
