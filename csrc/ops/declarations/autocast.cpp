#include "ops/declarations/autocast.h"

#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <algorithm>

#include "ops/checks/storage.h"
#include "ops/pytorch/internals.h"

namespace torch_tileops::ops {
namespace {

// As in PyTorch, float64 is left alone.
bool is_castable(const c10::IValue& argument) {
  return argument.isTensor() && argument.toTensor().is_floating_point() &&
         argument.toTensor().scalar_type() != at::kDouble;
}

template <bool kIsAtLeastFloat32>
void cast_and_call(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const internals::WithoutKeys guard(c10::autocast_dispatch_keyset);
  const auto first = stack->end() - std::ssize(op.schema().arguments());
  // A weight may be of any float type, and does not change the result's.
  const std::optional<int> weight = op.schema().argumentIndexWithName("weight");
  const auto is_cast = [&](const c10::IValue& argument) {
    return is_castable(argument) && !(weight && &argument == &first[*weight]);
  };
  std::optional<at::ScalarType> type;
  if (kIsAtLeastFloat32) type = at::kFloat;
  std::for_each(first, stack->end(), [&](const c10::IValue& argument) {
    if (!is_cast(argument)) return;
    const at::ScalarType own = argument.toTensor().scalar_type();
    type = c10::promoteTypes(type.value_or(own), own);
  });
  auto argument = first;
  for (const c10::Argument& declared : op.schema().arguments()) {
    if (is_cast(*argument)) {
      check_storage(declared.name(), argument->toTensor());
      *argument = argument->toTensor().to(type.value_or(at::kFloat));
    }
    ++argument;
  }
  op.callBoxed(stack);
}

}  // namespace

void add_autocast(torch::Library& m, const char* op, Autocast rule) {
  using Function = torch::CppFunction;
  using Key = c10::DispatchKey;
  if (rule == Autocast::kFloat32OnGpu) {
    m.impl(op, Key::AutocastCUDA, Function::makeFromBoxedFunction<cast_and_call<true>>());
  } else if (rule == Autocast::kWidest) {
    for (const Key key : {Key::AutocastCPU, Key::AutocastCUDA}) {
      m.impl(op, key, Function::makeFromBoxedFunction<cast_and_call<false>>());
    }
  }
}

}  // namespace torch_tileops::ops
