// What every op that writes a tensor in place has to see to.
#pragma once

#include <ATen/core/Tensor.h>

#include <string_view>

#include "core/layout.h"
#include "ops/checks/index.h"

namespace torch_tileops::ops {

// PyTorch's fallbacks for lazily conjugated and negated tensors expect an in-place op to return its
// target. Ours do not, so they resolve such tensors here.
class InPlace {
 public:
  // Refuses a target that overlaps itself.
  InPlace(const char* name, const at::Tensor& target);

  // An operand, if defined, as plain memory. Refuses one that overlaps the target.
  at::Tensor read(const std::string& name, const at::Tensor& operand) const;
  c10::SmallVector<at::Tensor, kMaxParts> read(const IndexRef& index) const;

  // Calls write(target as plain memory).
  template <class Write>
  void update(Write write) const {
    const at::Tensor plain = resolved(target_);
    write(plain);
    if (!plain.is_same(target_)) target_.copy_(plain);
  }

 private:
  static at::Tensor resolved(const at::Tensor& tensor);

  const char* name_;
  const at::Tensor& target_;
};

}  // namespace torch_tileops::ops
