// histogram: values into bins by their edges.
#include <ATen/ops/empty.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros.h>

#include "ops/autograd/derivative.h"
#include "ops/autograd/index_maps.h"
#include "ops/declarations/public_calls.h"
#include "ops/runtime/runner.h"

namespace torch_tileops::ops {
namespace {

// The bins of so many values are kept at once, if they are not counted as they are found.
constexpr int64_t kChunk = int64_t{1} << 24;

void check_real(const std::string& name, const Tensor& tensor) {
  if (tensor.scalar_type() != at::kBool)
    check_type(name, tensor.scalar_type(), Types::kIntegersAndFloats);
}

bool is_range(const Tensor& edges) { return edges.dim() == 2; }

// The values stand where an index would, with a part for each axis.
Shapes binning_shapes(const auto& call) {
  const IndexRef values = {call.values, call.values.size() != 1, {}, "values"};
  const size_t axes = call.values.size();
  TORCH_CHECK_VALUE(axes >= 1 && axes <= kMaxParts, "values must have 1 to ", kMaxParts,
                    " parts, but has ", axes);
  TORCH_CHECK_VALUE(call.bins.size() == axes && call.edges.size() == axes,
                    "bins and edges must have one item per part of values (", axes, ")");
  check_on_device_of(values.name_of_part(0), call.values[0], values);
  for (size_t axis = 0; axis < axes; ++axis) {
    const Tensor& edges = call.edges[axis];
    const SymInt& bins = call.bins[axis];
    check_real(values.name_of_part(axis), call.values[axis]);
    check_real("the edges in bins", edges);
    check_on_device_of("values", call.values[0], "the tensors in bins and range", edges);
    TORCH_CHECK_VALUE(expect(bins.sym_ge(1)), "bins must be 1 or more, but is ", bins);
    TORCH_CHECK_VALUE(
        expect_equal(edges.sym_sizes(), is_range(edges) ? Shape{1, 2} : Shape{bins + 1}),
        "edges must be [[low, high]], or one more than bins (", bins, "), but has shape ",
        edges.sym_sizes());
  }
  return count_shapes(values, call.bins);
}

// The narrowest that holds every bin, and -1.
at::ScalarType type_for_bins(int64_t bins) {
  return bins <= 1 << 15 ? at::kShort : type_for_positions(bins);
}

class ValueBins {
 public:
  // With `keeps_order`, the steps go through the values row-major.
  ValueBins(DeviceKind kind, const auto& call, const Shapes& shapes, bool keeps_order)
      : context_(kind, call.values[0].device()) {
    binning_.layout = describe(shapes, call.values, {.keeps_order = keeps_order});
    for (size_t axis = 0; axis < call.edges.size(); ++axis) {
      const Tensor& edges = edges_.emplace_back(call.edges[axis].to(at::kDouble).contiguous());
      binning_.axes[axis] = {edges.const_data_ptr<double>(), call.bins[axis].expect_int(),
                             is_range(edges)};
    }
  }

  int64_t length() const { return binning_.layout.length(); }

  void count(const Tensor& counts) {
    binning_.counts = counts.mutable_data_ptr<int64_t>();
    run({0, length()});
  }

  void write(int64_t first, const Tensor& bins) {
    binning_.bins = buffer_of(bins);
    run({first, first + bins.numel()});
  }

 private:
  void run(Range steps) {
    binning_.steps = steps;
    context_.run_check([&] { return context_.backend().bin_values(binning_, context_); });
    context_.release_workspace();
  }

