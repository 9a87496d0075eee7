#include "ops/declarations/fallbacks.h"

#include <ATen/LegacyBatchedTensorImpl.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/_add_batch_dim.h>
#include <ATen/ops/_remove_batch_dim.h>
#include <ATen/ops/stack.h>

#include <algorithm>
#include <vector>

#include "ops/checks/storage.h"

namespace torch_tileops::ops {
namespace {

using at::Tensor;
using torch::jit::Stack;

// Takes the arguments of `op` off the stack.
Stack pop_arguments(const c10::OperatorHandle& op, Stack* stack) {
  return torch::jit::pop(*stack, op.schema().arguments().size());
}

// `arguments`, with change(its argument in the schema, tensor) in place of each tensor.
template <class Change>
Stack with_each_tensor(const c10::OperatorHandle& op, Stack arguments, Change change) {
  for (size_t place = 0; place < arguments.size(); ++place) {
    const c10::Argument& declared = op.schema().arguments()[place];
    c10::IValue& argument = arguments[place];
    if (argument.isTensor()) {
      argument = change(declared, argument.toTensor());
    } else if (argument.isTensorList()) {
      std::vector<Tensor> tensors = argument.toTensorVector();
      for (Tensor& tensor : tensors) tensor = change(declared, tensor);
      argument = tensors;
    }
  }
  return arguments;
}

// One level of the vmap behind `is_grads_batched` and `vectorize`, which is not torch.vmap.
struct GradientBatch {
  int64_t level = -1;
  int64_t size = 0;

  // The innermost one that `tensor` is in.
  static GradientBatch of(const Tensor& tensor) {
    if (!at::isBatchedTensor(tensor)) return {};
    const at::BatchedTensorImpl* batched = at::unsafeGetBatchedImpl(tensor);
    const at::BatchDim axis = batched->bdims().back();
    return {axis.level(), batched->value().size(axis.dim())};
  }

  bool holds(const Tensor& tensor) const { return of(tensor).level == level; }

  Tensor member(const Tensor& tensor, int64_t number) const {
    return holds(tensor) ? at::_remove_batch_dim(tensor, level, size, 0).select(0, number) : tensor;
  }
};

// One call per member, as for PyTorch's own scatters. Its fallback takes no lists of tensors.
void call_per_member(const c10::OperatorHandle& op, Stack* stack) {
  GradientBatch batch;
  const Stack arguments =
      with_each_tensor(op, pop_arguments(op, stack), [&](const auto&, const Tensor& tensor) {
        if (GradientBatch::of(tensor).level > batch.level) batch = GradientBatch::of(tensor);
        return tensor;
      });
  TORCH_CHECK_VALUE(batch.size > 0, "a batch of gradients for ", op.schema().name(),
                    " must not be empty");
  std::vector<std::vector<Tensor>> results(op.schema().returns().size());
  for (int64_t number = 0; number < batch.size; ++number) {
    Stack call =
        with_each_tensor(op, arguments, [&](const c10::Argument& declared, const Tensor& tensor) {
          TORCH_CHECK_VALUE(declared.alias_info() == nullptr || batch.holds(tensor),
                            declared.name(), " must be batched for ", op.schema().name());
          return batch.member(tensor, number);
        });
    op.callBoxed(call);
    for (size_t place = 0; place < call.size(); ++place) {
      results[place].push_back(call[place].toTensor());
    }
  }
  for (const std::vector<Tensor>& members : results) {
    stack->emplace_back(at::_add_batch_dim(at::stack(members), 0, batch.level));
  }
}

// PyTorch's fallback would copy a lazily conjugated or negated tensor that has no memory.
void resolve_and_call(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) {
  const Stack arguments = with_each_tensor(op, pop_arguments(op, stack),
                                           [](const c10::Argument& declared, const Tensor& tensor) {
                                             if (!tensor.is_conj() && !tensor.is_neg())
                                               return tensor;
                                             check_storage(declared.name(), tensor);
                                             return tensor.clone();
                                           });
  stack->insert(stack->end(), arguments.begin(), arguments.end());
  op.redispatchBoxed(keys.remove(c10::DispatchKey::Conjugate).remove(c10::DispatchKey::Negative),
                     stack);
}

}  // namespace

void add_fallbacks(torch::Library& m, const c10::FunctionSchema& schema) {
  using Function = torch::CppFunction;
  const char* name = schema.name().c_str();
  m.impl(name, torch::dispatch(c10::DispatchKey::Batched,
                               Function::makeFromBoxedFunction<call_per_member>()));
  for (const auto key : {c10::DispatchKey::Conjugate, c10::DispatchKey::Negative}) {
    // An op that writes in place resolves its operands itself; see in_place.h.
    m.impl(name, torch::dispatch(key, schema.is_mutable()
                                          ? Function::makeFallthrough()
                                          : Function::makeFromBoxedFunction<resolve_and_call>()));
  }
}

}  // namespace torch_tileops::ops
