// The derivatives of the ops on messages.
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

#include "ops/autograd/derivative.h"
#include "ops/autograd/jacobian.h"
#include "ops/declarations/ops.h"

namespace torch_tileops::ops {
namespace {

// One end of the edges.
struct End {
  KeptIndex index;
  Shape sizes;
  Tensor gate;

  void fields(auto& archive, const char* index_name, const char* plan_name) {
    index.fields(archive, index_name, plan_name);
    archive.operand("gate", gate);
    archive.values(sizes);
  }
};

struct Edges {
  End source, target;
  Tensor gate_weight;
  bool is_transposed;
  int64_t dim;
  std::optional<bool> deterministic;

  Edges transposed() const {
    return {target, source, gate_weight, !is_transposed, dim, deterministic};
  }

  Tensors gate() const {
    if (!source.gate.defined()) return {};
    return gate_weight.defined() ? Tensors{source.gate, target.gate, gate_weight}
                                 : Tensors{source.gate, target.gate};
  }

  Tensor reduce(const Tensor& values, const Tensor& weight, Reduce reduce = Reduce::kSum,
                std::optional<at::ScalarType> dtype = std::nullopt) const {
    return kScatterMessages(arg::Sources{values}, arg::Index{target.index.ref()},
                            arg::SrcIndex{source.index.ref()}, arg::Weight{weight}, arg::Dim{dim},
                            arg::DimSize{target.sizes}, arg::Reduce{reduce}, arg::Dtype{dtype},
                            arg::kSkip, arg::Deterministic{deterministic}, arg::Gate{gate()},
                            arg::IsTransposed{is_transposed});
  }

  Tensor dots(const Tensor& at_source, const Tensor& at_target, int64_t rank,
              at::ScalarType dtype) const {
    return kMessageDots(arg::Sources{at_source}, arg::Target{at_target},
                        arg::Index{target.index.ref()}, arg::SrcIndex{source.index.ref()},
                        arg::Dim{dim}, arg::WeightRank{rank}, arg::ResultType{dtype},
                        arg::Gate{gate()}, arg::IsTransposed{is_transposed});
  }

  void fields(auto& archive) {
    source.fields(archive, "src_index", "src_plan");
    target.fields(archive, "index", "plan");
    archive.operand("gate", gate_weight);
    archive.values(is_transposed, dim, deterministic);
  }
};

Edges edges_of(const auto& call, const Tensor& target) {
  const int64_t dim = call.dim < 0 ? call.dim + call.src.dim() : call.dim;
  const auto gate = [&](size_t part) {
    return part < call.gate.size() ? call.gate[part] : Tensor();
  };
  const auto end_of = [&](const Tensor& tensor, const IndexRef& index, size_t side) {
    return End{index, to_shape(tensor.sym_sizes().slice(dim, index.parts.size())), gate(side)};
  };
  return {end_of(call.src, call.src_index, 0),
          end_of(target, call.index, 1),
          gate(2),
          call.is_transposed,
          dim,
          std::nullopt};
}

enum InputOfMessages : std::uint8_t { kFirst, kSecond };

// What is kept of scatter_messages. `src` is undefined if no derivative needs it.
struct KeptMessages {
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

// Near the given values, every reduction equals a sum over a divisor: the count for a mean, and for
// an extreme the number of ties, with a gate that lets only those messages through.
struct LocalSum {
  Edges edges;
  Tensor values, weight, divisor;
  at::ScalarType wide;

  explicit LocalSum(const KeptMessages& call)
      : edges(call.edges),
        values(call.src),
        weight(call.weight),
        wide(at::toOpMathType(call.result_type)) {
    const Reduce reduce = call.reduce;
    if (reduce == Reduce::kMean) {
      Shape shape(call.src_shape.size(), 1);
      std::ranges::copy(edges.source.sizes, shape.begin() + edges.dim);
      const Tensor one = edges.source.index.parts[0].new_ones({}, at::TensorOptions(at::kByte));
      divisor = edges.reduce(one.expand_symint(shape), {}, Reduce::kSum, at::kLong).clamp_min(1);
    } else if (is_extreme(reduce)) {
      // The extreme is found again, unrounded, so that it equals the messages that attain it.
      values = values.to(wide);
      const Tensor fixed = values.detach();
      const Tensor fixed_weight = weight.defined() ? weight.detach() : weight;
      edges.target.gate = edges.reduce(fixed, fixed_weight, reduce);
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

struct MessagesDerivative : KeptMessages {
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
    if (wanted[kFirst])
      results[kFirst] = edges.transposed().reduce(target, gradient, Reduce::kSum, type);
    if (wanted[kSecond]) results[kSecond] = edges.reduce(src, gradient, Reduce::kSum, type);
    return results;
  }

  Tensor push(TensorList tangents) const {
    const auto term = [&](const Tensor& a, const Tensor& b) {
      return a.defined() && b.defined() ? edges.dots(a, b, weight_rank, result_type) : Tensor();
    };
    return sum_of(term(tangents[kFirst], target), term(src, tangents[kSecond]));
  }
};

Derivative derive_messages(const MessagesCall& call, const Tensor& result) {
  const bool needs_src = is_extreme(call.reduce) || is_differentiated(call.weight);
  return {"TileOpsScatterMessagesBackward",
          {call.src, call.weight},
          MessagesDerivative{{edges_of(call, result), needs_src ? call.src : Tensor(), call.weight,
                              call.reduce, shape_of(call.src), result.scalar_type()}}};
}

Derivative derive_dots(const DotsCall& call, const Tensor& /*result*/) {
  return {"TileOpsMessageDotsBackward",
          {call.src, call.target},
          DotsDerivative{edges_of(call, call.target), call.src, call.target, call.weight_rank,
                         call.dtype}};
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(torch_tileops, m) {
  add_derivative(m, kScatterMessages, derive_messages);
  add_derivative(m, kMessageDots, derive_dots);
}

}  // namespace torch_tileops::ops
