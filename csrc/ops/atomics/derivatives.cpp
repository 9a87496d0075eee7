// The derivatives of the atomics. That of the updated target is
//
//   d target = own_factor * d earlier + shared_factor * sum(entry_factor * d values)
#include <ATen/OpMathType.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/complex.h>
#include <ATen/ops/imag.h>
#include <ATen/ops/real.h>
#include <ATen/ops/where.h>

#include "ops/atomics/shapes.h"
#include "ops/autograd/derivative.h"
#include "ops/autograd/jacobian.h"

namespace torch_tileops::ops {
namespace {

// The shapes of a call on elements, or on tiles if it has a `tile`.
struct Geometry {
  Shape target;
  Shape entries;  // With the tile's axes.
  Shape tile, step;
  std::optional<bool> deterministic;

  void fields(auto& archive) { archive.values(target, entries, tile, step, deterministic); }
};

// The maps between a call's entries and its target. All are ops, so higher orders come for free.
class CoordinateMaps {
 public:
  CoordinateMaps(const Geometry& geometry, TensorList index, const Tensor& mask)
      : geometry_(geometry), index_(index), mask_(mask) {}

  // Entries that do not count get 0.
  Tensor gather(const Tensor& target) const {
    const arg::Deterministic deterministic = {geometry_.deterministic};
    Tensor entries =
        is_tiled()
            ? kGatherTiles(arg::Source{target}, arg::TileIndex{{index_}},
                           arg::TileShape{geometry_.tile}, arg::Step{geometry_.step}, deterministic)
            : kGather(arg::Input{target}, arg::Index{{index_, /*is_tuple=*/true}}, arg::kSkip,
                      deterministic);
    if (!mask_.defined()) return entries;
    Tensor mask = mask_;
    for (size_t axis = 0; axis < geometry_.tile.size(); ++axis) mask = mask.unsqueeze(-1);
    return at::where(mask, entries, entries.new_zeros({}));
  }

  Tensor updated(Update update, Tensor target, const Tensor& entries) const {
    const auto call = [&](const auto& ops, auto... operands) {
      const auto& op =
          *std::ranges::find(ops, update, [](const auto& each) { return each.update; });
      op(arg::WrittenTarget{target}, arg::Mask{mask_}, arg::Deterministic{geometry_.deterministic},
         operands...);
    };
    if (is_tiled()) {
      call(kTileAtomicOps, arg::TileIndex{{index_}}, arg::Tiles{entries},
           arg::Step{geometry_.step});
    } else {
      call(kAtomicOps, arg::Coordinates{{index_}}, arg::Value{entries});
    }
    return target;
  }

  // In float32 for half types, whose sum would stop growing.
  Tensor sum(const Tensor& entries) const {
    const Tensor wide = entries.to(at::toOpMathType(entries.scalar_type()));
    return updated(Update::kAdd, zeros_for(wide), wide).to(entries.scalar_type());
  }

