// What the kernels under the Autograd key share. They are written as PyTorch's own generated ones
// are: a Node for reverse mode and a tangent for forward mode. Unlike an autograd::Function, that
// works under torch.func.
#pragma once

#include <torch/csrc/autograd/VariableTypeUtils.h>
#include <torch/csrc/autograd/functions/utils.h>

#include <functional>
#include <utility>

#include "ops/autograd/backward_node.h"
#include "ops/runtime/index_errors.h"

namespace torch_tileops::ops {

using at::Tensor;
using at::TensorList;
using c10::DispatchKeySet;

Tensor tangent_of(const Tensor& tensor);

template <class... Operands>
bool is_differentiated(const Operands&... operands) {
  return torch::autograd::compute_requires_grad(operands...) ||
         (tangent_of(operands).defined() || ...);
}

template <class Op, class... Args>
auto below_autograd(const Op& op, DispatchKeySet keys, Args&&... args) {
  const at::AutoDispatchBelowAutograd guard;
  return op.redispatch(keys & c10::after_autograd_keyset, std::forward<Args>(args)...);
}

// A `Formula` is a struct with three methods:
//
//   fields(archive)          names all that it keeps; see record.h
//   pull(gradient, wanted)   from the result's gradient to one gradient per input
//   push(tangents)           from one tangent per input, some undefined, to the result's
class Derivative {
 public:
  // Some inputs may be undefined.
  template <class Formula>
  Derivative(const char* name, Tensors inputs, Formula formula)
      : name_(name),
        inputs_(std::move(inputs)),
        pullback_(pull<Formula>),
        pushforward_(push<Formula>) {
    saved_.reserve(record_.names.capacity());
    RecordWriter writer(record_, saved_);
    formula.fields(writer);
  }

  void attach_to(const Tensor& result) &&;
  // For an op whose result is its first input, which run() changes in place. A saved tensor that
  // is that input, or a view of the same base, is copied first.
  void attach_around(const std::function<void()>& run) &&;

 private:
  template <class Formula>
  static Tensors pull(const Record& record, TensorList saved, const Tensor& gradient,
                      Wanted wanted) {
    return restored<Formula>(record, saved).pull(gradient, wanted);
  }

  template <class Formula>
  static Tensor push(const Record& record, TensorList saved, TensorList tangents) {
    return restored<Formula>(record, saved).push(tangents);
  }

  auto new_node() const;
  bool requires_grad() const;
  // Undefined if no input has a tangent.
  Tensor result_tangent() const;

  const char* name_;
  Tensors inputs_, saved_;
  Record record_;
  Pullback pullback_;
  Tensor (*pushforward_)(const Record&, TensorList saved, TensorList tangents);
};

}  // namespace torch_tileops::ops
