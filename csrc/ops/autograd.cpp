// The ops under the Autograd key, written as PyTorch's own generated kernels are: a Node for
// reverse mode and a tangent for forward mode. Unlike an autograd::Function, that works under
// torch.func.
#include <torch/csrc/autograd/VariableTypeUtils.h>
#include <torch/csrc/autograd/functions/utils.h>
#include <torch/library.h>

#include "ops/arguments.h"
#include "ops/index_errors.h"
#include "ops/jacobian.h"
#include "ops/node.h"
#include "ops/schemas.h"

namespace torch_tileops::ops {
namespace {

using c10::DispatchKeySet;
using std::string_view;
using torch::autograd::collect_next_edges;
using torch::autograd::compute_requires_grad;
using torch::autograd::variable_list;

constexpr uint64_t kLevel = 0;  // Forward mode has one; torch.func nests by wrapping.

Tensor tangent_of(const Tensor& tensor) {
  return tensor.defined() ? tensor._fw_grad(kLevel) : Tensor();
}

Tensor primal_of(const Tensor& tensor) {
  return tangent_of(tensor).defined() ? tensor._fw_primal(kLevel) : tensor;
}

bool is_differentiated(const Tensor& tensor) {
  return compute_requires_grad(tensor) || tangent_of(tensor).defined();
}

bool shares_version(const Tensor& a, const Tensor& b) {
  const auto base = [](const Tensor& t) {
    return t.is_view() ? t._base().unsafeGetTensorImpl() : t.unsafeGetTensorImpl();
  };
  return base(a) == base(b);
}

template <class Op, class... Args>
auto below_autograd(const Op& op, DispatchKeySet keys, Args&&... args) {
  const at::AutoDispatchBelowAutograd guard;
  return op.redispatch(keys & c10::after_autograd_keyset, std::forward<Args>(args)...);
}

// A reduction as its derivatives see it. `input` is undefined in scatter.
struct Reduction {
  Shapes shapes;
  TensorList index;
  Reduce reduce;
  Initial initial;
  Tensor src;
  Tensor input;

  Tensor needed_src() const { return is_linear(reduce) ? Tensor() : src; }
  Tensor needed_input() const {
    return is_linear(reduce) || initial != Initial::kOperand ? Tensor() : input;
  }
};

class ScatterBackward final : public IndexedNode {
 public:
  ScatterBackward(const Reduction& reduction, const Tensor& result)
      : IndexedNode(reduction.shapes, reduction.index, result.sym_sizes()),
        reduce_(reduction.reduce),
        initial_(reduction.initial),
        src_shape_(reduction.src.sym_sizes().vec()),
        src_(reduction.needed_src(), /*is_output=*/false),
        input_(reduction.needed_input(), /*is_output=*/false) {}

  std::string name() const override { return "TileOpsScatterBackward"; }

  void release_variables() override {
    IndexedNode::release_variables();
    const std::lock_guard lock(mutex_);
    src_.reset_data();
    input_.reset_data();
  }

 private:
  // An in-place op on a view needs its target to be the first edge.
  static constexpr size_t kInput = 0;
  static constexpr size_t kSrc = 1;

  variable_list apply(variable_list&& gradients) override {
    const std::lock_guard lock(mutex_);
    const Tensor& gradient = gradients[0];
    variable_list results(2);
    if (!gradient.defined()) return results;
    const Grouping grouping = unpack_grouping();
    const Jacobian jacobian(grouping, reduce_, initial_, src_.unpack(), input_.unpack(),
                            gradient.scalar_type());
    if (task_should_compute_output(kInput)) results[kInput] = jacobian.input_gradient(gradient);
    if (task_should_compute_output(kSrc)) {
      results[kSrc] = grouping.from_entries(jacobian.entry_gradient(gradient), src_shape_);
    }
    return results;
  }

  Reduce reduce_;
  Initial initial_;
  std::vector<c10::SymInt> src_shape_;
  SavedVariable src_;
  SavedVariable input_;
};

class GatherBackward final : public IndexedNode {
 public:
  using IndexedNode::IndexedNode;

  std::string name() const override { return "TileOpsGatherBackward"; }

