// What each strategy of a scatter is likely to take, in nanoseconds, on evenly spread bins.
#pragma once

#include "gpu/scatter/global/global.h"
#include "gpu/scatter/partition/partition.h"
#include "gpu/scatter/table/table.h"
#include "gpu/scatter/vector/vector.h"

namespace torch_tileops::gpu {

double sort_cost(int64_t entries, int64_t groups);

class Costs {
 public:
  Costs(const Scatter& call, const DeviceLimits& limits);

  static double of_two_launches();

  double of(const TableShape& shape) const;
  double of(const PartitionShape& shape) const;
  double of(const GlobalShape& shape) const;
  double of(const VectorShape& shape) const;
  double of_grouped() const;

 private:
  double finishing(const CellsShape& shape, int cell_bytes) const;
  double with_counting(double launches, double on_gpu) const;

  const Scatter& call_;
  const Layout& layout_;
  const DeviceLimits& limits_;
  int width_;
  double entries_, cells_;
};

}  // namespace torch_tileops::gpu
