// A copy of a graph's edges, with new self-loops at its end, and perhaps without the old ones.
#pragma once

#include <algorithm>

#include "core/range.h"

namespace torch_tileops {

struct GraphEdge {
  int64_t source, target;

  TILEOPS_HOST_DEVICE bool is_loop() const { return source == target; }
};

// Its work is cut into spans. Once it is known how many edges each keeps, they are independent.
struct EdgeCopy {
  const int64_t* edges;  // [2, length]
  int64_t length, end_stride, edge_stride;
  int64_t new_loops;  // for the nodes from 0 on
  int spans = static_cast<int>(std::min<int64_t>(std::max(length, new_loops) / 1024 + 1, 1024));

  // For each span and for the end, how many edges before it are no loops. Null if old loops stay.
  int64_t* kept_before = nullptr;
  int64_t kept = length;
  int64_t* result = nullptr;  // [2, kept + new_loops], contiguous

  // The part of `total` edges or new loops that a span takes.
  TILEOPS_HOST_DEVICE Range span(int number, int64_t total) const {
    constexpr int64_t kAlignment = 64;
    return piece(total, tileops::div_ceil(total, spans * kAlignment) * kAlignment, number);
  }

  // Where a span's edges go. Nothing is written beyond, even if they changed since their count.
  TILEOPS_HOST_DEVICE Range room(int number) const {
    if (kept_before == nullptr) return span(number, length);
    return {kept_before[number], kept_before[number + 1]};
  }

  TILEOPS_HOST_DEVICE GraphEdge read(int64_t position) const {
    return {edges[position * edge_stride], edges[position * edge_stride + end_stride]};
  }

  TILEOPS_HOST_DEVICE void write(int64_t position, GraphEdge edge) const {
    result[position] = edge.source;
    result[position + kept + new_loops] = edge.target;
  }
};

}  // namespace torch_tileops
