// Whether a tensor has memory for its elements. Sharded training frees a parameter between its uses
// by resizing its storage to 0, which leaves the tensor's shape as it was.
#pragma once

#include <ATen/core/Tensor.h>
#include <torch/library.h>

#include <optional>
#include <string_view>
#include <utility>

namespace torch_tileops::ops {

// False for an undefined tensor, and for one that stands for others or for no values: fake, meta,
// functional, batched and zero tensors, and subclasses.
bool lacks_storage(const at::Tensor& tensor);
[[noreturn]] void refuse_storage(std::string_view name, const at::Tensor& tensor);

inline void check_storage(std::string_view name, const at::Tensor& tensor) {
  if (lacks_storage(tensor)) refuse_storage(name, tensor);
}

// Checks the arguments of one call of `op`, in order. It names them as the schema does.
class StorageCheck {
 public:
  explicit StorageCheck(const char* op) : op_(op) {}

  void operator()(const auto&... arguments) { ((check(arguments), ++place_), ...); }

 private:
  void check(const at::Tensor& tensor) const { check(at::TensorList(tensor)); }
  void check(at::TensorList tensors) const;
  template <class Argument>
  void check(const std::optional<Argument>& argument) const {
    if (argument) check(*argument);
  }
  void check(const auto& /*no_tensor*/) const {}

  const char* op_;
  size_t place_ = 0;
};

template <auto kKernel, class Result, class... Arguments>
auto with_storage_check(const char* op, Result (* /*signature*/)(Arguments...)) {
  return [op](Arguments... arguments) -> Result {
    StorageCheck{op}(arguments...);
    return kKernel(std::forward<Arguments>(arguments)...);
  };
}

// Registers a device's kernel, which no operand without memory will reach.
template <auto kKernel>
void add_kernel(torch::Library& m, const char* op) {
  m.impl(op, with_storage_check<kKernel>(op, kKernel));
}

}  // namespace torch_tileops::ops
