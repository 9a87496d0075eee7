// The atomic ops under the Autograd key. The updated target has the derivative
//
//   d target = own_factor * d earlier + shared_factor * sum(lane_factor * d values)
#include <ATen/OpMathType.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/complex.h>
#include <ATen/ops/imag.h>
#include <ATen/ops/real.h>
#include <ATen/ops/where.h>
#include <torch/library.h>

#include "ops/atomics/checks.h"
#include "ops/autograd/derivative.h"
#include "ops/autograd/jacobian.h"
#include "ops/declarations/ops.h"

namespace torch_tileops::ops {
namespace {

using at::OptionalSymIntArrayRef;
using c10::SymIntArrayRef;
using std::optional;
using std::string_view;

// The shapes of a call on elements, or on tiles if it has a `tile`.
struct Geometry {
  Shape target;
  Shape lanes;  // With the tile's axes.
  Shape tile, step;
  optional<bool> deterministic;

  void fields(auto& archive) { archive.values(target, lanes, tile, step, deterministic); }
};

// The maps between a call's lanes and its target. All are ops, so higher orders come for free.
class Placement {
 public:
  Placement(const Geometry& geometry, TensorList index, const Tensor& mask)
      : geometry_(geometry), index_(index), mask_(mask) {}

  // Lanes that do not count get 0.
  Tensor gather(const Tensor& target) const {
    Tensor lanes = is_tiled() ? gather_tiles_op().call(target, index_, geometry_.tile,
                                                       geometry_.step, 0, geometry_.deterministic)
                              : gather_op().call(target, 0, index_, true, 0, "skip",
                                                 geometry_.deterministic, {});
    if (!mask_.defined()) return lanes;
    Tensor mask = mask_;
    for (size_t axis = 0; axis < geometry_.tile.size(); ++axis) mask = mask.unsqueeze(-1);
    return at::where(mask, lanes, lanes.new_zeros({}));
  }

  template <Update kUpdate>
  Tensor updated(Tensor target, const Tensor& lanes) const {
    const optional<Tensor> mask = mask_.defined() ? optional(mask_) : std::nullopt;
    if (is_tiled()) {
      tile_atomic_op<kUpdate>().call(target, index_, lanes, geometry_.step, mask,
                                     geometry_.deterministic);
    } else {
      atomic_op<kUpdate>().call(target, index_, lanes, mask, "relaxed", "device",
                                geometry_.deterministic);
    }
    return target;
  }

  // Half types would stall.
  Tensor sum(const Tensor& lanes) const {
    const Tensor wide = lanes.to(at::toOpMathType(lanes.scalar_type()));
    return updated<Update::kAdd>(zeros_for(wide), wide).to(lanes.scalar_type());
  }

  // A target that torch.vmap batches wherever it batches `lanes`, the index or the mask.
  Tensor zeros_for(const Tensor& lanes) const {
    Tensor seed = lanes.new_zeros({});
    for (const Tensor& part : index_) seed = seed + part.new_zeros({}, seed.options());
    if (mask_.defined()) seed = seed + mask_.new_zeros({}, seed.options());
    return seed.new_zeros_symint(geometry_.target);
  }

 private:
  bool is_tiled() const { return !geometry_.tile.empty(); }

  const Geometry& geometry_;
  TensorList index_;
  const Tensor& mask_;
};

// What is kept of an update. Only an extreme needs the earlier target and the values.
struct UpdateCall {
  Update update;
  Geometry geometry;
  Tensor earlier, values, mask;
  Tensors index;
  Shape values_shape;

  void fields(auto& archive) {
    geometry.fields(archive);
    const bool is_tiled = !geometry.tile.empty();
    archive.operand("target", earlier);
    archive.operand(is_tiled ? "tiles" : "value", values);
    archive.operand("mask", mask);
    archive.operand(is_tiled ? "tile_index" : "index", index);
    archive.values(update, values_shape);
  }
};

struct UpdateJacobian {
  Placement placement;
  Factor own, shared, lane;

  explicit UpdateJacobian(const UpdateCall& call)
      : placement(call.geometry, call.index, call.mask) {
    if (call.update == Update::kXchg) differentiate_exchange(call.geometry, call.index[0]);
    if (call.update == Update::kMin || call.update == Update::kMax) {
      differentiate_extreme(call.update, call.earlier.detach(),
                            call.values.detach().expand_symint(call.geometry.lanes));
    }
  }

 private:
  // The call ran in order, so the last lane stayed.
  void differentiate_exchange(const Geometry& geometry, const Tensor& like) {
    const Tensor numbers =
        (at::arange(product(geometry.lanes), like.options().dtype(at::kLong)) + 1)
            .view_symint(geometry.lanes);
    const Tensor latest = placement.updated<Update::kMax>(placement.zeros_for(numbers), numbers);
    own.mask = latest == 0;
    lane.mask = placement.gather(latest) == numbers;
  }

  void differentiate_extreme(Update update, const Tensor& earlier, const Tensor& values) {
    const Tensor start = placement.zeros_for(values) + earlier;
    const Tensor best = update == Update::kMax ? placement.updated<Update::kMax>(start, values)
                                               : placement.updated<Update::kMin>(start, values);
    own.mask = ties(earlier, best);
    lane.mask = ties(values, placement.gather(best));
    own.over = shared.over = placement.sum(lane.mask.to(at::kLong)) + own.mask;
  }
};

struct UpdateDerivative : UpdateCall {
  Tensors pull(const Tensor& gradient, Wanted wanted) const {
    const UpdateJacobian jacobian(*this);
    Tensors results(2);
    if (wanted[0]) results[0] = jacobian.own(gradient);
    if (wanted[1]) {
      results[1] = jacobian.lane(jacobian.placement.gather(jacobian.shared(gradient)))
                       .sum_to_size_symint(values_shape);
    }
    return results;
  }

