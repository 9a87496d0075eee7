// atomic_add and its kin, which update single elements.
#include <ATen/ops/empty.h>
#include <ATen/ops/scalar_tensor.h>

#include "ops/atomics/shapes.h"
#include "ops/declarations/public_calls.h"
#include "ops/pytorch/internals.h"
#include "ops/runtime/context.h"
#include "ops/runtime/describe.h"
#include "ops/runtime/in_place.h"

namespace torch_tileops::ops {
namespace {

// `values` is a compare-and-swap's `desired`. `expected` is undefined in the other updates.
Tensor update_elements(DeviceKind kind, Update update, const auto& call, const char* values_name,
                       const Tensor& values, const Tensor& expected) {
  const Tensor& target = call.target;
  const Shape entries = entries_of(call);
  if (kind == DeviceKind::kMeta) {
    TORCH_CHECK_VALUE(call.memory_order == MemoryOrder::kRelaxed || !internals::is_tracing(),
                      "memory_order='", word_for(call.memory_order),
                      "' cannot be traced, as compiled code may ",
                      "copy target or reorder writes; use 'relaxed', or call the atomic outside "
                      "the compiled function");
    return at::empty_symint(entries, target.options());
  }
  const InPlace written("target", target);
  const auto parts = written.read(call.index);
  const Tensor operand = written.read(values_name, values);
  const Tensor compared = written.read("expected", expected);
  const Tensor mask = written.read("mask", call.mask);

  CallContext context(kind, target.device());
  Tensor old = context.empty(entries, target.scalar_type());
  if (old.numel() == 0) return old;
  if (target.numel() == 0) return compared.defined() ? old.copy_(compared) : old.zero_();
  written.update([&](const Tensor& plain) {
    const Atomic atomic = {
        {update, kernel_type(target.scalar_type()), call.memory_order, call.memory_scope},
        is_deterministic(call.deterministic),
        plain.mutable_data_ptr(),
        operand.const_data_ptr(),
        compared.defined() ? compared.const_data_ptr() : nullptr,
        mask.defined() ? mask.const_data_ptr<bool>() : nullptr,
        old.mutable_data_ptr(),
        describe_coordinates(entries, plain, parts, operand, compared, mask)};
    context.record(context.backend().atomic(atomic, context));
  });
  return old;
}

// A Python number as an operand. A symbolic one is checked here when the traced program runs.
Tensor constant(c10::DispatchKeySet /*keys*/, const ConstantCall& call) {
  check_number(call.name, call.value, call.dtype);
  return at::scalar_tensor(call.value, at::TensorOptions(call.dtype).device(call.device));
}

Tensor call_on_elements(const auto& op, const Tensor& target, TensorList index,
                        const AtomicOptions& options, auto... operands) {
  return op(arg::WrittenTarget{target}, arg::Coordinates{{index}},
            arg::Mask{options.mask.value_or(Tensor())},
            arg::Ordering{parse<MemoryOrder>(options.memory_order)},
            arg::Scope{parse<MemoryScope>(options.memory_scope)},
            arg::Deterministic{options.deterministic}, std::move(operands)...);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(torch_tileops, m) {
  for (const auto& op : kAtomicOps) {
    op.add_kernel(m, [update = op.update](DeviceKind kind, const AtomicCall& call) {
      return update_elements(kind, update, call, "value", call.value, {});
    });
  }
  kAtomicCas.add_kernel(m, [](DeviceKind kind, const CasCall& call) {
    return update_elements(kind, Update::kCas, call, "desired", call.desired, call.expected);
  });
  kConstant.add(m, c10::DispatchKey::CompositeExplicitAutograd, constant);
}

}  // namespace torch_tileops::ops

namespace torch_tileops {

// NOLINTBEGIN(performance-unnecessary-value-param): the installed header has these signatures.
at::Tensor AtomicOp::operator()(at::Tensor target, at::TensorList index, const at::Tensor& value,
                                const AtomicOptions& options) const {
  return ops::call_on_elements(ops::named(ops::kAtomicOps, name_), target, index, options,
                               ops::arg::Value{value});
}

at::Tensor atomic_cas(at::Tensor target, at::TensorList index, const at::Tensor& expected,
                      const at::Tensor& desired, const AtomicOptions& options) {
  return ops::call_on_elements(ops::kAtomicCas, target, index, options,
                               ops::arg::Expected{expected}, ops::arg::Desired{desired});
}
// NOLINTEND(performance-unnecessary-value-param)

}  // namespace torch_tileops
