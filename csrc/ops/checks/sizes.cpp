#include "ops/checks/sizes.h"

#include <limits>

namespace torch_tileops::ops {

bool is_known_equal(const SymInt& a, const SymInt& b) { return TORCH_GUARD_OR_FALSE(a.sym_eq(b)); }

bool is_known_empty(const Tensor& tensor) { return is_known_equal(tensor.sym_numel(), 0); }

bool expect(const c10::SymBool& condition) { return condition.expect_true(__FILE__, __LINE__); }

bool expect_equal(SymIntArrayRef a, SymIntArrayRef b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](const SymInt& x, const SymInt& y) { return expect(x.sym_eq(y)); });
}

std::optional<Shape> broadcast(SymIntArrayRef a, SymIntArrayRef b) {
  if (a.size() < b.size()) std::swap(a, b);
  Shape result(a.begin(), a.end());
  for (size_t axis = 0; axis < b.size(); ++axis) {
    SymInt& size = result[a.size() - b.size() + axis];
    if (is_known_equal(size, 1)) {
      size = b[axis];
    } else if (!is_known_equal(b[axis], 1) && !expect(size.sym_eq(b[axis]))) {
      return std::nullopt;
    }
  }
  return result;
}

SymInt product(SymIntArrayRef sizes) {
  SymInt result = 1;
  for (const SymInt& size : sizes) result *= size;
  return result;
}

Shape splice(SymIntArrayRef shape, int64_t at, size_t removed, SymIntArrayRef inserted) {
  Shape result(shape.begin(), shape.begin() + at);
  result.append(inserted.begin(), inserted.end());
  result.append(shape.begin() + at + removed, shape.end());
  return result;
}

at::ScalarType type_for_positions(const SymInt& highest) {
  const bool is_wide = TORCH_GUARD_OR_FALSE(highest.sym_gt(std::numeric_limits<int32_t>::max()));
  return is_wide ? at::kLong : at::kInt;
}

}  // namespace torch_tileops::ops
