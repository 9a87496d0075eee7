#include "ops/atomics/checks.h"

#include "ops/checks/types.h"

namespace torch_tileops::ops {
namespace {

using c10::SymIntArrayRef;

MemoryOrder parse_order(std::string_view name) {
  if (name == "relaxed") return MemoryOrder::kRelaxed;
  if (name == "acquire") return MemoryOrder::kAcquire;
  if (name == "release") return MemoryOrder::kRelease;
  TORCH_CHECK_VALUE(name == "acq_rel",
                    "memory_order must be 'relaxed', 'acquire', 'release' or 'acq_rel', but is '",
                    name, "'");
  return MemoryOrder::kAcqRel;
}

MemoryScope parse_scope(std::string_view name) {
  TORCH_CHECK_VALUE(
      name == "device" || name == "system",
      "memory_scope must be 'device' or 'system' (a call spans many blocks), but is '", name, "'");
  return name == "device" ? MemoryScope::kDevice : MemoryScope::kSystem;
}

void check_target_type(const char* op, Update update, const Tensor& target) {
  const at::ScalarType type = target.scalar_type();
  const bool takes_floats = info_of(update).takes_floats;
  TORCH_CHECK_TYPE(is_index_type(type) || (takes_floats && is_float_type(type)), op,
                   " needs a target of int8, uint8, int16, uint16, int32, uint32",
                   takes_floats ? ", int64, float16, bfloat16, float32 or float64" : " or int64",
                   ", but it is ", name_of(type));
}

Shape check_parts(const char* name, TensorList index, const char* target_name,
                  const Tensor& target) {
  TORCH_CHECK_VALUE(std::ssize(index) == target.dim(), name, " must have one part per axis of ",
                    target_name, " (shape ", target.sym_sizes(), "), but has ", index.size());
  check_index(index, /*is_tuple=*/true, name);
  check_same_device(target_name, target, index, /*is_tuple=*/true, name);
  return broadcast_parts(index, name);
}

void check_operand(const char* name, const Tensor& operand, const Tensor& target) {
  TORCH_CHECK_TYPE(operand.scalar_type() == target.scalar_type(), name,
                   " must have the type of target (", name_of(target.scalar_type()), "), but is ",
                   name_of(operand.scalar_type()));
  check_on_device_of("target", target, name, operand);
}

void check_mask(const Tensor& mask, const Tensor& target, SymIntArrayRef lanes,
                const char* index_name) {
  if (!mask.defined()) return;
  TORCH_CHECK_TYPE(mask.scalar_type() == at::kBool, "mask must be torch.bool, but is ",
                   name_of(mask.scalar_type()));
  check_on_device_of("target", target, "mask", mask);
  check_broadcasts_to("mask", mask, index_name, lanes);
}

void check_one_per_axis(const char* name, SymIntArrayRef sizes, int64_t least,
                        const char* target_name, const Tensor& target) {
  TORCH_CHECK_VALUE(std::ssize(sizes) == target.dim(), name, " must hold one int per axis of ",
                    target_name, " (shape ", target.sym_sizes(), "), but is ", sizes);
  for (const c10::SymInt& size : sizes) {
    TORCH_CHECK_VALUE(expect(size.sym_ge(least)), name, " must hold ints of ", least,
                      " or more, but is ", sizes);
  }
}

}  // namespace

AtomicCall::AtomicCall(Update update, const Tensor& target, TensorList index, const Tensor& values,
                       const Tensor& expected, const Tensor& mask, std::string_view memory_order,
                       std::string_view memory_scope) {
  check_target_type(info_of(update).op, update, target);
  operation = {update, kernel_type(target.scalar_type()), parse_order(memory_order),
               parse_scope(memory_scope)};
  lanes = check_parts("index", index, "target", target);
  const auto check_values = [&](const char* name, const Tensor& operand) {
    check_operand(name, operand, target);
    check_broadcasts_to(name, operand, "index", lanes);
  };
  if (expected.defined()) check_values("expected", expected);
  check_values(update == Update::kCas ? "desired" : "value", values);
  check_mask(mask, target, lanes, "index");
}

Tiling::Tiling(const char* target_name, const Tensor& target, TensorList tile_index,
               SymIntArrayRef tile_shape, at::OptionalSymIntArrayRef given_step)
    : batch(check_parts("tile_index", tile_index, target_name, target)),
      tile(tile_shape.begin(), tile_shape.end()),
      step(tile) {
  check_one_per_axis("tile_shape", tile_shape, 0, target_name, target);
  if (!given_step) {
    for (c10::SymInt& size : step) size = size.max(1);
    return;
  }
  check_one_per_axis("step", *given_step, 1, target_name, target);
  step.assign(given_step->begin(), given_step->end());
}

Shape Tiling::tiles() const {
  Shape shape = batch;
  shape.append(tile.begin(), tile.end());
  return shape;
}

Tiling check_tile_atomic(Update update, const Tensor& target, TensorList tile_index,
                         const Tensor& tiles, at::OptionalSymIntArrayRef step, const Tensor& mask) {
  check_target_type(info_of(update).tile_op, update, target);
  check_operand("tiles", tiles, target);
  const Shape batch = check_parts("tile_index", tile_index, "target", target);
  const SymIntArrayRef sizes = tiles.sym_sizes();
  TORCH_CHECK_VALUE(tiles.dim() == std::ssize(batch) + target.dim() &&
                        expect_equal(sizes.slice(0, batch.size()), batch),
                    "tiles must have the shape of tile_index (", SymIntArrayRef(batch),
                    ") and then one axis per axis of target (", target.dim(), "), but has shape ",
                    sizes);
  check_mask(mask, target, batch, "tile_index");
  return {"target", target, tile_index, sizes.slice(batch.size()), step};
}

}  // namespace torch_tileops::ops
