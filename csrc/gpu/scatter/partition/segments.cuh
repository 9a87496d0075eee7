// How the second pass of a partition reads. A segment is one bucket's entries in one batch.
#pragma once

#include "gpu/scatter/partition/partition.h"
#include "gpu/scatter/partition/workspace.h"
#include "gpu/scatter/table/readers.cuh"

namespace torch_tileops::gpu::partitioning {

// One table's segments of its bucket. The bucket's tables take turns at the batches, in an order
// that changes each round, so that no pattern in the index leaves one of them all the work.
class Segments {
 public:
  TILEOPS_DEVICE Segments(const PartitionShape& shape, const Partition& partition, int bucket,
                          uint32_t turn, uint32_t turns)
      : shape_(shape), starts_(partition.starts + bucket), turn_(turn), turns_(turns) {}

  TILEOPS_DEVICE uint32_t rounds() const {
    return tileops::div_ceil(static_cast<uint32_t>(shape_.batches), turns_);
  }

  struct Segment {
    uint32_t batch;
    std::uint16_t begin, end;
  };

  TILEOPS_DEVICE Segment operator[](uint32_t round) const {
    const uint32_t turn = turn_ + tileops::mul_hi(round * 0x9e3779b9U, turns_);
    const int64_t batch = int64_t{round} * turns_ + (turn < turns_ ? turn : turn - turns_);
    if (batch >= shape_.batches) return {};
    const std::uint16_t* starts = starts_ + batch * (shape_.buckets + 1);
    return {static_cast<uint32_t>(batch), starts[0], starts[1]};
  }

 private:
  const PartitionShape& shape_;
  const std::uint16_t* starts_;
  uint32_t turn_, turns_;
};

// A wave's segments, one per lane, as one list of the aligned packs that cover them.
class SegmentPacks {
 public:
  TILEOPS_DEVICE explicit SegmentPacks(Segments::Segment own) : own_(own) {
    const int packs = own.begin == own.end ? 0 : packs_before_end() - own.begin / kValuePack;
    through_ = tileops::wave_inclusive_scan(packs, [](int a, int b) { return a + b; });
  }

  TILEOPS_DEVICE int count() const {
    return tileops::wave_shuffle(through_, tileops::wave_size() - 1);
  }

  struct Found {
    Segments::Segment segment;
    int position;  // in the batch. Beyond the list's end, it is beyond the segment's.
  };

  // The whole wave must ask.
  TILEOPS_DEVICE Found operator[](int number) const {
    using namespace tileops;
    int lane = 0;
    TILEOPS_UNROLL
    for (int step = 32; step > 0; step /= 2) {  // HIP's wave size comes too late for unrolling.
      if (step < wave_size()) lane += wave_shuffle(through_, lane + step - 1) <= number ? step : 0;
    }
    return {wave_shuffle(own_, lane),
            (number + wave_shuffle(packs_before_end() - through_, lane)) * kValuePack};
  }

 private:
  TILEOPS_DEVICE int packs_before_end() const { return (own_.end + kValuePack - 1) / kValuePack; }

  Segments::Segment own_;
  int through_;
};

template <class Cell, int kInFlight, class Sink>
TILEOPS_DEVICE void add_packs(const PartitionShape& shape, const Partition& partition,
                              const SegmentPacks& packs, int first, Sink& table) {
  using Bins = Pack<std::uint16_t, kValuePack>;
  uint32_t bin_words[kInFlight][Bins::kWords] = {}, cell_words[kInFlight][kValuePack] = {};
  uint32_t are_inside = 0;  // a bit per entry
  TILEOPS_UNROLL
  for (int i = 0; i < kInFlight; ++i) {
    const auto [segment, position] = packs[first + i * tileops::wave_size() + tileops::lane_id()];
    if (position >= segment.end) continue;
    const int64_t offset = int64_t{segment.batch} * shape.batch_length() + position;
    Bins::load(partition.bins + offset, bin_words[i]);
    Pack<uint32_t, kValuePack>::load(partition.cells + offset, cell_words[i]);
    are_inside |= ((1U << tileops::minimum(segment.end - position, kValuePack)) -
                   (1U << tileops::maximum(segment.begin - position, 0)))
                  << i * kValuePack;
  }
  uint32_t bins[kInFlight * kValuePack];
  Cell cells[kInFlight * kValuePack];
  TILEOPS_UNROLL
  for (int n = 0; n < kInFlight * kValuePack; ++n) {
    const int i = n / kValuePack;
    bins[n] =
        (are_inside >> n & 1) != 0 ? Bins::element(bin_words[i], n % kValuePack) : kNoTableBin;
    cells[n] = bit_cast<Cell>(cell_words[i][n % kValuePack]);
  }
  table.add(bins, cells);
}

// Consecutive rounds go to different waves, since a sorted index fills only a few of them.
template <class Cell, int kInFlight, class Sink>
TILEOPS_DEVICE void add_segments(const PartitionShape& shape, const Partition& partition,
                                 const Segments& segments, Sink& table) {
  using namespace tileops;
  const uint32_t waves = kMaxBlockThreads / wave_size();
  const uint32_t own = lane_id() * waves + thread_idx_x() / wave_size();
  TILEOPS_NO_UNROLL
  for (uint32_t round = 0; round < segments.rounds(); round += kMaxBlockThreads) {
    const SegmentPacks packs(segments[round + own]);
    TILEOPS_NO_UNROLL
    for (int first = 0, count = packs.count(); first < count; first += kInFlight * wave_size())
      add_packs<Cell, kInFlight>(shape, partition, packs, first, table);
  }
}

}  // namespace torch_tileops::gpu::partitioning
