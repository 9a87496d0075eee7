#include "ops/checks/storage.h"

namespace torch_tileops::ops {
namespace {

constexpr c10::DispatchKeySet kStandIns({
    c10::DispatchKey::Python,
    c10::DispatchKey::Functionalize,
    c10::DispatchKey::ZeroTensor,
    c10::DispatchKey::Batched,
    c10::DispatchKey::FuncTorchBatched,
    c10::DispatchKey::FuncTorchGradWrapper,
});

// From the start of the storage to the end of the last element.
size_t bytes_needed(const Tensor& tensor) {
  const c10::IntArrayRef sizes = tensor.sizes();
  const c10::IntArrayRef strides = tensor.strides();
  int64_t last = tensor.storage_offset();
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] == 0) return 0;
    last += (sizes[axis] - 1) * strides[axis];
  }
  return (last + 1) * tensor.itemsize();
}

size_t bytes_held(const Tensor& tensor) {
  return tensor.storage().data() == nullptr ? 0 : tensor.storage().nbytes();
}

bool is_short_of_memory(const Tensor& tensor) {
  return tensor.defined() && tensor.has_storage() && tensor.storage().device_type() != at::kMeta &&
         bytes_held(tensor) < bytes_needed(tensor);
}

}  // namespace

bool lacks_storage(const Tensor& tensor) {
  return !tensor.key_set().has_any(kStandIns) && is_short_of_memory(tensor);
}

void refuse_storage(std::string_view name, const Tensor& tensor) {
  C10_THROW_ERROR(
      ValueError,
      c10::str(name, " must have memory for its elements, but its storage holds ",
               bytes_held(tensor), " of the ", bytes_needed(tensor), " bytes that shape ",
               tensor.sizes(), " needs; it may have been freed, as sharded training does"));
}

void check_kernel_storage(const char* name, TensorList tensors) {
  for (size_t part = 0; part < tensors.size(); ++part) {
    if (!is_short_of_memory(tensors[part])) continue;
    const IndexRef list = {.parts = tensors, .is_tuple = tensors.size() > 1, .name = name};
    refuse_storage(list.name_of_part(part), tensors[part]);
  }
}

}  // namespace torch_tileops::ops
