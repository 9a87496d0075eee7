// The commonest calls under short schemas. Python takes longer to pass lists and defaults than a
// small call takes to run. They only call the public ops, so no graph holds them.
#include <torch/library.h>

#include "ops/declarations/ops.h"

namespace torch_tileops::ops {
namespace {

Tensor plain_scatter(const Tensor& src, const Tensor& index, int64_t dim, int64_t dim_size,
                     std::string_view reduce) {
  return scatter_op().call(src, index, dim, c10::SymInt(dim_size), reduce, /*is_tuple=*/false, {},
                           {}, "raise", {}, {});
}

Tensor plain_gather(const Tensor& input, int64_t dim, const Tensor& index) {
  return gather_op().call(input, dim, index, /*is_tuple=*/false, 0, "raise", {}, {});
}

void register_plain_calls(torch::Library& m) {
  m.impl("_plain_scatter", TORCH_FN(plain_scatter));
  m.impl("_plain_gather", TORCH_FN(plain_gather));
}

}  // namespace

TORCH_LIBRARY_IMPL(torch_tileops, CompositeImplicitAutograd, m) { register_plain_calls(m); }
// These would take them for ops of their own.
TORCH_LIBRARY_IMPL(torch_tileops, FuncTorchBatched, m) { register_plain_calls(m); }
TORCH_LIBRARY_IMPL(torch_tileops, Tracer, m) { register_plain_calls(m); }
TORCH_LIBRARY_IMPL(torch_tileops, PythonTLSSnapshot, m) { register_plain_calls(m); }

}  // namespace torch_tileops::ops
