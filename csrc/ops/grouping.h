// One call's index as the two linear maps that all derivatives are made of: summing entries into
// bins, and gathering bins into entries. Each is the other's adjoint and is an op itself, so higher
// orders and torch.func come for free. Both skip bad indices.
#pragma once

#include <string_view>
#include <vector>

#include "ops/shapes.h"

namespace torch_tileops::ops {

class Grouping {
 public:
  // `target_shape` is that of the tensor of bins, which a per-element index need not cover.
  Grouping(Shapes shapes, TensorList index, c10::SymIntArrayRef target_shape);

  Tensor reduce(const Tensor& entries, std::string_view reduce,
                std::optional<at::ScalarType> dtype = std::nullopt) const;
  Tensor sum(const Tensor& entries) const { return reduce(entries, "sum"); }
  Tensor gather(const Tensor& target) const;
  // Whether each entry has a bin.
  Tensor is_kept() const;
  // Entries per bin, in a shape that broadcasts to the target's.
  Tensor counts() const;

  // `src` as one value per entry: broadcast in scatter, and cut to the index in scatter_reduce.
  Tensor to_entries(const Tensor& src) const;
  // The adjoint of to_entries.
  Tensor from_entries(const Tensor& entries, c10::SymIntArrayRef src_shape) const;

 private:
  Shapes shapes_;
  std::vector<Tensor> index_;
  Shape target_shape_;
  bool is_per_element_ = false;
};

}  // namespace torch_tileops::ops
