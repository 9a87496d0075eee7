#include "ops/runtime/in_place.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/csrc/autograd/variable.h>
#include <torch/library.h>

#include "ops/checks/types.h"
#include "ops/atomics/checks.h"
#include "ops/checks/overlap.h"

namespace torch_tileops::ops {
namespace {

// The target is always the first argument.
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
  torch::autograd::impl::bump_version(target);
}

}  // namespace

InPlace::InPlace(const char* name, const at::Tensor& target) : name_(name), target_(target) {
  check_no_self_overlap(name, target);
}

at::Tensor InPlace::read(const std::string& name, const at::Tensor& operand) const {
  if (!operand.defined()) return operand;
  check_no_overlap(name_, target_, name, operand);
  return resolved(operand);
}

c10::SmallVector<at::Tensor, kMaxParts> InPlace::read(const char* name, at::TensorList index,
                                                      bool is_tuple) const {
  c10::SmallVector<at::Tensor, kMaxParts> parts;
  for (const at::Tensor& part : index) {
    parts.push_back(read(name_of_part(parts.size(), is_tuple, name), part));
  }
  return parts;
}

at::Tensor InPlace::resolved(const at::Tensor& tensor) {
  return tensor.is_conj() || tensor.is_neg() ? tensor.clone() : tensor;
}

TORCH_LIBRARY_IMPL(torch_tileops, ADInplaceOrView, m) {
  const auto add = [&](const char* op) {
    m.impl(op, torch::CppFunction::makeFromBoxedFunction<move_version>());
  };
  add("scatter_reduce_");
  for (const UpdateInfo& update : kUpdates) {
    add(update.op);
    if (update.tile_op != nullptr) add(update.tile_op);
  }
}

}  // namespace torch_tileops::ops
