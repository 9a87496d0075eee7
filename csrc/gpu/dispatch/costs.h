// What each strategy of a scatter is likely to take.
#pragma once

#include "gpu/dispatch/cost_terms.h"
#include "gpu/scatter/global/global.h"
#include "gpu/scatter/integer/integer.h"
#include "gpu/scatter/owner/owner.h"
#include "gpu/scatter/partition/partition.h"
#include "gpu/scatter/table/table.h"
#include "gpu/scatter/vector/vector.h"

namespace torch_tileops::gpu {

struct Cost {
  double launches;
  double nanoseconds;  // on the GPU
};

double sort_nanoseconds(int64_t entries, int64_t groups, const DeviceLimits& limits,
                        const CostTerms& terms = kFittedTerms);

class Costs {
 public:
  // `rows` is from by_rows().
  Costs(const Scatter& call, const Layout& rows, const DeviceLimits& limits,
        const CostTerms& terms);

  Cost of(const TableShape& shape) const;
  Cost of(const PartitionShape& shape) const;
  Cost of(const IntegerShape& shape) const;
  Cost of(const GlobalShape& shape) const;
  Cost of(const VectorShape& shape) const;
  Cost of(const OwnerShape& shape) const;
  Cost of_grouped() const;

 private:
  double missed_share(double bytes) const;
  double of_blocks(const TableShape& shape, double start, double entry, double cells) const;
  double of_sums() const;
  double crowding(const CellsShape& shape) const;
  double atomics_on(double row_bytes, double all_bytes) const;
  double finishing(const CellsShape& shape, int cell_bytes) const;
  Cost with_counting(double launches, double nanoseconds) const;

  const Scatter& call_;
  const Layout& layout_;
  const Layout& rows_;
  const DeviceLimits& limits_;
  const CostTerms& terms_;
  int width_;
  double entries_, cells_;
  double byte_;   // nanoseconds to stream one
  double share_;  // of one processor in the work
};

}  // namespace torch_tileops::gpu
