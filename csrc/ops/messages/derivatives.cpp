// The ops on messages under the Autograd key.
//
// Over the edges e and columns f, all are derivatives of one sum that is linear in each operand:
//
//   gate[e, f] * weight[e] * source[src_index[e], f] * target[index[e], f]
//
// Leaving out the target gives scatter_messages, leaving out the source the same with the indices
// swapped, and leaving out the weight _message_dots. So each one's derivatives are the other two.
#include <ATen/OpMathType.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/ones_like.h>
#include <torch/library.h>

#include "core/calls.h"
#include "ops/checks/types.h"
#include "ops/autograd/derivative.h"
#include "ops/autograd/jacobian.h"
#include "ops/declarations/ops.h"

namespace torch_tileops::ops {
namespace {

using c10::SymIntArrayRef;
using std::optional;
using std::string_view;

// One end of the edges.
struct End {
  Tensors index, plan;
  Shape sizes;
  Tensor gate;

  void fields(auto& archive, const char* index_name, const char* plan_name) {
    archive.operand(index_name, index);
    archive.operand(plan_name, plan);
    archive.operand("gate", gate);
    archive.values(sizes);
  }
};

struct Edges {
  End source, target;
  Tensor gate_weight;
  bool is_transposed;
  int64_t dim;
  optional<bool> deterministic;

  Edges transposed() const {
    return {target, source, gate_weight, !is_transposed, dim, deterministic};
  }

  Tensors gate() const {
    if (!source.gate.defined()) return {};
    return gate_weight.defined() ? Tensors{source.gate, target.gate, gate_weight}
                                 : Tensors{source.gate, target.gate};
  }

  Tensor reduce(const Tensor& values, const Tensor& weight, string_view reduce = "sum",
                optional<at::ScalarType> dtype = std::nullopt) const {
    return scatter_messages_op().call(
        values, target.index, source.index, weight.defined() ? optional(weight) : std::nullopt, dim,
        target.sizes, reduce, std::nullopt, code_of(dtype), "skip", deterministic, target.plan,
        source.plan, gate(), is_transposed);
  }

  Tensor dots(const Tensor& at_source, const Tensor& at_target, int64_t rank,
              at::ScalarType dtype) const {
    return message_dots_op().call(at_source, at_target, target.index, source.index, dim, rank,
                                  code_of(dtype), gate(), is_transposed);
  }

  void fields(auto& archive) {
    source.fields(archive, "src_index", "src_plan");
    target.fields(archive, "index", "plan");
    archive.operand("gate", gate_weight);
    archive.values(is_transposed, dim, deterministic);
  }
};

Edges edges_of(const Tensor& src, const Tensor& target, TensorList index, TensorList src_index,
               int64_t dim, TensorList gate, bool is_transposed) {
  const auto end_of = [&](const Tensor& tensor, TensorList parts, size_t side) {
    const SymIntArrayRef sizes = tensor.sym_sizes().slice(dim, parts.size());
    return End{
        parts.vec(), {}, Shape(sizes.begin(), sizes.end()), gate.empty() ? Tensor() : gate[side]};
  };
  return {end_of(src, src_index, 0),
          end_of(target, index, 1),
          gate.size() > 2 ? gate[2] : Tensor(),
          is_transposed,
          dim,
          std::nullopt};
}

enum InputOfMessages : std::uint8_t { kFirst, kSecond };

// What is kept of scatter_messages. `src` is undefined if no derivative needs it.
struct MessagesCall {
  Edges edges;
  Tensor src, weight;
  Reduce reduce;
  Shape src_shape;
  at::ScalarType result_type;

  void fields(auto& archive) {
    archive.operand("src", src);
    archive.operand("weight", weight);
    edges.fields(archive);
    archive.values(reduce, src_shape, result_type);
  }
};

// Any reduction is, locally, a gated sum over a divisor.
struct LocalSum {
  Edges edges;
  Tensor values, weight, divisor;
  at::ScalarType wide;

  explicit LocalSum(const MessagesCall& call)
      : edges(call.edges),
        values(call.src),
        weight(call.weight),
        wide(at::toOpMathType(call.result_type)) {
    const Reduce reduce = call.reduce;
    if (reduce == Reduce::kMean) {
      Shape shape(call.src_shape.size(), 1);
      std::ranges::copy(edges.source.sizes, shape.begin() + edges.dim);
      const Tensor one = edges.source.index[0].new_ones({}, at::TensorOptions(at::kByte));
      divisor = edges.reduce(one.expand_symint(shape), {}, "sum", at::kLong).clamp_min(1);
    } else if (is_extreme(reduce)) {
      // The extreme is found again, unrounded, so that it equals the messages that attain it.
      values = values.to(wide);
      const Tensor fixed = values.detach();
      const Tensor fixed_weight = weight.defined() ? weight.detach() : weight;
      edges.target.gate =
          edges.reduce(fixed, fixed_weight, reduce == Reduce::kMax ? "amax" : "amin");
      edges.source.gate = fixed;
      edges.gate_weight = fixed_weight;
      divisor = edges.reduce(at::ones_like(fixed), {}).clamp_min(1);
    }
  }

