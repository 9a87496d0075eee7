// What the kernels under the Autograd key share. They are written as PyTorch's own generated ones
// are: a Node for reverse mode and a tangent for forward mode. Unlike an autograd::Function, that
// works under torch.func.
#pragma once

#include <functional>
#include <utility>

#include "ops/autograd/backward_node.h"
#include "ops/declarations/op.h"

namespace torch_tileops::ops {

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

inline bool is_differentiated(const Tensor& operand) {
  return internals::compute_requires_grad(operand) || internals::tangent_of(operand).defined();
}

template <class Call>
bool has_differentiated_operand(const Call& call) {
  bool is_found = false;
  call.for_each_tensor([&](const char* /*name*/, const Tensor& operand) {
    is_found = is_found || is_differentiated(operand);
  });
  return is_found;
}

template <class Call>
auto below_autograd(const Op<Call>& op, c10::DispatchKeySet keys, const Call& call) {
  const at::AutoDispatchBelowAutograd guard;
  return op.redispatch(keys & c10::after_autograd_keyset, call);
}

// Of several results, the first is the differentiable one.
inline const Tensor& first_result(const Tensor& result) { return result; }
inline const Tensor& first_result(const std::tuple<Tensor, Tensor>& results) {
  return std::get<0>(results);
}

// The Autograd kernel of an op that returns new tensors, from derive(call, results).
template <class Call, class Derive>
auto with_derivative(const Op<Call>& op, Derive derive) {
  return [&op, derive](c10::DispatchKeySet keys, const Call& call) {
    auto results = below_autograd(op, keys, call);
    if (has_differentiated_operand(call)) derive(call, results).attach_to(first_result(results));
    return results;
  };
}

template <class Call, class Derive>
void add_derivative(torch::Library& m, const Op<Call>& op, Derive derive) {
  op.add(m, c10::DispatchKey::Autograd, with_derivative(op, derive));
}

// For an op that writes its first operand. derive(call) comes first, and may change the options.
template <class Call, class Derive>
void add_derivative_in_place(torch::Library& m, const Op<Call>& op, Derive derive) {
  using Result = typename Call::Result;
  op.add(m, c10::DispatchKey::Autograd, [&op, derive](c10::DispatchKeySet keys, Call& call) {
    if (!has_differentiated_operand(call)) return below_autograd(op, keys, call);
    op.check(call);
    if constexpr (std::is_void_v<Result>) {
      derive(call).attach_around([&] { below_autograd(op, keys, call); });
    } else {
      Result result;
      derive(call).attach_around([&] { result = below_autograd(op, keys, call); });
      return result;
    }
  });
}

// Of a call whose index names nothing: the first input, if any, passes, and the second is not read.
struct IdleDerivative {
  Shape result_shape, unread_shape;

  void fields(auto& archive) { archive.values(result_shape, unread_shape); }

  Tensors pull(const Tensor& gradient, Wanted wanted) const {
    return {wanted[0] ? gradient : Tensor(),
            wanted[1] ? gradient.new_zeros_symint(unread_shape) : Tensor()};
  }

  Tensor push(TensorList tangents) const {
    return tangents[0].defined() ? tangents[0].clone() : tangents[1].new_zeros_symint(result_shape);
  }
};

}  // namespace torch_tileops::ops
