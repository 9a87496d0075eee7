#include "ops/runtime/in_place.h"

#include "ops/checks/overlap.h"

namespace torch_tileops::ops {

InPlace::InPlace(const char* name, const at::Tensor& target) : name_(name), target_(target) {
  check_no_self_overlap(name, target);
}

at::Tensor InPlace::read(const std::string& name, const at::Tensor& operand) const {
  if (!operand.defined()) return operand;
  check_no_overlap(name_, target_, name, operand);
  return resolved(operand);
}

c10::SmallVector<at::Tensor, kMaxParts> InPlace::read(const IndexRef& index) const {
  c10::SmallVector<at::Tensor, kMaxParts> parts;
  for (const at::Tensor& part : index.parts) {
    parts.push_back(read(index.name_of_part(parts.size()), part));
  }
  return parts;
}

at::Tensor InPlace::resolved(const at::Tensor& tensor) {
  return tensor.is_conj() || tensor.is_neg() ? tensor.clone() : tensor;
}

}  // namespace torch_tileops::ops
