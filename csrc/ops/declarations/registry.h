// Registers one family of kernels under the key of every device.
#pragma once

#include <torch/library.h>

#include <type_traits>
#include <vector>

#include "ops/runtime/backends.h"

namespace torch_tileops::ops {

class Registration {
 public:
  // Calls add(library, place) for each key. The place is an integral constant.
  template <class Add>
  Registration(Add add) {
    using Key = c10::DispatchKey;
    add(open(Key::CPU), std::integral_constant<Place, Place::kCpu>{});
    add(open(Key::Meta), std::integral_constant<Place, Place::kMeta>{});
    // ROCm tensors carry the CUDA key too. A CPU-only build takes the key to say how to rebuild.
    add(open(Key::CUDA), std::integral_constant<Place, Place::kGpu>{});
    if (is_built_for_hip()) add(open(Key::HIP), std::integral_constant<Place, Place::kGpu>{});
  }

 private:
  torch::Library& open(c10::DispatchKey key) {
    return libraries_.emplace_back(torch::Library::IMPL, "torch_tileops", key, __FILE__, __LINE__);
  }

  std::vector<torch::Library> libraries_;
};

}  // namespace torch_tileops::ops