  Tensor divided(const Tensor& x) const { return divisor.defined() ? x.to(wide) / divisor : x; }
};

Tensor sum_of(const Tensor& a, const Tensor& b) {
  return !a.defined() ? b : b.defined() ? a + b : a;
}

struct MessagesDerivative : MessagesCall {
  Tensors pull(const Tensor& gradient, Wanted wanted) const {
    const LocalSum sum(*this);
    const Tensor share = sum.divided(gradient);
    Tensors results(2);
    if (wanted[kFirst]) results[kFirst] = sum.edges.transposed().reduce(share, weight);
    if (wanted[kSecond]) {
      results[kSecond] = sum.edges.dots(sum.values, share, weight.dim(), weight.scalar_type());
    }
    return results;
  }

  Tensor push(TensorList tangents) const {
    const LocalSum sum(*this);
    const auto term = [&](const Tensor& tangent, const Tensor& values, const Tensor& factor) {
      if (!tangent.defined()) return Tensor();
      return Factor{.over = sum.divisor}.of_sums(values.to(sum.wide), [&](const Tensor& terms) {
        return sum.edges.reduce(terms, factor);
      });
    };
    return sum_of(term(tangents[kFirst], tangents[kFirst], weight),
                  term(tangents[kSecond], sum.values, tangents[kSecond]))
        .to(result_type);
  }
};

struct DotsDerivative {
  Edges edges;
  Tensor src, target;
  int64_t weight_rank;
  at::ScalarType result_type;

  void fields(auto& archive) {
    archive.operand("src", src);
    archive.operand("target", target);
    edges.fields(archive);
    archive.values(weight_rank, result_type);
  }

  Tensors pull(const Tensor& gradient, Wanted wanted) const {
    const auto type = c10::promoteTypes(src.scalar_type(), target.scalar_type());
    Tensors results(2);
    if (wanted[kFirst]) results[kFirst] = edges.transposed().reduce(target, gradient, "sum", type);
    if (wanted[kSecond]) results[kSecond] = edges.reduce(src, gradient, "sum", type);
    return results;
  }

  Tensor push(TensorList tangents) const {
    const auto term = [&](const Tensor& a, const Tensor& b) {
      return a.defined() && b.defined() ? edges.dots(a, b, weight_rank, result_type) : Tensor();
    };
    return sum_of(term(tangents[kFirst], target), term(src, tangents[kSecond]));
  }
};

Tensor scatter_messages(DispatchKeySet keys, const Tensor& src, TensorList index,
                        TensorList src_index, const optional<Tensor>& given_weight, int64_t dim,
                        SymIntArrayRef dim_size, string_view reduce_name,
                        const optional<at::Scalar>& fill_value, optional<TypeCode> dtype,
                        string_view out_of_range, optional<bool> deterministic,
                        OptionalTensors plan, OptionalTensors src_plan, OptionalTensors gate,
                        bool is_transposed) {
  Tensor result = below_autograd(scatter_messages_op(), keys, src, index, src_index, given_weight,
                                 dim, dim_size, reduce_name, fill_value, dtype, out_of_range,
                                 deterministic, plan, src_plan, gate, is_transposed);
  const Tensor weight = given_weight.value_or(Tensor());
  if (!is_differentiated(src, weight)) return result;

  const Reduce reduce = parse_reduce(reduce_name, /*target_is_operand=*/false);
  Edges edges = edges_of(src, result, index, src_index, dim < 0 ? dim + src.dim() : dim,
                         tensors_of(gate), is_transposed);
  edges.target.plan = tensors_of(plan).vec();
  edges.source.plan = tensors_of(src_plan).vec();
  const bool needs_src = is_extreme(reduce) || is_differentiated(weight);
  Derivative("TileOpsScatterMessagesBackward", {src, weight},
             MessagesDerivative{{std::move(edges), needs_src ? src : Tensor(), weight, reduce,
                                 shape_of(src), result.scalar_type()}})
      .attach_to(result);
  return result;
}

Tensor message_dots(DispatchKeySet keys, const Tensor& src, const Tensor& target, TensorList index,
                    TensorList src_index, int64_t dim, int64_t weight_rank, TypeCode dtype,
                    OptionalTensors gate, bool is_transposed) {
  Tensor result = below_autograd(message_dots_op(), keys, src, target, index, src_index, dim,
                                 weight_rank, dtype, gate, is_transposed);
  if (!is_differentiated(src, target)) return result;

  Edges edges = edges_of(src, target, index, src_index, dim, tensors_of(gate), is_transposed);
  Derivative("TileOpsMessageDotsBackward", {src, target},
             DotsDerivative{std::move(edges), src, target, weight_rank, type_of(dtype)})
      .attach_to(result);
  return result;
}

}  // namespace

TORCH_LIBRARY_IMPL(torch_tileops, Autograd, m) {
  m.impl("scatter_messages", TORCH_FN(scatter_messages));
  m.impl("_message_dots", TORCH_FN(message_dots));
}

}  // namespace torch_tileops::ops
