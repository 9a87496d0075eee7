// Scatter and gather under the Autograd key.
#include <torch/library.h>

#include "ops/checks/types.h"
#include "ops/autograd/derivative.h"
#include "ops/autograd/jacobian.h"
#include "ops/declarations/ops.h"

namespace torch_tileops::ops {
namespace {

using std::optional;
using std::string_view;

// An in-place op on a view needs its target to be the first input.
enum InputOfScatter : std::uint8_t { kInput, kSrc };

struct ScatterDerivative {
  Grouping grouping;
  Reduce reduce;
  Initial initial;
  at::ScalarType result_type;
  Tensor input, src;  // Each only if the Jacobian needs it.
  Shape src_shape;

  void fields(auto& archive) {
    archive.operand("input", input);
    archive.operand("src", src);
    grouping.fields(archive);
    archive.values(reduce, initial, result_type, src_shape);
  }

  Jacobian jacobian() const { return {grouping, reduce, initial, src, input, result_type}; }

  Tensors pull(const Tensor& gradient, Wanted wanted) const {
    const Jacobian slopes = jacobian();
    Tensors results(2);
    if (wanted[kInput]) results[kInput] = slopes.input_gradient(gradient);
    if (wanted[kSrc])
      results[kSrc] = grouping.from_entries(slopes.entry_gradient(gradient), src_shape);
    return results;
  }

  Tensor push(TensorList tangents) const {
    return jacobian().tangent(tangents[kSrc], tangents[kInput]);
  }
};

struct GatherDerivative {
  Grouping grouping;
  bool is_scalar;

  void fields(auto& archive) {
    grouping.fields(archive);
    archive.values(is_scalar);
  }

  Tensors pull(const Tensor& gradient, Wanted /*wanted*/) const { return {grouping.sum(gradient)}; }

  Tensor push(TensorList tangents) const {
    const Tensor entries = grouping.gather(tangents[0]);
    return is_scalar ? entries.reshape({}) : entries;
  }
};

// Of a call whose index names nothing: the first input, if any, passes, and the second is not read.
struct IdleDerivative {
  Shape result_shape, unread_shape;

  void fields(auto& archive) { archive.values(result_shape, unread_shape); }

  Tensors pull(const Tensor& gradient, Wanted wanted) const {
    return {wanted[kInput] ? gradient : Tensor(),
            wanted[kSrc] ? gradient.new_zeros_symint(unread_shape) : Tensor()};
  }

  Tensor push(TensorList tangents) const {
    return tangents[kInput].defined() ? tangents[kInput].clone()
                                      : tangents[kSrc].new_zeros_symint(result_shape);
  }
};

// `input` is undefined in scatter.
Derivative derivative_of(Grouping grouping, Reduce reduce, Initial initial, const Tensor& input,
                         const Tensor& src, at::ScalarType type) {
  const bool needs_input = !is_linear(reduce) && initial == Initial::kOperand;
  return {
      "TileOpsScatterBackward",
      {input, src},
      ScatterDerivative{std::move(grouping), reduce, initial, type, needs_input ? input : Tensor(),
                        is_linear(reduce) ? Tensor() : src, shape_of(src)}};
}

Tensor scatter(DispatchKeySet keys, const Tensor& src, TensorList index, int64_t dim,
               c10::SymIntArrayRef dim_size, string_view reduce, bool is_tuple,
               const optional<at::Scalar>& fill_value, optional<TypeCode> dtype,
               string_view out_of_range, optional<bool> deterministic, OptionalTensors plan) {
  Tensor result = below_autograd(scatter_op(), keys, src, index, dim, dim_size, reduce, is_tuple,
                                 fill_value, dtype, out_of_range, deterministic, plan);
  if (!is_differentiated(src)) return result;
  Grouping grouping(scatter_shapes(src, index, dim, dim_size, is_tuple), index, plan,
                    result.sym_sizes(), deterministic);
  derivative_of(std::move(grouping), parse_reduce(reduce, false), Initial::kNothing, {}, src,
                result.scalar_type())
      .attach_to(result);
  return result;
}

Derivative derivative_into(const Tensor& input, int64_t dim, TensorList index, const Tensor& src,
                           string_view reduce, bool is_tuple, bool include_self,
                           optional<bool> deterministic, OptionalTensors plan) {
  check_index(index, is_tuple);
  if (scatters_nothing(input, index, dim, is_tuple, plan)) {
    return {"TileOpsScatterBackward", {input, src}, IdleDerivative{shape_of(input), shape_of(src)}};
  }
  Grouping grouping(scatter_reduce_shapes(input, index, dim, src, is_tuple), index, plan,
                    input.sym_sizes(), deterministic);
  return derivative_of(std::move(grouping), parse_reduce(reduce, include_self),
                       include_self ? Initial::kOperand : Initial::kFallback, input, src,
                       input.scalar_type());
}

Tensor scatter_reduce(DispatchKeySet keys, const Tensor& input, int64_t dim, TensorList index,
                      const Tensor& src, string_view reduce, bool is_tuple, bool include_self,
                      string_view out_of_range, optional<bool> deterministic,
                      OptionalTensors plan) {
  Tensor result = below_autograd(scatter_reduce_op(), keys, input, dim, index, src, reduce,
                                 is_tuple, include_self, out_of_range, deterministic, plan);
  if (!is_differentiated(input, src)) return result;
  derivative_into(input, dim, index, src, reduce, is_tuple, include_self, deterministic, plan)
      .attach_to(result);
  return result;
}

void scatter_reduce_(DispatchKeySet keys, Tensor& input, int64_t dim, TensorList index,
                     const Tensor& src, string_view reduce, bool is_tuple, bool include_self,
                     string_view out_of_range, optional<bool> deterministic, OptionalTensors plan) {
  const auto run = [&] {
    below_autograd(scatter_reduce_in_place_op(), keys, input, dim, index, src, reduce, is_tuple,
                   include_self, out_of_range, deterministic, plan);
  };
  if (!is_differentiated(input, src)) return run();
  derivative_into(input, dim, index, src, reduce, is_tuple, include_self, deterministic, plan)
      .attach_around(run);
}

Tensor gather(DispatchKeySet keys, const Tensor& input, int64_t dim, TensorList index,
              bool is_tuple, const at::Scalar& fill_value, string_view out_of_range,
              optional<bool> deterministic, OptionalTensors plan) {
  Tensor result = below_autograd(gather_op(), keys, input, dim, index, is_tuple, fill_value,
                                 out_of_range, deterministic, plan);
  if (!is_differentiated(input)) return result;
  const char* name = "TileOpsGatherBackward";
  if (gathers_nothing(input, index, dim, is_tuple, plan)) {
    Derivative(name, {Tensor(), input}, IdleDerivative{shape_of(result), shape_of(input)})
        .attach_to(result);
    return result;
  }
  Grouping grouping(gather_shapes(input, index, dim, is_tuple), index, plan, input.sym_sizes(),
                    deterministic);
  Derivative(name, {input}, GatherDerivative{std::move(grouping), result.dim() == 0})
      .attach_to(result);
  return result;
}

}  // namespace

TORCH_LIBRARY_IMPL(torch_tileops, Autograd, m) {
  m.impl("scatter", TORCH_FN(scatter));
  m.impl("scatter_reduce", TORCH_FN(scatter_reduce));
  m.impl("scatter_reduce_", TORCH_FN(scatter_reduce_));
  m.impl("gather", TORCH_FN(gather));
  m.impl("bincount", torch::CppFunction::makeFallthrough());
  m.impl("_size_for", torch::CppFunction::makeFallthrough());
}

}  // namespace torch_tileops::ops
