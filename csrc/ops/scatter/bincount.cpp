// bincount: the number of entries in each bin.
#include <ATen/ops/empty.h>

#include "ops/declarations/public_calls.h"
#include "ops/runtime/runner.h"

namespace torch_tileops::ops {
namespace {

Tensor bincount(DeviceKind kind, const BincountCall& call) {
  const Shapes shapes = count_shapes(call.index, call.dim_size);
  Tensor result = at::empty_symint(call.dim_size, call.index.parts[0].options().dtype(at::kLong));
  if (kind != DeviceKind::kMeta)
    Runner(kind, shapes, call.index, call.out_of_range).scatter({}, result, {});
  return result;
}

// bincount's schema has no plan. What a plan has left out is no error.
Tensor count_plan(const CountPlanCall& call) {
  const Shape bins = call.index.plan_bins();
  TORCH_CHECK_VALUE(expect_equal(call.dim_size, bins), "dim_size must be the plan's, ",
                    c10::Join(", ", bins), ", but is ", c10::Join(", ", call.dim_size));
  return kBincount(arg::Index{call.index}, arg::DimSize{call.dim_size}, arg::kSkip);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(torch_tileops, m) {
  kBincount.add_kernel(m, bincount);
  kCountPlan.add_shortcut(m, count_plan, /*reads_sizes=*/true);
}

}  // namespace torch_tileops::ops

namespace torch_tileops {

at::Tensor bincount(const Index& index, DimSize dim_size, const IndexOptions& options) {
  const ops::Shape sizes = ops::sizes_for(index, dim_size);
  return index.plan.empty()
             ? ops::call_with(ops::kBincount, index, options, ops::arg::DimSize{sizes})
             : ops::call_with(ops::kCountPlan, index, options, ops::arg::DimSize{sizes});
}

}  // namespace torch_tileops
