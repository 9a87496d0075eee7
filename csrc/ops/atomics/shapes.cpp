#include "ops/atomics/shapes.h"

namespace torch_tileops::ops {
namespace {

Shape shape_of_coordinates(const IndexRef& index, const char* target_name, const Tensor& target) {
  TORCH_CHECK_VALUE(std::ssize(index.parts) == target.dim(), index.name,
                    " must have one part per axis of ", target_name, " (shape ", target.sym_sizes(),
                    "), but has ", index.parts.size());
  return index.shape();
}

void check_broadcasts_to(const char* name, const Tensor& operand, const IndexRef& index,
                         SymIntArrayRef shape) {
  const std::optional<Shape> both = broadcast(operand.sym_sizes(), shape);
  TORCH_CHECK_VALUE(both && expect_equal(*both, shape), name, " must broadcast to the shape of ",
                    index.name, " (", shape, "), but has shape ", operand.sym_sizes());
}

void check_mask(const Tensor& mask, const IndexRef& index, SymIntArrayRef shape) {
  if (!mask.defined()) return;
  TORCH_CHECK_TYPE(mask.scalar_type() == at::kBool, "mask must be torch.bool, but is ",
                   name_of(mask.scalar_type()));
  check_broadcasts_to("mask", mask, index, shape);
}

Shape checked_entries(const auto& call,
                      std::initializer_list<std::pair<const char*, Tensor>> operands) {
  Shape entries = shape_of_coordinates(call.index, "target", call.target);
  for (const auto& [name, operand] : operands) {
    check_same_type("target", call.target, name, operand);
    check_broadcasts_to(name, operand, call.index, entries);
  }
  check_mask(call.mask, call.index, entries);
  return entries;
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

Tiling checked_tiling(const char* target_name, const Tensor& target, Shape batch,
                      SymIntArrayRef tile_shape, at::OptionalSymIntArrayRef step) {
  check_one_per_axis("tile_shape", tile_shape, 0, target_name, target);
  Tiling tiling = {std::move(batch), to_shape(tile_shape), to_shape(step ? *step : tile_shape)};
  if (step) {
    check_one_per_axis("step", *step, 1, target_name, target);
  } else {
    for (SymInt& size : tiling.step) size = size.max(1);
  }
  return tiling;
}

}  // namespace

Shape entries_of(const AtomicCall& call) { return checked_entries(call, {{"value", call.value}}); }

Shape entries_of(const CasCall& call) {
  return checked_entries(call, {{"expected", call.expected}, {"desired", call.desired}});
}

Tiling tiling_of(const TileAtomicCall& call) {
  const Tensor& target = call.target;
  check_same_type("target", target, "tiles", call.tiles);
  const Shape batch = shape_of_coordinates(call.tile_index, "target", target);
  const SymIntArrayRef sizes = call.tiles.sym_sizes();
  TORCH_CHECK_VALUE(call.tiles.dim() == std::ssize(batch) + target.dim() &&
                        expect_equal(sizes.slice(0, batch.size()), batch),
                    "tiles must have the shape of tile_index (", SymIntArrayRef(batch),
                    ") and then one axis per axis of target (", target.dim(), "), but has shape ",
                    sizes);
  check_mask(call.mask, call.tile_index, batch);
  return checked_tiling("target", target, batch, sizes.slice(batch.size()), call.step);
}

Tiling tiling_of(const GatherTilesCall& call) {
  return checked_tiling("source", call.source,
                        shape_of_coordinates(call.tile_index, "source", call.source),
                        call.tile_shape, call.step);
}

}  // namespace torch_tileops::ops
