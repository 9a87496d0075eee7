// The atomic ops: their one table, and their calls once checked.
#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <utility>

#include "core/update.h"
#include "ops/checks/shapes.h"

namespace torch_tileops::ops {

struct UpdateInfo {
  const char* op;
  const char* tile_op;  // Null if it has none.
  bool takes_floats;    // All take the types of an index.
};

// In the order of Update.
inline constexpr std::array<UpdateInfo, 8> kUpdates = {{
    {"atomic_add", "tile_atomic_add", true},
    {"atomic_min", "tile_atomic_min", true},
    {"atomic_max", "tile_atomic_max", true},
    {"atomic_and", "tile_atomic_and", false},
    {"atomic_or", "tile_atomic_or", false},
    {"atomic_xor", "tile_atomic_xor", false},
    {"atomic_xchg", nullptr, true},
    {"atomic_cas", nullptr, true},
}};

constexpr const UpdateInfo& info_of(Update update) { return kUpdates[static_cast<int>(update)]; }

// Calls visit.operator()<Update>() for each update that takes one value a lane.
template <class Visit>
void for_each_update(Visit visit) {
  [&]<int... kNumbers>(std::integer_sequence<int, kNumbers...>) {
    (visit.template operator()<static_cast<Update>(kNumbers)>(), ...);
  }
  (std::make_integer_sequence<int, static_cast<int>(Update::kCas)>{});
}

// Optional operands are undefined. `values` is a compare-and-swap's `desired`.
struct AtomicCall {
  Operation operation;
  Shape lanes;

  AtomicCall(Update update, const Tensor& target, TensorList index, const Tensor& values,
             const Tensor& expected, const Tensor& mask, std::string_view memory_order,
             std::string_view memory_scope);
};

// The shapes of a call in tile space.
struct Tiling {
  Shape batch;
  Shape tile;
  Shape step;

  Tiling(const char* target_name, const Tensor& target, TensorList tile_index,
         c10::SymIntArrayRef tile_shape, at::OptionalSymIntArrayRef step);

  Shape tiles() const;
};

Tiling check_tile_atomic(Update update, const Tensor& target, TensorList tile_index,
                         const Tensor& tiles, at::OptionalSymIntArrayRef step, const Tensor& mask);

}  // namespace torch_tileops::ops
