// One call's index as the two linear maps that all derivatives are made of: summing entries into
// bins, and gathering bins into entries. Each is the other's adjoint and is an op itself, so higher
// orders and torch.func come for free. Both skip bad indices.
#pragma once

#include <optional>

#include "core/calls.h"
#include "ops/autograd/record.h"
#include "ops/declarations/call.h"

namespace torch_tileops::ops {

// The adjoint of broadcasting a tensor of `shape`.
Tensor sum_to_shape(const Tensor& terms, SymIntArrayRef shape, bool is_exact);

class IndexMaps {
 public:
  IndexMaps() = default;
  // `target_shape` is that of the call's tensor of bins.
  template <class Call>
  IndexMaps(const Call& call, SymIntArrayRef target_shape)
      : IndexMaps(shapes_of(call), call.index, target_shape, deterministic_of(call),
                  is_exact(call)) {}

  void fields(auto& archive) {
    index_.fields(archive);
    archive.values(shapes_.entries, shapes_.bins, shapes_.dim, shapes_.entry_axes,
                   shapes_.index_end, shapes_.is_tuple, target_shape_, deterministic_, is_exact_,
                   is_per_element_);
  }

  Tensor reduce(const Tensor& entries, Reduce reduce,
                std::optional<at::ScalarType> dtype = std::nullopt) const;
  Tensor sum(const Tensor& entries) const { return reduce(entries, Reduce::kSum); }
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
  IndexMaps(Shapes shapes, const IndexRef& index, SymIntArrayRef target_shape,
            std::optional<bool> deterministic, bool is_exact);

  static std::optional<bool> deterministic_of(const auto& call) {
    if constexpr (requires { call.deterministic; }) return call.deterministic;
    return std::nullopt;
  }

  Tensor reduce_unpadded(const Tensor& entries, Reduce reduce,
                         std::optional<at::ScalarType> dtype) const;
  // gather does not broadcast, so a per-element index becomes a view that covers every entry.
  KeptIndex spread_index() const;

  Shapes shapes_;
  KeptIndex index_;
  Shape target_shape_;  // An index with a bin per element need not cover all of it.
  std::optional<bool> deterministic_;
  bool is_exact_ = false;
  bool is_per_element_ = false;
};

}  // namespace torch_tileops::ops
