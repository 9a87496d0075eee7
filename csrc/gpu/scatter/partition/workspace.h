// What the first pass of a partition leaves for the second.
#pragma once

#include "gpu/scatter/integer/sums.cuh"

namespace torch_tileops::gpu::partitioning {

struct HotSum {
  uint32_t bin;
  float sum;
};

struct Partition {
  uint32_t* cells;        // [batch, entry]
  std::uint16_t* bins;    // [batch, entry], within the bucket
  std::uint16_t* starts;  // [batch, bucket + 1]
  uint64_t* loads;        // The entries of each bucket. One more counts the hot sums.
  uint32_t* hot_tags;     // [block, kHotBins]
  HotSum* hot_sums;
  double* hot_spill_sums;
  std::int32_t* first_tables;  // [bucket + 1]
  Sums sums = {};              // of integer tables
};

}  // namespace torch_tileops::gpu::partitioning