  Tensor push(TensorList tangents) const {
    const UpdateJacobian jacobian(*this);
    if (!tangents[1].defined()) return jacobian.own(tangents[0]).clone();
    const at::ScalarType type = tangents[1].scalar_type();
    const Tensor lanes = tangents[1].to(at::toOpMathType(type)).expand_symint(geometry.lanes);
    const Tensor added = jacobian.shared.of_sums(
        jacobian.lane(lanes), [&](const Tensor& terms) { return jacobian.placement.sum(terms); });
    return (tangents[0].defined() ? added + jacobian.own(tangents[0]) : added).to(type);
  }
};

struct GatherTilesDerivative {
  Geometry geometry;
  Tensors index;

  void fields(auto& archive) {
    geometry.fields(archive);
    archive.operand("tile_index", index);
  }

  Tensors pull(const Tensor& gradient, Wanted /*wanted*/) const {
    const Tensor no_mask;
    const Placement placement(geometry, index, no_mask);
    if (!gradient.is_complex()) return {placement.sum(gradient)};
    return {at::complex(placement.sum(at::real(gradient)), placement.sum(at::imag(gradient)))};
  }

  Tensor push(TensorList tangents) const {
    return Placement(geometry, index, {}).gather(tangents[0]);
  }
};

Derivative derivative_of(Update update, const Geometry& geometry, const Tensor& target,
                         TensorList index, const Tensor& values, const optional<Tensor>& mask) {
  const bool compares = update == Update::kMin || update == Update::kMax;
  return {"TileOpsAtomicBackward",
          {target, values},
          UpdateDerivative{{update, geometry, compares ? target : Tensor(),
                            compares ? values : Tensor(), mask.value_or(Tensor()), index.vec(),
                            shape_of(values)}}};
}

template <Update kUpdate>
Tensor atomic(DispatchKeySet keys, Tensor& target, TensorList index, const Tensor& value,
              const optional<Tensor>& mask, string_view memory_order, string_view memory_scope,
              optional<bool> deterministic) {
  Tensor old;
  const auto run = [&](optional<bool> is_ordered) {
    old = below_autograd(atomic_op<kUpdate>(), keys, target, index, value, mask, memory_order,
                         memory_scope, is_ordered);
  };
  if (!is_differentiated(target, value)) return run(deterministic), old;
  const AtomicCall call(kUpdate, target, index, value, {}, mask.value_or(Tensor()), memory_order,
                        memory_scope);
  const Geometry geometry = {shape_of(target), call.lanes, {}, {}, deterministic};
  derivative_of(kUpdate, geometry, target, index, value, mask).attach_around([&] {
    run(kUpdate == Update::kXchg ? true : deterministic);
  });
  return old;
}

Tensor atomic_cas(DispatchKeySet keys, Tensor& target, TensorList index, const Tensor& expected,
                  const Tensor& desired, const optional<Tensor>& mask, string_view memory_order,
                  string_view memory_scope, optional<bool> deterministic) {
  TORCH_CHECK(!is_differentiated(target, desired),
              "atomic_cas has no derivative, but target or desired needs one; detach them, or call "
              "it under torch.no_grad()");
  return below_autograd(atomic_cas_op(), keys, target, index, expected, desired, mask, memory_order,
                        memory_scope, deterministic);
}

template <Update kUpdate>
void tile_atomic(DispatchKeySet keys, Tensor& target, TensorList tile_index, const Tensor& tiles,
                 OptionalSymIntArrayRef step, const optional<Tensor>& mask,
                 optional<bool> deterministic) {
  const auto run = [&] {
    below_autograd(tile_atomic_op<kUpdate>(), keys, target, tile_index, tiles, step, mask,
                   deterministic);
  };
  if (!is_differentiated(target, tiles)) return run();
  const Tiling tiling =
      check_tile_atomic(kUpdate, target, tile_index, tiles, step, mask.value_or(Tensor()));
  const Geometry geometry = {shape_of(target), tiling.tiles(), tiling.tile, tiling.step,
                             deterministic};
  derivative_of(kUpdate, geometry, target, tile_index, tiles, mask).attach_around(run);
}

Tensor gather_tiles(DispatchKeySet keys, const Tensor& source, TensorList tile_index,
                    SymIntArrayRef tile_shape, OptionalSymIntArrayRef step,
                    const at::Scalar& fill_value, optional<bool> deterministic) {
  Tensor tiles = below_autograd(gather_tiles_op(), keys, source, tile_index, tile_shape, step,
                                fill_value, deterministic);
  if (!is_differentiated(source)) return tiles;
  const Tiling tiling("source", source, tile_index, tile_shape, step);
  const Geometry geometry = {shape_of(source), tiling.tiles(), tiling.tile, tiling.step,
                             deterministic};
  Derivative("TileOpsGatherTilesBackward", {source},
             GatherTilesDerivative{geometry, tile_index.vec()})
      .attach_to(tiles);
  return tiles;
}

}  // namespace

TORCH_LIBRARY_IMPL(torch_tileops, Autograd, m) {
  for_each_update([&]<Update kUpdate>() {
    m.impl(info_of(kUpdate).op, TORCH_FN(atomic<kUpdate>));
    if constexpr (info_of(kUpdate).tile_op != nullptr) {
      m.impl(info_of(kUpdate).tile_op, TORCH_FN(tile_atomic<kUpdate>));
    }
  });
  m.impl("atomic_cas", TORCH_FN(atomic_cas));
  m.impl("gather_tiles", TORCH_FN(gather_tiles));
}

}  // namespace torch_tileops::ops
