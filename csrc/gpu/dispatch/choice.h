// The choice of a strategy: a pure function of shapes, types and the device's limits. It never sees
// the data, so every strategy has to bear any skew.
#pragma once

#include "gpu/atomics/atomics.h"
#include "gpu/gather/gather.h"
#include "gpu/scatter/global/global.h"
#include "gpu/scatter/grouped/grouped.h"
#include "gpu/scatter/partition/partition.h"
#include "gpu/scatter/table/table.h"
#include "gpu/scatter/vector/vector.h"

namespace torch_tileops::gpu {

struct Choice {
  Strategy strategy = Strategy::kGrouped;
  TableShape table = {};
  PartitionShape partition = {};
  GlobalShape global = {};
  VectorShape vector = {};
};

struct AtomicChoice {
  Strategy strategy;
  WaveTables tables = {};                   // of kTable
  Combining combining = Combining::kWaves;  // of kGlobal
};

Choice choose(const Scatter& call, const DeviceLimits& limits, std::optional<Strategy> forced);
GatherChoice choose(const Gather& call, std::optional<Strategy> forced);
AtomicChoice choose(const Atomic& call, const DeviceLimits& limits, std::optional<Strategy> forced);
Strategy choose(const TileAtomic& call, std::optional<Strategy> forced);

}  // namespace torch_tileops::gpu
