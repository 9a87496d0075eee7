// What autocast does to an op's float operands. An op takes the rule of its stock counterpart.
#pragma once

#include <torch/library.h>

#include <cstdint>

namespace torch_tileops::ops {

enum class Autocast : std::uint8_t { kNone, kWidest, kFloat32OnGpu };

void add_autocast(torch::Library& m, const char* op, Autocast rule);

}  // namespace torch_tileops::ops
