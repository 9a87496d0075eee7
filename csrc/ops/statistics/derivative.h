// The derivative of a statistic of `src` that keeps one other tensor.
#pragma once

#include "ops/autograd/derivative.h"
#include "ops/autograd/index_maps.h"

namespace torch_tileops::ops {

// Reverse or forward mode: from the index, the kept tensor, and a gradient or a tangent. In place
// of `src`'s shape, it takes or gives one value per entry.
using Direction = Tensor (*)(const IndexMaps&, const Tensor& kept, const Tensor& vector);

template <Direction kPull, Direction kPush>
struct StatisticDerivative {
  IndexMaps maps;
  const char* kept_name;
  Tensor kept;
  Shape src_shape;

  void fields(auto& archive) {
    maps.fields(archive);
    archive.operand(kept_name, kept);
    archive.values(src_shape);
  }

  Tensors pull(const Tensor& gradient, Wanted /*wanted*/) const {
    return {maps.from_entries(kPull(maps, kept, gradient), src_shape)};
  }

  Tensor push(TensorList tangents) const { return kPush(maps, kept, maps.to_entries(tangents[0])); }
};

}  // namespace torch_tileops::ops
