#include "ops/scatter/derivative.h"

#include "ops/autograd/jacobian.h"

namespace torch_tileops::ops {
namespace {

// An in-place op on a view needs its target to be the first input.
enum InputOfScatter : std::uint8_t { kInput, kSrc };

struct ScatterDerivative {
  IndexMaps maps;
  Reduce reduce;
  Initial initial;
  at::ScalarType result_type;
  Tensor input, src;  // Each only if the Jacobian needs it.
  Shape src_shape;

  void fields(auto& archive) {
    archive.operand("input", input);
    archive.operand("src", src);
    maps.fields(archive);
    archive.values(reduce, initial, result_type, src_shape);
  }

  Jacobian jacobian() const { return {maps, reduce, initial, src, input, result_type}; }

  Tensors pull(const Tensor& gradient, Wanted wanted) const {
    const Jacobian slopes = jacobian();
    Tensors results(2);
    if (wanted[kInput]) results[kInput] = slopes.input_gradient(gradient);
    if (wanted[kSrc]) results[kSrc] = maps.from_entries(slopes.entry_gradient(gradient), src_shape);
    return results;
  }

  Tensor push(TensorList tangents) const {
    return jacobian().tangent(tangents[kSrc], tangents[kInput]);
  }
};

}  // namespace

Derivative reduction_derivative(IndexMaps maps, Reduce reduce, Initial initial, const Tensor& input,
                                const Tensor& src, at::ScalarType result_type) {
  const bool needs_input = !is_linear(reduce) && initial == Initial::kOperand;
  return {kScatterNode,
          {input, src},
          ScatterDerivative{std::move(maps), reduce, initial, result_type,
                            needs_input ? input : Tensor(), is_linear(reduce) ? Tensor() : src,
                            shape_of(src)}};
}

}  // namespace torch_tileops::ops
