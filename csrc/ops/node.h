// Autograd nodes, across PyTorch versions, and the part that all of ours share.
#pragma once

#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/saved_variable.h>

#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include "ops/grouping.h"

namespace torch_tileops::ops {

using torch::autograd::SavedVariable;

// PyTorch 2.11 holds nodes by shared_ptr, later releases by intrusive_ptr.
template <class T, class... Args>
auto make_node(Args&&... args) {
  using Pointer = decltype(torch::autograd::Edge::function);
  if constexpr (std::is_same_v<Pointer, std::shared_ptr<torch::autograd::Node>>) {
    return std::shared_ptr<T>(new T(std::forward<Args>(args)...),
                              [](auto* node) { deleteNode(node); });
  } else {
    return c10::make_intrusive<T>(std::forward<Args>(args)...);
  }
}

// Saves the index as it was given: at its own width, and not expanded.
class IndexedNode : public torch::autograd::Node {
 public:
  IndexedNode(Shapes shapes, TensorList index, c10::SymIntArrayRef target_shape)
      : shapes_(std::move(shapes)), target_shape_(target_shape.begin(), target_shape.end()) {
    for (const Tensor& part : index) index_.emplace_back(part, /*is_output=*/false);
  }

  void release_variables() override {
    const std::lock_guard lock(mutex_);
    for (SavedVariable& part : index_) part.reset_data();
  }

 protected:
  Grouping unpack_grouping() const {
    std::vector<Tensor> index;
    index.reserve(index_.size());
    for (const SavedVariable& part : index_) index.push_back(part.unpack());
    return {shapes_, index, target_shape_};
  }

 private:
  Shapes shapes_;
  Shape target_shape_;
  std::vector<SavedVariable> index_;
};

}  // namespace torch_tileops::ops
