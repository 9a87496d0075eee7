#include "ops/overrides/stock_call.h"

#include <ATen/ExpandUtils.h>

#include "ops/checks/types.h"

namespace torch_tileops::ops::overrides {
namespace {

Tensor wrapped(const Tensor& part, int64_t size) {
  if (!at::isSignedType(part.scalar_type())) return part;
  const bool holds_size = size >> (8 * part.element_size() - 1) == 0;
  return (holds_size ? part : part.to(type_for_positions(size))).add(part.lt(0), size);
}

}  // namespace

Tensor StockCall::result(c10::IntArrayRef shape) const {
  if (out.defined()) return out.resize_(shape);
  const CallContext context(kind, tensor(0).device());
  return context.empty(c10::fromIntArrayRefSlow(shape), tensor(0).scalar_type());
}

Subscript::Subscript(const Tensor& x, const c10::IValue& indices) {
  const auto all = indices.toListRef();
  int64_t end = 0;
  for (int64_t axis = 0; axis < std::ssize(all); ++axis) {
    if (all[axis].isNone() || !all[axis].toTensor().defined()) continue;
    if (parts.empty()) dim = axis;
    parts.push_back(all[axis].toTensor());
    end = axis + 1;
  }
  const bool are_neighbours = end - dim == std::ssize(parts);
  if (parts.empty() || !are_neighbours || parts.size() > kMaxParts || std::ssize(all) > x.dim())
    verdict = Verdict::kUnusual;
  for (const Tensor& part : parts) {
    if (part.scalar_type() == at::kBool || part.scalar_type() == at::kByte)
      verdict = Verdict::kMask;
  }
  if (verdict != Verdict::kTaken) return;

  at::DimVector common(parts[0].sizes());
  for (const Tensor& part : TensorList(parts).slice(1)) {
    if (!at::are_expandable(common, part.sizes())) {
      verdict = Verdict::kUnusual;
      return;
    }
    common = at::infer_size_dimvector(common, part.sizes());
  }
  entries.assign(x.sizes().begin(), x.sizes().begin() + dim);
  entries.append(common);
  entries.append(x.sizes().begin() + end, x.sizes().end());
  length = c10::multiply_integers(common);
  width = width_after(x, end - 1);
}

int64_t axis_of(const Tensor& tensor, int64_t dim) {
  const int64_t axis = dim < 0 ? dim + tensor.dim() : dim;
  return axis >= 0 && axis < tensor.dim() ? axis : -1;
}

int64_t width_sharing(const Tensor& index, int64_t dim) {
  int64_t width = 1;
  for (int64_t axis = index.dim() - 1; axis > dim; --axis) {
    if (index.size(axis) > 1 && index.stride(axis) != 0) break;
    width *= index.size(axis);
  }
  return width;
}

int64_t width_after(const Tensor& tensor, int64_t dim) {
  return c10::multiply_integers(tensor.sizes().slice(dim + 1));
}

Tensor corner_of(const Tensor& tensor, c10::IntArrayRef shape, int64_t skipped) {
  Tensor corner = tensor;
  for (int64_t axis = 0; axis < tensor.dim(); ++axis) {
    if (axis != skipped && tensor.size(axis) != shape[axis])
      corner = corner.narrow(axis, 0, shape[axis]);
  }
  return corner;
}

bool covers(const Tensor& tensor, c10::IntArrayRef shape, int64_t skipped) {
  bool is_covered = tensor.dim() == std::ssize(shape);
  for (int64_t axis = 0; is_covered && axis < tensor.dim(); ++axis)
    is_covered = axis == skipped || tensor.size(axis) >= shape[axis];
  return is_covered;
}

Tensor with_runner(const StockCall& call, const Shapes& shapes, IndexRef index, bool wraps,
                   const std::function<Tensor(Runner&)>& work) {
  const bool is_on_gpu = call.is_on_gpu();
  if (!wraps || !is_on_gpu) {
    Runner runner(call.kind, shapes, index, OutOfRange::kRaise);
    if (is_on_gpu || runner.is_index_in_range()) return work(runner);
    if (!wraps) return {};
  }
  c10::SmallVector<Tensor, 2> parts;
  for (const Tensor& part : index.parts)
    parts.push_back(wrapped(part, shapes.bins[parts.size()].expect_int()));
  index.parts = parts;
  return with_runner(call, shapes, index, /*wraps=*/false, work);
}

}  // namespace torch_tileops::ops::overrides
