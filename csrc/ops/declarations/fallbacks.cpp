#include "ops/declarations/fallbacks.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/stack.h>

#include <algorithm>
#include <vector>

#include "ops/checks/storage.h"
#include "ops/pytorch/internals.h"

namespace torch_tileops::ops {
namespace {

using internals::GradientBatch;
using torch::jit::Stack;

// Takes the arguments of `op` off the stack.
Stack pop_arguments(const c10::OperatorHandle& op, Stack* stack) {
  return torch::jit::pop(*stack, op.schema().arguments().size());
}

// `arguments`, with change(its argument in the schema, tensor) in place of each tensor.
template <class Change>
Stack with_each_tensor(const c10::OperatorHandle& op, Stack arguments, Change change) {
  for (size_t number = 0; number < arguments.size(); ++number) {
    const c10::Argument& declared = op.schema().arguments()[number];
    c10::IValue& argument = arguments[number];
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

// Batched gradients take one call per member, as for PyTorch's own scatters. Its fallback takes no
// lists of tensors.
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
    for (size_t result = 0; result < call.size(); ++result) {
      results[result].push_back(call[result].toTensor());
    }
  }
  for (const std::vector<Tensor>& members : results) {
    stack->emplace_back(batch.from_stack(at::stack(members)));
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

// Tells autograd that the first argument has changed.
void move_version(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                  torch::jit::Stack* stack) {
  const at::Tensor target = torch::jit::peek(*stack, 0, op.schema().arguments().size()).toTensor();
  // Moving the version would refuse it too, but only once it has changed.
  TORCH_CHECK(!target.is_inference() || c10::InferenceMode::is_enabled(),
              op.schema().arguments()[0].name(),
              " is an inference tensor, which cannot change outside inference mode");
  {
    const at::AutoDispatchBelowADInplaceOrView guard;
    op.redispatchBoxed(keys & c10::after_ADInplaceOrView_keyset, stack);
  }
  internals::bump_version(target);
}

}  // namespace

void add_fallbacks(torch::Library& m, const c10::FunctionSchema& schema) {
  using Function = torch::CppFunction;
  const char* name = schema.name().c_str();
  m.impl(name, torch::dispatch(c10::DispatchKey::Batched,
                               Function::makeFromBoxedFunction<call_per_member>()));
  if (schema.is_mutable()) {
    m.impl(name, torch::dispatch(c10::DispatchKey::ADInplaceOrView,
                                 Function::makeFromBoxedFunction<move_version>()));
  }
  for (const auto key : {c10::DispatchKey::Conjugate, c10::DispatchKey::Negative}) {
    // An op that writes in place resolves its operands itself; see runtime/in_place.h.
    m.impl(name, torch::dispatch(key, schema.is_mutable()
                                          ? Function::makeFallthrough()
                                          : Function::makeFromBoxedFunction<resolve_and_call>()));
  }
}

}  // namespace torch_tileops::ops
