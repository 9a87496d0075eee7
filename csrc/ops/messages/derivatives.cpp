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

#include "ops/autograd/derivative.h"
#include "ops/autograd/jacobian.h"
#include "ops/messages/dots.h"
#include "ops/messages/operands.h"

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

// The shape and type of a result with a value per weight.
struct DotsForm {
  int64_t rank, unit_axes;
  at::ScalarType type;

  static DotsForm of(const Tensor& weight) {
    return {weight.dim(), unit_axes_of(weight), weight.scalar_type()};
  }
};

struct Edges {
  End source, target;
  Tensor gate_weight;
  bool is_transposed, rectifies;
  int64_t dim;
  std::optional<bool> deterministic;
  bool exact;

  Edges transposed() const {
    return {target, source, gate_weight, !is_transposed, rectifies, dim, deterministic, exact};
  }

  Tensors gate() const {
    if (!source.gate.defined()) return {};
    return gate_weight.defined() ? Tensors{source.gate, target.gate, gate_weight}
                                 : Tensors{source.gate, target.gate};
  }

  Tensor reduce(const Tensor& values, const Tensor& weight, Reduce reduce = Reduce::kSum,
                std::optional<at::ScalarType> dtype = std::nullopt, int if_empty = 0) const {
    return kScatterMessages(arg::Sources{values}, arg::Index{target.index.ref()},
                            arg::SrcIndex{source.index.ref()}, arg::Weight{weight}, arg::Dim{dim},
                            arg::DimSize{target.sizes}, arg::Reduce{reduce}, arg::Dtype{dtype},
                            arg::FillValue{if_empty}, arg::kSkip, arg::Deterministic{deterministic},
                            arg::Gate{gate()}, arg::IsTransposed{is_transposed}, arg::Exact{exact},
                            arg::Rectifies{rectifies});
  }

  // `input` is one more value in each bin.
  Tensor reduce_onto(const Tensor& input, const Tensor& values, const Tensor& weight,
                     Reduce reduce) const {
    return kReduceMessages(arg::Input{input}, arg::Sources{values}, arg::Index{target.index.ref()},
                           arg::SrcIndex{source.index.ref()}, arg::Weight{weight}, arg::Dim{dim},
                           arg::Reduce{reduce}, arg::kSkip);
  }

  Tensor dots(const Tensor& at_source, const Tensor& at_target, const DotsForm& form) const {
    return kMessageDots(arg::Sources{at_source}, arg::Target{at_target},
                        arg::Index{target.index.ref()}, arg::SrcIndex{source.index.ref()},
                        arg::Dim{dim}, arg::WeightRank{form.rank}, arg::ResultType{form.type},
                        arg::UnitAxes{form.unit_axes}, arg::Gate{gate()},
                        arg::IsTransposed{is_transposed}, arg::Rectifies{rectifies});
  }

  TwoTensors sums_and_dots(const Tensor& at_source, const Tensor& at_target,
                           const Tensor& weight) const {
    return kMessageGradients(arg::Sources{at_source}, arg::Target{at_target},
                             arg::Index{target.index.ref()}, arg::SrcIndex{source.index.ref()},
                             arg::Weight{weight}, arg::Dim{dim}, arg::Gate{gate()},
                             arg::IsTransposed{is_transposed}, arg::Rectifies{rectifies});
  }

  void fields(auto& archive) {
    source.fields(archive, "src_index", "src_plan");
    target.fields(archive, "index", "plan");
    archive.operand("gate", gate_weight);
    archive.values(is_transposed, rectifies, dim, deterministic, exact);
  }
};

Edges edges_of(const auto& call, const Tensor& target) {
  const int64_t dim = call.dim < 0 ? call.dim + call.src.dim() : call.dim;
  TensorList gates;
  bool is_transposed = false, rectifies = false;
  if constexpr (requires { call.gate; }) {
    gates = call.gate;
    is_transposed = call.is_transposed;
    rectifies = call.rectifies;
  }
  // The global flag counts if it is set for either the forward or the backward pass.
  std::optional<bool> deterministic = true;
  if constexpr (requires { call.deterministic; }) {
    if (!is_deterministic(call.deterministic)) deterministic = call.deterministic;
  }
  const auto gate = [&](size_t part) { return part < gates.size() ? gates[part] : Tensor(); };
  const auto end_of = [&](const Tensor& tensor, const IndexRef& index, size_t side) {
    return End{index, to_shape(tensor.sym_sizes().slice(dim, index.parts.size())), gate(side)};
  };
  return {end_of(call.src, call.src_index, 0),
          end_of(target, call.index, 1),
          gate(2),
          is_transposed,
          rectifies,
          dim,
          deterministic,
          is_exact(call)};
}

enum InputOfMessages : std::uint8_t { kFirst, kSecond };

