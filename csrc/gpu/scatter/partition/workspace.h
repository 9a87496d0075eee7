// What the first pass of a partition leaves for the second.
#pragma once

#include "core/dtype.h"

namespace torch_tileops::gpu::partitioning {

struct BucketLoad {
  uint64_t entries;
  uint64_t segments;  // that are not empty
};

struct HotSum {
  uint32_t bin;
  float sum;
};

struct Partition {
  uint32_t* cells;        // [batch, entry]
  std::uint16_t* bins;    // [batch, entry], within the bucket
  std::uint16_t* starts;  // [batch, bucket + 1]
  BucketLoad* loads;      // [bucket + 1]. The last one's `entries` counts the hot sums.
  HotSum* hot_sums;
  double* hot_spill_sums;
  std::int32_t* first_tables;  // [bucket + 1]
};

}  // namespace torch_tileops::gpu::partitioning
