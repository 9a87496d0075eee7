// The choice of a strategy: a pure function of shapes, types and the device's limits. It never sees
// the data, so every strategy has to bear any skew.
#pragma once

#include "gpu/atomics/atomics.h"
#include "gpu/gather/gather.h"
#include "gpu/scatter/global/global.h"
#include "gpu/scatter/grouped/grouped.h"
#include "gpu/scatter/integer/integer.h"
#include "gpu/scatter/owner/owner.h"
#include "gpu/scatter/partition/partition.h"
#include "gpu/scatter/table/table.h"
#include "gpu/scatter/vector/vector.h"

namespace torch_tileops::gpu {

// Only declared, so that fitting them again compiles no kernel.
struct CostTerms;
const CostTerms& fitted_terms();

struct Choice {
  Strategy strategy = Strategy::kGrouped;
  TableShape table = {};
  PartitionShape partition = {};
  GlobalShape global = {};
  VectorShape vector = {};
  OwnerShape owner = {};
  IntegerShape integer = {};  // unless the partition has integer tables
  double nanoseconds = 0;     // on the GPU, as estimated
};

inline bool counts_itself(Strategy strategy) {
  return strategy == Strategy::kGrouped || strategy == Strategy::kOwner;
}

struct AtomicChoice {
  Strategy strategy;
  WaveTables tables = {};                   // of kTable
  Combining combining = Combining::kWaves;  // of kGlobal
};

Choice choose(const Scatter& call, const DeviceLimits& limits, std::optional<Strategy> forced,
              bool is_captured, const CostTerms& terms = fitted_terms());
GatherChoice choose(const Gather& call, const DeviceLimits& limits, std::optional<Strategy> forced);
AtomicChoice choose(const Atomic& call, const DeviceLimits& limits, std::optional<Strategy> forced);
Strategy choose(const TileAtomic& call, std::optional<Strategy> forced);

}  // namespace torch_tileops::gpu