// What is kept of a reduction of messages. Tensors that no derivative needs are undefined.
struct KeptMessages {
  Edges edges;
  Tensor src, weight;
  Reduce reduce;
  Shape src_shape;
  at::ScalarType result_type;
  Initial initial;
  // For an extreme: the result if that is not rounded, or else the `input` that it includes.
  Tensor extreme, input;

  void fields(auto& archive) {
    archive.operand("src", src);
    archive.operand("weight", weight);
    archive.operand("the result", extreme);
    archive.operand("input", input);
    edges.fields(archive);
    archive.values(reduce, src_shape, result_type, initial);
  }
};

// Near the given values, every reduction equals a sum over a divisor: the count for a mean, and for
// an extreme the number of ties, with a gate that lets only those messages through.
struct LocalSum {
  Edges edges;
  Tensor values, weight, divisor;
  Tensor has_input;  // Where `input` is a term of that sum, unless it is everywhere.
  at::ScalarType wide;

  explicit LocalSum(const KeptMessages& call)
      : edges(call.edges),
        values(call.src),
        weight(call.weight),
        wide(at::toOpMathType(call.result_type)) {
    const bool divides = call.reduce == Reduce::kMean || is_extreme(call.reduce);
    if (!divides && call.initial != Initial::kFallback) return;
    if (is_extreme(call.reduce) && call.initial == Initial::kNothing) {
      divisor = count_ties(call, /*if_empty=*/1);  // which spares a pass over the bins
      return;
    }
    Tensor terms = is_extreme(call.reduce) ? count_ties(call, 0) : count_messages(call);
    if (call.initial == Initial::kFallback) has_input = terms == 0;
    if (call.initial == Initial::kOperand)
      terms = has_input.defined() ? terms + has_input : terms + 1;
    // Dividing by another type would convert each count once per column.
    if (divides) divisor = terms.clamp_min(1).to(wide);
  }

  Tensor divided(const Tensor& x) const { return divisor.defined() ? x.to(wide) / divisor : x; }

 private:
  // Sums a flag per edge whose source exists, since a sum of integer messages would need a sort.
  Tensor count_messages(const KeptMessages& call) const {
    Shape shape(call.src_shape.size(), 1);
    std::ranges::copy(edges.source.sizes, shape.begin() + edges.dim);
    const Tensor one = edges.source.index.parts[0].new_ones({}, at::TensorOptions(at::kByte));
    const Tensor has_source = kGather(arg::Input{one.expand_symint(shape)}, arg::Dim{edges.dim},
                                      arg::Index{edges.source.index.ref()}, arg::kSkip);
    return kScatter(arg::Src{has_source}, arg::Index{edges.target.index.ref()}, arg::Dim{edges.dim},
                    arg::DimSize{edges.target.sizes}, arg::Dtype{at::kLong}, arg::kSkip);
  }

  Tensor count_ties(const KeptMessages& call, int if_empty) {
    values = values.to(wide);
    const Tensor fixed = values.detach();
    const Tensor fixed_weight = weight.defined() ? weight.detach() : weight;
    // A rounded extreme is found again, so that it equals the messages that attain it.
    Tensor extreme = call.extreme;
    if (call.input.defined()) {
      const Tensor input = call.input.detach().to(wide);
      extreme = edges.reduce_onto(input, fixed, fixed_weight, call.reduce);
      has_input = ties(input, extreme);
    } else if (!extreme.defined()) {
      extreme = edges.reduce(fixed, fixed_weight, call.reduce);
    }
    edges.target.gate = extreme;
    edges.source.gate = fixed;
    edges.gate_weight = fixed_weight;
    return edges.reduce(fixed.new_ones({}).expand_as(fixed), {}, Reduce::kSum, std::nullopt,
                        if_empty);
  }
};

Tensor sum_of(const Tensor& a, const Tensor& b) {
  return !a.defined() ? b : b.defined() ? a + b : a;
}

// The inputs are `input`, if the op has one, `src` and `weight`.
struct MessagesDerivative : KeptMessages {
  enum Input : std::uint8_t { kInput, kSrc, kWeights };

  Tensors pull(const Tensor& gradient, Wanted wanted) const {
    const LocalSum sum(*this);
    Tensor share = sum.divided(gradient);
    Tensors results(3);
    if (wanted[kInput]) results[kInput] = Factor{.mask = sum.has_input}(share);
    if (reduce == Reduce::kSub && (wanted[kSrc] || wanted[kWeights])) share = -share;
    const Edges back = sum.edges.transposed();
    if (wanted[kSrc] && wanted[kWeights] && !edges.exact) {
      std::tie(results[kSrc], results[kWeights]) = back.sums_and_dots(share, sum.values, weight);
      return results;
    }
    if (wanted[kSrc]) results[kSrc] = back.reduce(share, weight);
    if (wanted[kWeights])
      results[kWeights] = sum.edges.dots(sum.values, share, DotsForm::of(weight));
    return results;
  }