  // A target that torch.vmap batches wherever it batches `entries`, the index or the mask.
  Tensor zeros_for(const Tensor& entries) const {
    Tensor seed = entries.new_zeros({});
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
struct KeptUpdate {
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
  CoordinateMaps maps;
  Factor own, shared, entry;

  explicit UpdateJacobian(const KeptUpdate& call) : maps(call.geometry, call.index, call.mask) {
    if (call.update == Update::kXchg) differentiate_exchange(call.geometry, call.index[0]);
    if (call.update == Update::kMin || call.update == Update::kMax) {
      differentiate_extreme(call.update, call.earlier.detach(),
                            call.values.detach().expand_symint(call.geometry.entries));
    }
  }

 private:
  // The call ran in order, so each element holds the value of its last entry.
  void differentiate_exchange(const Geometry& geometry, const Tensor& like) {
    const Tensor numbers =
        (at::arange(product(geometry.entries), like.options().dtype(at::kLong)) + 1)
            .view_symint(geometry.entries);
    const Tensor latest = maps.updated(Update::kMax, maps.zeros_for(numbers), numbers);
    own.mask = latest == 0;
    entry.mask = maps.gather(latest) == numbers;
  }

  void differentiate_extreme(Update update, const Tensor& earlier, const Tensor& values) {
    const Tensor start = maps.zeros_for(values) + earlier;
    const Tensor best = maps.updated(update, start, values);
    own.mask = ties(earlier, best);
    entry.mask = ties(values, maps.gather(best));
    own.over = shared.over = maps.sum(entry.mask.to(at::kLong)) + own.mask;
  }
};

struct UpdateDerivative : KeptUpdate {
  Tensors pull(const Tensor& gradient, Wanted wanted) const {
    const UpdateJacobian jacobian(*this);
    Tensors results(2);
    if (wanted[0]) results[0] = jacobian.own(gradient);
    if (wanted[1]) {
      results[1] = jacobian.entry(jacobian.maps.gather(jacobian.shared(gradient)))
                       .sum_to_size_symint(values_shape);
    }
    return results;
  }

  Tensor push(TensorList tangents) const {
    const UpdateJacobian jacobian(*this);
    if (!tangents[1].defined()) return jacobian.own(tangents[0]).clone();
    const at::ScalarType type = tangents[1].scalar_type();
    const Tensor entries = tangents[1].to(at::toOpMathType(type)).expand_symint(geometry.entries);
    const Tensor added = jacobian.shared.of_sums(
        jacobian.entry(entries), [&](const Tensor& terms) { return jacobian.maps.sum(terms); });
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
    const CoordinateMaps maps(geometry, index, no_mask);
    if (!gradient.is_complex()) return {maps.sum(gradient)};
    return {at::complex(maps.sum(at::real(gradient)), maps.sum(at::imag(gradient)))};
  }

  Tensor push(TensorList tangents) const {
    return CoordinateMaps(geometry, index, {}).gather(tangents[0]);
  }
};

Derivative update_derivative(Update update, const Geometry& geometry, const auto& call,
                             const IndexRef& index, const Tensor& values) {
  const bool compares = update == Update::kMin || update == Update::kMax;
  return {"TileOpsAtomicBackward",
          {call.target, values},
          UpdateDerivative{{update, geometry, compares ? call.target : Tensor(),
                            compares ? values : Tensor(), call.mask, index.parts.vec(),
                            shape_of(values)}}};
}

Derivative derive_update(Update update, AtomicCall& call) {
  const Geometry geometry = {shape_of(call.target), entries_of(call), {}, {}, call.deterministic};
  // The derivative has to know whose value stayed.
  if (update == Update::kXchg) call.deterministic = true;
  return update_derivative(update, geometry, call, call.index, call.value);
}

Geometry geometry_in_tiles(const auto& call) {
  const Tiling tiling = tiling_of(call);
  return {shape_of(call.first()), tiling.tiles(), tiling.tile, tiling.step, call.deterministic};
}

Derivative derive_update(Update update, const TileAtomicCall& call) {
  return update_derivative(update, geometry_in_tiles(call), call, call.tile_index, call.tiles);
}

void add_update_derivatives(torch::Library& m, const auto& ops) {
  for (const auto& op : ops) {
    add_derivative_in_place(
        m, op, [update = op.update](auto& call) { return derive_update(update, call); });
  }
}

Tensor refuse_to_derive_cas(c10::DispatchKeySet keys, const CasCall& call) {
  TORCH_CHECK(!is_differentiated(call.target) && !is_differentiated(call.desired),
              "atomic_cas has no derivative, but target or desired needs one; detach them, or call "
              "it under torch.no_grad()");
  return below_autograd(kAtomicCas, keys, call);
}

Derivative derive_gather_tiles(const GatherTilesCall& call, const Tensor& /*result*/) {
  return {"TileOpsGatherTilesBackward",
          {call.source},
          GatherTilesDerivative{geometry_in_tiles(call), call.tile_index.parts.vec()}};
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(torch_tileops, m) {
  add_update_derivatives(m, kAtomicOps);
  add_update_derivatives(m, kTileAtomicOps);
  kAtomicCas.add(m, c10::DispatchKey::Autograd, refuse_to_derive_cas);
  add_derivative(m, kGatherTiles, derive_gather_tiles);
}

}  // namespace torch_tileops::ops
