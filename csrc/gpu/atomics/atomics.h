// The strategies of the atomics: on elements `global`, `table` and `grouped`, each in the file of
// that name, and those on tiles.
#pragma once

#include "core/backend.h"
#include "gpu/runtime/limits.h"

namespace torch_tileops::gpu {

inline constexpr int kSpanEntries = 8;  // that a thread takes at once

// How `global` finds the entries that share an element: within a wave, by a slot per element in
// shared memory, or by a hash table there.
enum class Combining : std::uint8_t { kWaves, kResident, kHashed };

// Each wave takes a span of the entries, and keeps a table of all the target's cells.
struct WaveTables {
  int64_t spans;
  int64_t span_length;
  int waves_per_block;
  int table_bytes;
};

// Whether the hardware has an instruction for it. The rest loops on compare-and-swap.
TILEOPS_HOST_DEVICE bool is_native(const Operation& operation) {
  const bool is_extreme = operation.update == Update::kMin || operation.update == Update::kMax;
  return operation.width() >= 4 && !(is_extreme && is_float(operation.type)) &&
         operation.order == MemoryOrder::kRelaxed && operation.scope == MemoryScope::kDevice;
}

// Whether it loops on compare-and-swap and every try writes, so that of many threads on one element
// nearly all fail in each round. A relaxed extreme, "and" or "or" soon has nothing left to write.
inline bool fails_in_crowds(const Operation& operation) {
  const bool settles = operation.update >= Update::kMin && operation.update <= Update::kOr &&
                       operation.order == MemoryOrder::kRelaxed;
  return !is_native(operation) && !settles && operation.update != Update::kCas;
}

// Whether shared memory has an instruction for its cells on every GPU.
TILEOPS_HOST_DEVICE bool is_native_in_shared(const Operation& operation) {
  return operation.width() <= 4 && !(operation.update == Update::kAdd && is_float(operation.type));
}

void update_in_batches(const Atomic& call, Combining combining, Context& context);
void update_in_tables(const Atomic& call, const WaveTables& shape, Context& context);
void update_sorted(const Atomic& call, Context& context);
void update_tiles(const TileAtomic& call, bool sorts, Context& context);
void gather_tiles(const TileGather& call, Context& context);

}  // namespace torch_tileops::gpu
