// One call's index as the two linear maps that all derivatives are made of: summing entries into
// bins, and gathering bins into entries. Each is the other's adjoint and is an op itself, so higher
// orders and torch.func come for free. Both skip bad indices.
#pragma once

#include <string_view>
#include <vector>

#include "ops/checks/shapes.h"

namespace torch_tileops::ops {

class Grouping {
 public:
  Grouping() = default;
  Grouping(Shapes shapes, TensorList index, OptionalTensors plan, c10::SymIntArrayRef target_shape,
           std::optional<bool> deterministic);

  // The index is kept as it was given, at its own width and not expanded.
  void fields(auto& archive) {
    archive.operand("index", index_);
    archive.operand("plan", plan_);
    archive.values(shapes_.entries, shapes_.bins, shapes_.dim, shapes_.entry_axes,
                   shapes_.index_end, shapes_.is_tuple, target_shape_, deterministic_,
                   is_per_element_);
  }

  Tensor reduce(const Tensor& entries, std::string_view reduce,
                std::optional<at::ScalarType> dtype = std::nullopt) const;
  Tensor sum(const Tensor& entries) const { return reduce(entries, "sum"); }
  Tensor gather(const Tensor& target) const;
  // The same two maps for the one entry that `arg` names in each element of a bin.
  Tensor pick_winners(const Tensor& entries, const Tensor& arg) const;
  Tensor gather_winners(const Tensor& target, const Tensor& arg) const;
  Tensor softmax(const Tensor& src) const;
  // Whether each entry has a bin.
  Tensor is_kept() const;
  // Entries per bin, in a shape that broadcasts to the target's.
  Tensor counts() const;

  // `src` as one value per entry: broadcast in scatter, and cut to the index in scatter_reduce.
  Tensor to_entries(const Tensor& src) const;
  // The adjoint of to_entries.
  Tensor from_entries(const Tensor& entries, c10::SymIntArrayRef src_shape) const;

 private:
  Tensor reduce_unpadded(const Tensor& entries, std::string_view reduce,
                         std::optional<at::ScalarType> dtype) const;
  // gather does not broadcast, so a per-element index becomes a view that covers every entry.
  std::vector<Tensor> spread_index() const;

  Shapes shapes_;
  std::vector<Tensor> index_;
  std::vector<Tensor> plan_;
  Shape target_shape_;  // That of the tensor of bins, which a per-element index need not cover.
  std::optional<bool> deterministic_;
  bool is_per_element_ = false;
};

}  // namespace torch_tileops::ops