  Tensor push(TensorList tangents) const {
    const LocalSum sum(*this);
    const auto term = [&](const Tensor& tangent, const Tensor& values, const Tensor& factor) {
      if (!tangent.defined()) return Tensor();
      const Tensor total = Factor{.over = sum.divisor}.of_sums(
          values.to(sum.wide),
          [&](const Tensor& terms) { return sum.edges.reduce(terms, factor); });
      return reduce == Reduce::kSub ? -total : total;
    };
    const Tensor& own = tangents[kInput];
    return sum_of(sum_of(term(tangents[kSrc], tangents[kSrc], weight),
                         term(tangents[kWeights], sum.values, tangents[kWeights])),
                  own.defined() ? Factor{.mask = sum.has_input}(sum.divided(own.clone())) : own)
        .to(result_type);
  }
};

struct DotsDerivative {
  Edges edges;
  Tensor src, target;  // Each is kept only for the other's derivative.
  DotsForm form;
  at::ScalarType type;  // that of both together

  void fields(auto& archive) {
    archive.operand("src", src);
    archive.operand("target", target);
    edges.fields(archive);
    archive.values(form.rank, form.unit_axes, form.type, type);
  }

  Tensors pull(const Tensor& gradient, Wanted wanted) const {
    Tensors results(2);
    if (wanted[kFirst])
      results[kFirst] = edges.transposed().reduce(target, gradient, Reduce::kSum, type);
    if (wanted[kSecond]) results[kSecond] = edges.reduce(src, gradient, Reduce::kSum, type);
    return results;
  }

  Tensor push(TensorList tangents) const {
    const auto term = [&](const Tensor& a, const Tensor& b) {
      return a.defined() && b.defined() ? edges.dots(a, b, form) : Tensor();
    };
    return sum_of(term(tangents[kFirst], target), term(src, tangents[kSecond]));
  }
};

Derivative messages_derivative(const auto& call, const Tensor& target, Initial initial,
                               const Tensor& extreme) {
  const bool needs_src = is_extreme(call.reduce) || is_differentiated(call.weight);
  const bool needs_input = is_extreme(call.reduce) && initial == Initial::kOperand;
  return {"TileOpsScatterMessagesBackward",
          {initial == Initial::kNothing ? Tensor() : target, call.src, call.weight},
          MessagesDerivative{{edges_of(call, target), needs_src ? call.src : Tensor(), call.weight,
                              call.reduce, shape_of(call.src), target.scalar_type(), initial,
                              extreme, needs_input ? target : Tensor()}}};
}

// It keeps a copy of an extreme, which spares a pass and lets the result change in place.
Derivative derive_messages(const MessagesCall& call, const Tensor& result) {
  const bool keeps_result =
      is_extreme(call.reduce) && result.scalar_type() == at::toOpMathType(result.scalar_type());
  return messages_derivative(call, result, Initial::kNothing,
                             keeps_result ? result.clone() : Tensor());
}

Derivative derive_messages_into(const auto& call) {
  shapes_into(call, call.reduce, "input",
              call.input);  // In place, the kernel is yet to check them.
  return messages_derivative(call, call.input,
                             call.include_self ? Initial::kOperand : Initial::kFallback, {});
}

// Its two halves have derivatives, and rules for vmap.
TwoTensors gradients_apart(const MessageGradientsCall& call) {
  const Edges edges = edges_of(call, call.target);
  return {edges.reduce(call.src, call.weight),
          edges.dots(call.src, call.target, DotsForm::of(call.weight))};
}

Derivative derive_dots(const DotsCall& call, const Tensor& /*result*/) {
  return {"TileOpsMessageDotsBackward",
          {call.src, call.target},
          DotsDerivative{edges_of(call, call.target),
                         is_differentiated(call.target) ? call.src : Tensor(),
                         is_differentiated(call.src) ? call.target : Tensor(),
                         {call.weight_rank, call.unit_axes, call.dtype},
                         c10::promoteTypes(call.src.scalar_type(), call.target.scalar_type())}};
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(torch_tileops, m) {
  add_derivative(m, kScatterMessages, derive_messages);
  add_derivative(m, kReduceMessages, [](const auto& call, const Tensor& /*result*/) {
    return derive_messages_into(call);
  });
  add_derivative_in_place(m, kReduceMessagesInPlace,
                          derive_messages_into<ReduceMessagesInPlaceCall>);
  kMessageGradients.add(m, c10::DispatchKey::Autograd, [](auto keys, const auto& call) {
    return has_differentiated_operand(call) ? gradients_apart(call)
                                            : below_autograd(kMessageGradients, keys, call);
  });
  kMessageGradients.add(m, c10::DispatchKey::FuncTorchBatched,
                        [](auto /*keys*/, const auto& call) { return gradients_apart(call); });
  add_derivative(m, kMessageDots, derive_dots);
}

}  // namespace torch_tileops::ops
