// tile_atomic_add and its kin, and gather_tiles.
#include <ATen/ops/empty.h>
#include <c10/core/CPUAllocator.h>

#include "ops/atomics/shapes.h"
#include "ops/declarations/public_calls.h"
#include "ops/runtime/context.h"
#include "ops/runtime/describe.h"
#include "ops/runtime/in_place.h"

namespace torch_tileops::ops {
namespace {

// Shared, mapped, pinned and borrowed memory all have deleters of their own.
bool is_private(const Tensor& tensor) {
  return tensor.storage().data_ptr().get_deleter() == c10::GetDefaultCPUAllocator()->raw_deleter();
}

void update_tiles(DeviceKind kind, Update update, const TileAtomicCall& call) {
  const Tensor& target = call.target;
  const Tiling tiling = tiling_of(call);
  if (kind == DeviceKind::kMeta) return;
  const InPlace written("target", target);
  const auto parts = written.read(call.tile_index);
  const Tensor tiles = written.read("tiles", call.tiles);
  const Tensor mask = written.read("mask", call.mask);

  CallContext context(kind, target.device());
  if (tiles.numel() == 0 || target.numel() == 0) return;
  written.update([&](const Tensor& plain) {
    const Operation operation = {update, kernel_type(target.scalar_type())};
    const TileAtomic atomic = {operation,
                               operation.rounds() && is_deterministic(call.deterministic),
                               is_private(plain),
                               plain.mutable_data_ptr(),
                               tiles.const_data_ptr(),
                               describe_tiles(tiling, plain, parts, tiles, mask)};
    context.record(context.backend().tile_atomic(atomic, context));
  });
}

Tensor gather_tiles(DeviceKind kind, const GatherTilesCall& call) {
  const Tensor& source = call.source;
  const Tiling tiling = tiling_of(call);
  if (kind == DeviceKind::kMeta) return at::empty_symint(tiling.tiles(), source.options());

  CallContext context(kind, source.device());
  Tensor tiles = context.empty(tiling.tiles(), source.scalar_type());
  if (tiles.numel() == 0 || source.numel() == 0) return tiles.fill_(call.fill_value);
  const TileGather gather = {tiles.mutable_data_ptr(), source.const_data_ptr(),
                             static_cast<int>(source.element_size()),
                             bits_of(call.fill_value, source.scalar_type()),
                             describe_tiles(tiling, source, call.tile_index.parts, tiles, {})};
  context.record(context.backend().tile_gather(gather, context));
  return tiles;
}

arg::Step step_from(at::OptionalIntArrayRef step) {
  return step.has_value() ? arg::Step{c10::fromIntArrayRefSlow(*step)} : arg::Step{};
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(torch_tileops, m) {
  for (const auto& op : kTileAtomicOps) {
    op.add_kernel(m, [update = op.update](DeviceKind kind, const TileAtomicCall& call) {
      update_tiles(kind, update, call);
    });
  }
  kGatherTiles.add_kernel(m, gather_tiles);
}

}  // namespace torch_tileops::ops

namespace torch_tileops {

void TileAtomicOp::operator()(at::Tensor target, at::TensorList tile_index, const at::Tensor& tiles,
                              const TileOptions& options) const {
  using namespace ops;
  named(kTileAtomicOps, name_)(
      arg::WrittenTarget{std::move(target)}, arg::TileIndex{{tile_index}}, arg::Tiles{tiles},
      options.step ? step_from(*options.step) : arg::Step{},
      arg::Mask{options.mask.value_or(Tensor())}, arg::Deterministic{options.deterministic});
}

at::Tensor gather_tiles(const at::Tensor& source, at::TensorList tile_index,
                        at::IntArrayRef tile_shape, at::OptionalIntArrayRef step,
                        const at::Scalar& fill_value, std::optional<bool> deterministic) {
  using namespace ops;
  return kGatherTiles(arg::Source{source}, arg::TileIndex{{tile_index}},
                      arg::TileShape{c10::fromIntArrayRefSlow(tile_shape)}, step_from(step),
                      arg::GatherFill{fill_value}, arg::Deterministic{deterministic});
}

}  // namespace torch_tileops