 private:
  variable_list apply(variable_list&& gradients) override {
    const std::lock_guard lock(mutex_);
    return {gradients[0].defined() ? unpack_grouping().sum(gradients[0]) : Tensor()};
  }
};

// Undefined if neither operand has a tangent.
Tensor result_tangent(const Reduction& reduction, const Tensor& result) {
  const Tensor src_tangent = tangent_of(reduction.src);
  const Tensor input_tangent = tangent_of(reduction.input);
  if (!src_tangent.defined() && !input_tangent.defined()) return {};
  const InDerivative scope;
  const Grouping grouping(reduction.shapes, reduction.index, result.sym_sizes());
  const Jacobian jacobian(grouping, reduction.reduce, reduction.initial,
                          primal_of(reduction.needed_src()), primal_of(reduction.needed_input()),
                          result.scalar_type());
  return jacobian.tangent(src_tangent, input_tangent);
}

void differentiate(const Reduction& reduction, const Tensor& result) {
  if (compute_requires_grad(reduction.input, reduction.src)) {
    const auto node = make_node<ScatterBackward>(reduction, result);
    node->set_next_edges(collect_next_edges(reduction.input, reduction.src));
    torch::autograd::set_history(result, node);
  }
  const Tensor tangent = result_tangent(reduction, result);
  if (tangent.defined()) result._set_fw_grad(tangent, kLevel, /*is_inplace_op=*/false);
}

Tensor scatter(DispatchKeySet keys, const Tensor& src, TensorList index, int64_t dim,
               c10::SymIntArrayRef dim_size, string_view reduce, bool is_tuple,
               const std::optional<at::Scalar>& fill_value, std::optional<at::ScalarType> dtype,
               string_view out_of_range) {
  Tensor result = below_autograd(scatter_op(), keys, src, index, dim, dim_size, reduce, is_tuple,
                                 fill_value, dtype, out_of_range);
  if (is_differentiated(src)) {
    differentiate({scatter_shapes(src, index, dim, dim_size, is_tuple), index,
                   parse_reduce(reduce, false), Initial::kNothing, src, Tensor()},
                  result);
  }
  return result;
}

Reduction reduction_into(const Tensor& input, int64_t dim, TensorList index, const Tensor& src,
                         string_view reduce, bool is_tuple, bool include_self) {
  check_index(index, is_tuple);
  return {scatter_reduce_shapes(input, index, dim, src, is_tuple),
          index,
          parse_reduce(reduce, include_self),
          include_self ? Initial::kOperand : Initial::kFallback,
          src,
          input};
}

Tensor scatter_reduce(DispatchKeySet keys, const Tensor& input, int64_t dim, TensorList index,
                      const Tensor& src, string_view reduce, bool is_tuple, bool include_self,
                      string_view out_of_range) {
  Tensor result = below_autograd(scatter_reduce_op(), keys, input, dim, index, src, reduce,
                                 is_tuple, include_self, out_of_range);
  if (is_differentiated(input) || is_differentiated(src)) {
    differentiate(reduction_into(input, dim, index, src, reduce, is_tuple, include_self), result);
  }
  return result;
}

void scatter_reduce_(DispatchKeySet keys, Tensor& input, int64_t dim, TensorList index,
                     const Tensor& src, string_view reduce, bool is_tuple, bool include_self,
                     string_view out_of_range) {
  const auto run = [&] {
    below_autograd(scatter_reduce_in_place_op(), keys, input, dim, index, src, reduce, is_tuple,
                   include_self, out_of_range);
  };
  if (!is_differentiated(input) && !is_differentiated(src)) return run();

  const bool requires_grad = compute_requires_grad(input, src);
  torch::autograd::check_inplace(input, requires_grad);
  Reduction reduction = reduction_into(input, dim, index, src, reduce, is_tuple, include_self);
  if (reduction.needed_input().defined()) reduction.input = input.clone();
  // A view of the same base shares the version that this call is about to move.
  if (reduction.needed_src().defined() && shares_version(src, input)) reduction.src = src.clone();
  auto edges = collect_next_edges(input, src);
  run();

  const Tensor tangent = result_tangent(reduction, input);
  if (requires_grad) {
    const auto node = make_node<ScatterBackward>(reduction, input);
    node->set_next_edges(std::move(edges));
    torch::autograd::rebase_history(input, node);
  }
  if (!tangent.defined()) return;
  // Views of `input` hold views of its tangent, which therefore changes in place too.
  const Tensor earlier = tangent_of(input);
  input._set_fw_grad(earlier.defined() ? earlier.copy_(tangent) : tangent, kLevel,
                     /*is_inplace_op=*/true);
}

void scatter_reduce_versioned(DispatchKeySet keys, Tensor& input, int64_t dim, TensorList index,
                              const Tensor& src, string_view reduce, bool is_tuple,
                              bool include_self, string_view out_of_range) {
  {
    const at::AutoDispatchBelowADInplaceOrView guard;
    scatter_reduce_in_place_op().redispatch(keys & c10::after_ADInplaceOrView_keyset, input, dim,
                                            index, src, reduce, is_tuple, include_self,
                                            out_of_range);
  }
  torch::autograd::increment_version(input);
}

Tensor gather(DispatchKeySet keys, const Tensor& input, int64_t dim, TensorList index,
              bool is_tuple, const at::Scalar& fill_value, string_view out_of_range) {
  Tensor result =
      below_autograd(gather_op(), keys, input, dim, index, is_tuple, fill_value, out_of_range);
  if (compute_requires_grad(input)) {
    const auto node = make_node<GatherBackward>(gather_shapes(input, index, dim, is_tuple), index,
                                                input.sym_sizes());
    node->set_next_edges(collect_next_edges(input));
    torch::autograd::set_history(result, node);
  }
  if (const Tensor tangent = tangent_of(input); tangent.defined()) {
    const InDerivative scope;
    result._set_fw_grad(gather_op().call(tangent, dim, index, is_tuple, 0, "skip"), kLevel,
                        /*is_inplace_op=*/false);
  }
  return result;
}

}  // namespace

TORCH_LIBRARY_IMPL(torch_tileops, Autograd, m) {
  m.impl("scatter", TORCH_FN(scatter));
  m.impl("scatter_reduce", TORCH_FN(scatter_reduce));
  m.impl("scatter_reduce_", TORCH_FN(scatter_reduce_));
  m.impl("gather", TORCH_FN(gather));
  m.impl("bincount", torch::CppFunction::makeFallthrough());
  m.impl("infer_dim_size", torch::CppFunction::makeFallthrough());
}

TORCH_LIBRARY_IMPL(torch_tileops, ADInplaceOrView, m) {
  m.impl("scatter_reduce_", TORCH_FN(scatter_reduce_versioned));
}

}  // namespace torch_tileops::ops
