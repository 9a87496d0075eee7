// The atomic ops under the CPU, GPU and Meta keys.
#include <ATen/ops/empty.h>
#include <ATen/ops/scalar_tensor.h>
#include <torch/library.h>

#include "ops/checks/types.h"
#include "ops/atomics/checks.h"
#include "ops/runtime/context.h"
#include "ops/runtime/describe.h"
#include "ops/runtime/in_place.h"
#include "ops/declarations/registry.h"
#include "ops/checks/storage.h"
#include "ops/checks/type_code.h"

namespace torch_tileops::ops {
namespace {

using at::OptionalSymIntArrayRef;
using std::optional;
using std::string_view;

// Fake tensors reach a Meta kernel with its key forced on; plain meta tensors do not.
bool is_tracing() { return c10::impl::tls_is_dispatch_key_included(c10::DispatchKey::Meta); }

const bool* mask_data(const Tensor& mask) {
  return mask.defined() ? mask.const_data_ptr<bool>() : nullptr;
}

template <Place kPlace>
Tensor update_elements(Update update, const Tensor& target, TensorList index, const Tensor& values,
                       const Tensor& expected, const Tensor& mask, string_view memory_order,
                       string_view memory_scope, optional<bool> deterministic) {
  const AtomicCall checked(update, target, index, values, expected, mask, memory_order,
                           memory_scope);
  if constexpr (kPlace == Place::kMeta) {
    TORCH_CHECK_VALUE(checked.operation.order == MemoryOrder::kRelaxed || !is_tracing(),
                      "memory_order='", memory_order, "' cannot be traced, as compiled code may ",
                      "copy target or reorder writes; use 'relaxed', or call ", info_of(update).op,
                      " outside the compiled function");
    return at::empty_symint(checked.lanes, target.options());
  }
  const InPlace written("target", target);
  const auto parts = written.read("index", index, /*is_tuple=*/true);
  const Tensor operand = written.read(update == Update::kCas ? "desired" : "value", values);
  const Tensor compared = written.read("expected", expected);
  const Tensor gate = written.read("mask", mask);

  CallContext context(kPlace, target.device());
  Tensor old = context.empty(checked.lanes, target.scalar_type());
  if (old.numel() == 0) return old;
  if (target.numel() == 0) return compared.defined() ? old.copy_(compared) : old.zero_();
  written.update([&](const Tensor& plain) {
    const Atomic call = {checked.operation,
                         is_deterministic(deterministic),
                         plain.mutable_data_ptr(),
                         operand.const_data_ptr(),
                         compared.defined() ? compared.const_data_ptr() : nullptr,
                         mask_data(gate),
                         old.mutable_data_ptr(),
                         describe_lanes(checked.lanes, plain, parts, operand, compared, gate)};
    context.record(context.backend().atomic(call, context));
  });
  return old;
}

template <Place kPlace, Update kUpdate>
Tensor atomic(Tensor& target, TensorList index, const Tensor& value, const optional<Tensor>& mask,
              string_view memory_order, string_view memory_scope, optional<bool> deterministic) {
  return update_elements<kPlace>(kUpdate, target, index, value, {}, mask.value_or(Tensor()),
                                 memory_order, memory_scope, deterministic);
}

template <Place kPlace>
Tensor atomic_cas(Tensor& target, TensorList index, const Tensor& expected, const Tensor& desired,
                  const optional<Tensor>& mask, string_view memory_order, string_view memory_scope,
                  optional<bool> deterministic) {
  return update_elements<kPlace>(Update::kCas, target, index, desired, expected,
                                 mask.value_or(Tensor()), memory_order, memory_scope,
                                 deterministic);
}

void update_tiles(Place place, Update update, const Tensor& target, TensorList tile_index,
                  const Tensor& tiles, OptionalSymIntArrayRef step, const Tensor& mask,
                  optional<bool> deterministic) {
  const Tiling tiling = check_tile_atomic(update, target, tile_index, tiles, step, mask);
  if (place == Place::kMeta) return;
  const InPlace written("target", target);
  const auto parts = written.read("tile_index", tile_index, /*is_tuple=*/true);
  const Tensor operand = written.read("tiles", tiles);
  const Tensor gate = written.read("mask", mask);

  CallContext context(place, target.device());
  if (tiles.numel() == 0 || target.numel() == 0) return;
  written.update([&](const Tensor& plain) {
    const Operation operation = {update, kernel_type(target.scalar_type())};
    const TileAtomic call = {operation, operation.rounds() && is_deterministic(deterministic),
                             plain.mutable_data_ptr(), operand.const_data_ptr(),
                             describe_tiles(tiling, plain, parts, operand, gate)};
    context.record(context.backend().tile_atomic(call, context));
  });
}

template <Place kPlace, Update kUpdate>
void tile_atomic(Tensor& target, TensorList tile_index, const Tensor& tiles,
                 OptionalSymIntArrayRef step, const optional<Tensor>& mask,
                 optional<bool> deterministic) {
  update_tiles(kPlace, kUpdate, target, tile_index, tiles, step, mask.value_or(Tensor()),
               deterministic);
}

template <Place kPlace>
Tensor gather_tiles(const Tensor& source, TensorList tile_index, c10::SymIntArrayRef tile_shape,
                    OptionalSymIntArrayRef step, const at::Scalar& fill_value,
                    optional<bool> /*deterministic*/) {
  check_movable_type("source", source);
  check_number("fill_value", fill_value, source.scalar_type());
  const Tiling tiling("source", source, tile_index, tile_shape, step);
  if constexpr (kPlace == Place::kMeta) return at::empty_symint(tiling.tiles(), source.options());

  CallContext context(kPlace, source.device());
  Tensor tiles = context.empty(tiling.tiles(), source.scalar_type());
  if (tiles.numel() == 0 || source.numel() == 0) return tiles.fill_(fill_value);
  const TileGather call = {tiles.mutable_data_ptr(), source.const_data_ptr(),
                           static_cast<int>(source.element_size()),
                           bits_of(fill_value, source.scalar_type()),
                           describe_tiles(tiling, source, tile_index, tiles, {})};
  context.record(context.backend().tile_gather(call, context));
  return tiles;
}

// A Python number as an operand. A symbolic one is checked here when the traced program runs.
Tensor constant(const at::Scalar& value, TypeCode dtype, c10::Device device, string_view name) {
  const at::ScalarType type = type_of(dtype);
  check_number(name, value, type);
  return at::scalar_tensor(value, at::TensorOptions(type).device(device));
}

const Registration kAtomicKernels = [](torch::Library& m, auto place) {
  constexpr Place kPlace = decltype(place)::value;
  for_each_update([&]<Update kUpdate>() {
    add_kernel<atomic<kPlace, kUpdate>>(m, info_of(kUpdate).op);
    if constexpr (info_of(kUpdate).tile_op != nullptr) {
      add_kernel<tile_atomic<kPlace, kUpdate>>(m, info_of(kUpdate).tile_op);
    }
  });
  add_kernel<atomic_cas<kPlace>>(m, "atomic_cas");
  add_kernel<gather_tiles<kPlace>>(m, "gather_tiles");
};

}  // namespace

TORCH_LIBRARY_IMPL(torch_tileops, CompositeExplicitAutograd, m) {
  m.impl("_constant", TORCH_FN(constant));
}

}  // namespace torch_tileops::ops
