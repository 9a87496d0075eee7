// infer_dim_size: the number of bins that an index needs.
#include <ATen/ops/empty.h>
#include <ATen/ops/full.h>
#include <ATen/ops/zeros.h>

#include "ops/declarations/ops.h"
#include "ops/runtime/runner.h"

namespace torch_tileops::ops {
namespace {

// The largest index is a scatter too: of the index as values, all into one bin.
Tensor size_for(DeviceKind kind, const SizeForCall& call) {
  const Tensor& index = call.index;
  const at::TensorOptions longs = index.options().dtype(at::kLong);
  if (kind == DeviceKind::kMeta) return at::empty({1}, longs);
  const Tensor bin = at::zeros({}, index.options().dtype(at::kByte)).expand(index.sizes());
  const Shapes shapes = count_shapes({bin}, SymInt(1));
  const Tensor largest = at::full({1}, -1, longs);
  Runner(kind, shapes, {bin}, OutOfRange::kSkip)
      .scatter(index, largest, {Reduce::kMax, Initial::kOperand});
  return largest.add_(1);
}

// Through item(), which is the one way to a data-dependent size that every compiler knows.
SymInt infer_dim_size(const InferDimSizeCall& call) {
  const Tensor& index = call.index;
  TORCH_CHECK_VALUE(!index.is_meta() || index.key_set().has(c10::DispatchKey::Python),
                    "dim_size must be given for an index on the meta device, which has no values");
  SymInt size = kSizeFor(arg::PlainIndex{index}).item().toSymInt();
  TORCH_CHECK_VALUE(expect(size.sym_ge(0)), "index holds ", std::numeric_limits<int64_t>::max(),
                    ", so dim_size would be 2^63; it must be less");
  return size;
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(torch_tileops, m) {
  kSizeFor.add_kernel(m, size_for);
  kInferDimSize.add_steps(m, infer_dim_size);
}

}  // namespace torch_tileops::ops
