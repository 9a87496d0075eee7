// The node that every op leaves in the autograd graph, for the eager engine and the compiled one.
#pragma once

#include <bitset>
#include <string>
#include <utility>

#include "ops/autograd/record.h"
#include "ops/pytorch/internals.h"

namespace torch_tileops::ops {

// Whether the gradient of an input, by its number, is needed.
using Wanted = std::bitset<3>;
// From the result's gradient to one gradient per input. A plain function can hold nothing that
// hooks, checkpoints or compiled autograd's cache would not see.
using Pullback = Tensors (*)(const Record&, TensorList saved, const Tensor&, Wanted);

class BackwardNode final : public internals::Node {
 public:
  BackwardNode(const char* name, Record record, Pullback pullback)
      : name_(name), record_(std::move(record)), pullback_(pullback) {}

  // `result`, which may be among them, must have this node as its history by now.
  void save(TensorList tensors, const Tensor& result = {});

  std::string name() const override { return name_; }
  void release_variables() override;
  void compiled_args(internals::CompiledNodeArgs& args) const override;
  Tensors apply_with_saved(const Tensors& gradients,
                           internals::SwapSavedVariables& proxies) override;

 private:
  Tensors apply(Tensors&& gradients) override;
  Tensors unpacked();
  Wanted wanted() const;

  const char* name_;
  Record record_;
  Pullback pullback_;
  std::vector<internals::SavedVariable> saved_;
};

}  // namespace torch_tileops::ops