  CallContext context_;
  Tensors edges_;
  Binning binning_;
};

// `weights` is undefined, or has one per step.
Tensor sum_by_chunks(DeviceKind kind, ValueBins& values, const Tensor& weights,
                     const Tensor& result, const HistogramCall& call) {
  // The chunks' sums are added in float64. That is not exact, so an exact sum is one chunk.
  const int64_t bins = result.numel();
  const int64_t chunk =
      std::max({kChunk, bins, call.exact && weights.defined() ? values.length() : 0});
  const at::ScalarType type = result.scalar_type();
  const bool widens =
      values.length() > chunk && (result.is_floating_point() || result.is_complex());
  const Tensor part =
      widens ? result.new_empty(bins, c10::promoteTypes(type, at::kFloat)) : result.view(-1);
  const Tensor index = result.new_empty(std::min(chunk, values.length()), type_for_bins(bins));
  Tensor total;
  for (int64_t first = 0; first == 0 || first < values.length(); first += chunk) {
    const Tensor own = index.slice(0, 0, values.length() - first);
    values.write(first, own);
    const Shapes shapes = count_shapes({own}, SymInt(bins));
    const Initial initial = widens || first == 0 ? Initial::kNothing : Initial::kOperand;
    Runner(kind, shapes, {own}, OutOfRange::kSkip)
        .scatter(weights.defined() ? weights.slice(0, first, first + chunk) : weights, part,
                 {Reduce::kSum, initial, is_deterministic(call.deterministic), call.exact});
    if (widens) {
      total = first == 0 ? part.to(c10::promoteTypes(type, at::kDouble), false, /*copy=*/true)
                         : total.add_(part);
    }
  }
  return widens ? result.copy_(total.view_as(result)) : result;
}

Tensor histogram(DeviceKind kind, const HistogramCall& call) {
  const Shapes shapes = binning_shapes(call);
  const Tensor& weight = call.weight;
  if (weight.defined()) {
    check_type("weight", weight.scalar_type(), Types::kValues);
    check_on_device_of("values", call.values[0], "weight", weight);
    const std::optional<Shape> common = broadcast(shapes.entries, weight.sym_sizes());
    TORCH_CHECK_VALUE(common && expect_equal(*common, shapes.entries),
                      "weight must broadcast to the shape of values (",
                      SymIntArrayRef(shapes.entries), "), but has shape ", weight.sym_sizes());
  }
  Tensor result = at::empty_symint(
      call.bins,
      call.values[0].options().dtype(weight.defined() ? weight.scalar_type() : at::kLong));
  if (kind == DeviceKind::kMeta) return result;

  ValueBins values(kind, call, shapes, /*keeps_order=*/weight.defined());
  if (!weight.defined() && result.numel() <= kMaxCountedBins) {
    values.count(result);
    return result;
  }
  return sum_by_chunks(kind, values,
                       weight.defined() ? weight.expand_symint(shapes.entries).reshape(-1) : weight,
                       result, call);
}

Tensor bins_of(DeviceKind kind, const BinsOfCall& call) {
  const Shapes shapes = binning_shapes(call);
  // Never int16, which a compiled graph with a free number of bins could not foresee.
  const at::ScalarType type = type_for_positions(product(call.bins));
  Tensor bins = at::empty_symint(shapes.entries, call.values[0].options().dtype(type));
  if (kind != DeviceKind::kMeta) ValueBins(kind, call, shapes, /*keeps_order=*/true).write(0, bins);
  return bins;
}

Tensor finite_range(DeviceKind kind, const FiniteRangeCall& call) {
  const Tensor& values = call.values;
  check_real("values", values);
  Tensor range = at::empty({1, 2}, values.options().dtype(at::kDouble));
  if (kind == DeviceKind::kMeta) return range;
  const Tensor read = values.numel() > 0 ? values : range.new_full({1}, HUGE_VAL);
  CallContext context(kind, values.device());
  context.backend().find_range(describe(count_shapes({read}, SymInt(1)), read, {}),
                               range.mutable_data_ptr<double>(), context);
  return range;
}

// The result is linear in the weight, and constant in all else.
struct HistogramDerivative {
  Tensors values, edges;
  Shape bins, weight_shape;
  std::optional<bool> deterministic;
  bool exact;

  void fields(auto& archive) {
    archive.operand("values", values);
    archive.operand("bins", edges);
    archive.values(bins, weight_shape, deterministic, exact);
  }

  Tensors pull(const Tensor& gradient, Wanted /*wanted*/) const {
    const Tensor index = kBinsOf(arg::Values{values}, arg::Edges{edges}, arg::BinCounts{bins});
    const Tensor of_values =
        kGather(arg::Input{gradient.reshape(-1)}, arg::Dim{0}, arg::Index{{index, true}},
                arg::kSkip, arg::Deterministic{deterministic}, arg::Exact{exact});
    return {sum_to_shape(of_values, weight_shape, exact)};
  }

  Tensor push(TensorList tangents) const {
    return kHistogram(arg::Values{values}, arg::Edges{edges}, arg::BinCounts{bins},
                      arg::Weight{tangents[0]}, arg::Deterministic{deterministic},
                      arg::Exact{exact});
  }
};

Derivative derive_histogram(const HistogramCall& call, const Tensor& /*result*/) {
  return {"TileOpsHistogramBackward",
          {call.weight},
          HistogramDerivative{call.values.vec(), call.edges.vec(), to_shape(call.bins),
                              shape_of(call.weight), call.deterministic, call.exact}};
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(torch_tileops, m) {
  kHistogram.add_kernel(m, histogram);
  add_derivative(m, kHistogram, derive_histogram);
  kBinsOf.add_kernel(m, bins_of);
  kFiniteRange.add_kernel(m, finite_range);
}

}  // namespace torch_tileops::ops

namespace torch_tileops {

at::Tensor histogram(at::ArrayRef<HistogramAxis> axes, const HistogramOptions& options) {
  using namespace ops;
  Tensors values, edges;
  Shape bins;
  for (const HistogramAxis& axis : axes) {
    const auto limit = [&](double number) {
      return axis.values.new_full({1}, number, at::kDouble);
    };
    values.push_back(axis.values);
    bins.push_back(axis.bins > 0 || !axis.edges.defined() ? axis.bins : axis.edges.numel() - 1);
    edges.push_back(axis.edges.defined() ? axis.edges
                    : axis.range
                        ? at::stack({limit(axis.range->first), limit(axis.range->second)}, 1)
                        : kFiniteRange(arg::PlainValues{axis.values}));
  }
  return kHistogram(arg::Values{values}, arg::Edges{edges}, arg::BinCounts{bins},
                    arg::Weight{options.weight.value_or(Tensor())},
                    arg::Deterministic{options.deterministic}, arg::Exact{options.exact});
}

}  // namespace torch_tileops
