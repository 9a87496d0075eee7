// _edit_loops: a graph's edges with other self-loops, for PyTorch Geometric's functions.
#include <ATen/ops/empty.h>

#include "ops/declarations/ops.h"
#include "ops/runtime/context.h"

namespace torch_tileops::ops {
namespace {

Tensor edit_loops(DeviceKind kind, const EditLoopsCall& call) {
  const Tensor& edges = call.index;
  TORCH_CHECK_TYPE(edges.scalar_type() == at::kLong, "index must be int64, but is ",
                   name_of(edges.scalar_type()));
  TORCH_CHECK_VALUE(edges.dim() == 2 && expect(edges.sym_size(0).sym_eq(2)),
                    "index must have shape [2, E], but has shape ", edges.sym_sizes());
  TORCH_CHECK_VALUE(call.new_loops >= 0 && call.new_loops < int64_t{1} << 56,
                    "new_loops must be from 0 to 2^56 - 1, but is ", call.new_loops);
  if (kind == DeviceKind::kMeta) {
    TORCH_CHECK_VALUE(!call.drops_old, "drops_old needs the values of index, which has none");
    return at::empty_symint({2, edges.sym_size(1) + call.new_loops}, edges.options());
  }

  CallContext context(kind, edges.device());
  EdgeCopy copy = {edges.const_data_ptr<int64_t>(), edges.size(1), edges.stride(0), edges.stride(1),
                   call.new_loops};
  Tensor kept_before;
  if (call.drops_old) {
    kept_before = context.empty({copy.spans + 1}, at::kLong);
    copy.kept_before = kept_before.mutable_data_ptr<int64_t>();
    context.backend().count_edges(copy, context);
    copy.kept = kept_before[copy.spans].item<int64_t>();
  }
  Tensor result = context.empty({2, copy.kept + copy.new_loops}, at::kLong);
  copy.result = result.mutable_data_ptr<int64_t>();
  context.backend().copy_edges(copy, context);
  return result;
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(torch_tileops, m) { kEditLoops.add_kernel(m, edit_loops); }

}  // namespace torch_tileops::ops
