// The rows of a call, listed in group order so that the hot loop can stream them.
#pragma once

#include "core/backend.h"
#include "gpu/runtime/limits.h"

namespace torch_tileops::gpu {

inline constexpr int kRowsInFlight = 8;
inline constexpr int kLongPack = 2 * kValuePack;

// Where the dot products of a WeightGradient go, as [step, column >> column_shift].
struct ListedDots {
  Buffer buffer;
  int64_t per_step = 0;
  int column_shift = 0;

  TILEOPS_HOST_DEVICE bool exist() const { return buffer.data != nullptr; }
};

// `numbers` is null if the call does not have this form, and then each row is located on its own.
struct RowList {
  const uint32_t* numbers = nullptr;  // Each row's number. For a message, its source, or kLost.
  uint32_t limit = 0;
  uint32_t stride = 0;
  bool is_matrix = false;         // Dense rows and one index part, which makes addresses cheap.
  const void* weights = nullptr;  // [ordinal, head], padded by kRowsInFlight ordinals
  uint32_t heads = 0;
  ListedDots dots;
};

// These take a layout from by_rows().
bool can_list_rows(const Scatter& call);
// How many weights of one message a list would hold.
int64_t heads_of(const Scatter& call);
// Whether a list of the weights would be far smaller than the messages, and is all they need.
bool can_list_weights(const Scatter& call);

RowList list_rows(const Scatter& call, Context& context);
// Without the weights. It also clears the dots of the entries that are in no group.
RowList list_sources(const Scatter& call, const ListedDots& dots, Context& context);

}  // namespace torch_tileops::gpu
