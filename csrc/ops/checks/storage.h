// Whether a tensor has memory for its elements. Sharded training frees a parameter between its uses
// by resizing its storage to 0, which leaves the tensor's shape as it was.
#pragma once

#include <string_view>

#include "ops/checks/index.h"

namespace torch_tileops::ops {

// False for an undefined tensor, and for one that stands for others or for no values: fake, meta,
// functional, batched and zero tensors, and subclasses.
bool lacks_storage(const at::Tensor& tensor);
[[noreturn]] void refuse_storage(std::string_view name, const at::Tensor& tensor);

inline void check_storage(std::string_view name, const at::Tensor& tensor) {
  if (lacks_storage(tensor)) refuse_storage(name, tensor);
}

// For the arguments of a device's kernel. It reads even a subclass as it is, so none is exempt.
void check_kernel_storage(const char* name, TensorList tensors);

}  // namespace torch_tileops::ops
