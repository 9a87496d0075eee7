// The ops under the autocast keys. Each follows its stock counterpart; the others pass through.
#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <algorithm>

#include "ops/checks/storage.h"

namespace torch_tileops::ops {
namespace {

enum class Cast : std::uint8_t { kToFloat32, kToWidest };

// As in PyTorch, float64 is left alone.
bool is_castable(const c10::IValue& argument) {
  return argument.isTensor() && argument.toTensor().is_floating_point() &&
         argument.toTensor().scalar_type() != at::kDouble;
}

template <Cast kCast>
void cast_and_call(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const c10::impl::ExcludeDispatchKeyGuard guard(c10::autocast_dispatch_keyset);
  const auto first = stack->end() - std::ssize(op.schema().arguments());
  std::optional<at::ScalarType> type;
  if (kCast == Cast::kToFloat32) type = at::kFloat;
  std::for_each(first, stack->end(), [&](const c10::IValue& argument) {
    if (!is_castable(argument)) return;
    const at::ScalarType own = argument.toTensor().scalar_type();
    type = c10::promoteTypes(type.value_or(own), own);
  });
  auto argument = first;
  for (const c10::Argument& declared : op.schema().arguments()) {
    if (is_castable(*argument)) {
      check_storage(declared.name(), argument->toTensor());
      *argument = argument->toTensor().to(type.value_or(at::kFloat));
    }
    ++argument;
  }
  op.callBoxed(stack);
}

template <Cast kCast>
void register_cast(torch::Library& m, const char* name) {
  m.impl(name, torch::CppFunction::makeFromBoxedFunction<cast_and_call<kCast>>());
}

}  // namespace

TORCH_LIBRARY_IMPL(torch_tileops, AutocastCPU, m) {
  register_cast<Cast::kToWidest>(m, "scatter_reduce");
}

TORCH_LIBRARY_IMPL(torch_tileops, AutocastCUDA, m) {
  register_cast<Cast::kToWidest>(m, "scatter_reduce");
  for (const char* name : {"scatter_softmax", "scatter_log_softmax", "scatter_logsumexp"}) {
    register_cast<Cast::kToFloat32>(m, name);
  }
}

}  // namespace torch_tileops::ops
