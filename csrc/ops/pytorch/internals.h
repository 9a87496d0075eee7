// Everything that the ops use of PyTorch beyond its public C++ interface: torch/csrc, the `impl`
// and `detail` namespaces, and names with a leading underscore. A new release may change any of it.
#pragma once

#include <ATen/EmptyTensor.h>
#include <ATen/LegacyBatchedTensorImpl.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/detail/CUDAHooksInterface.h>
#include <ATen/ops/_add_batch_dim.h>
#include <ATen/ops/_local_scalar_dense_ops.h>
#include <ATen/ops/_remove_batch_dim.h>
#include <ATen/ops/copy_ops.h>
#include <ATen/record_function.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <torch/csrc/autograd/VariableTypeUtils.h>
#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/functions/utils.h>
#include <torch/csrc/autograd/graph_task.h>
#include <torch/csrc/autograd/saved_variable.h>
#include <torch/csrc/dynamo/compiled_autograd.h>
#include <torch/csrc/stable/c/shim.h>

#include <atomic>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

namespace torch_tileops::ops::internals {

// Devices and memory

inline void* current_stream(c10::Device device) {
  if (device.is_cpu()) return nullptr;
  return c10::impl::VirtualGuardImpl(device.type()).getStream(device).native_handle();
}

inline c10::Device current_device(c10::DeviceType type) {
  return c10::impl::getDeviceGuardImpl(type)->getDevice();
}

inline bool has_context(c10::Device gpu) {
  return at::detail::getCUDAHooks().hasPrimaryContext(gpu.index());
}

// c10::GetAllocator does not follow a switch to a pluggable allocator.
inline c10::Allocator* allocator_of(c10::Device device) {
  return device.is_cuda() ? at::detail::getCUDAHooks().getCUDADeviceAllocator()
                          : c10::GetAllocator(device.type());
}

// Unlike at::empty, it skips the dispatcher, and is not filled in deterministic mode.
inline at::Tensor empty(c10::IntArrayRef shape, at::ScalarType type, c10::Device device,
                        c10::Allocator* allocator) {
  const c10::DispatchKeySet key(c10::computeDispatchKey(type, at::kStrided, device));
  return at::detail::empty_generic(shape, allocator, key, type, std::nullopt);
}

// Runs work(0) to work(workers - 1) on PyTorch's threads. at::parallel_for is a header, which would
// need the very OpenMP that PyTorch was built with.
inline void parallel(int workers, const std::function<void(int)>& work) {
  struct Job {
    const std::function<void(int)>& work;
    std::atomic_flag has_failed;
    std::exception_ptr error;  // The C interface would lose it.
  } job{work};
  const auto run = [](int64_t begin, int64_t end, void* context) {
    Job& shared = *static_cast<Job*>(context);
    try {
      for (int64_t worker = begin; worker < end; ++worker) shared.work(static_cast<int>(worker));
    } catch (...) {
      if (!shared.has_failed.test_and_set()) shared.error = std::current_exception();
    }
  };
  TORCH_CHECK(torch_parallel_for(0, workers, 1, run, &job) == AOTI_TORCH_SUCCESS,
              "PyTorch could not start its threads");
  if (job.error) std::rethrow_exception(job.error);
}

// The dispatcher

using WithoutKeys = c10::impl::ExcludeDispatchKeyGuard;

// Fake tensors reach a Meta kernel with its key forced on; plain meta tensors do not.
inline bool is_tracing() { return c10::impl::tls_is_dispatch_key_included(c10::DispatchKey::Meta); }

// The stock ops behind item() and cpu(), and those whose result has a size that depends on data.
using ReadScalar = at::_ops::_local_scalar_dense;
using Copy = at::_ops::copy_;
inline constexpr const char* kOpsWithSizesFromData[] = {"nonzero", "masked_select", "_unique2",
                                                        "unique_dim", "unique_consecutive"};
inline constexpr const char* kIndexPut = "_index_put_impl_";
inline constexpr const char* kEmbeddingBagBackward = "_embedding_bag_dense_backward";

// Reverse mode

using torch::autograd::check_inplace;
using torch::autograd::collect_next_edges;
using torch::autograd::compute_requires_grad;
using torch::autograd::Node;
using torch::autograd::rebase_history;
using torch::autograd::SavedVariable;
using torch::autograd::set_history;
using torch::autograd::impl::bump_version;

// PyTorch 2.11 holds nodes by shared_ptr, later releases by intrusive_ptr.
template <class T, class... Args>
auto make_node(Args&&... args) {
  using Pointer = decltype(torch::autograd::Edge::function);
  if constexpr (std::is_same_v<Pointer, std::shared_ptr<Node>>) {
    return std::shared_ptr<T>(new T(std::forward<Args>(args)...),
                              [](auto* node) { deleteNode(node); });
  } else {
    return c10::make_intrusive<T>(std::forward<Args>(args)...);
  }
}

// Whether autograd takes a write to one for a write to the other.
inline bool share_a_version(const at::Tensor& a, const at::Tensor& b) {
  const auto base = [](const at::Tensor& t) {
    return t.is_view() ? t._base().unsafeGetTensorImpl() : t.unsafeGetTensorImpl();
  };
  return base(a) == base(b);
}

inline bool is_in_backward_pass() { return torch::autograd::get_current_graph_task_id() != -1; }

// PyTorch numbers threads from 1.
inline uint64_t this_thread() { return at::RecordFunction::currentThreadId(); }

// The thread that ran the forward pass of the running node, if there is one.
inline std::optional<uint64_t> forward_thread() {
  const auto node = torch::autograd::get_current_node();
  return node ? std::optional(node->thread_id()) : std::nullopt;
}

// Forward mode. It has one level, since torch.func nests by wrapping.

inline at::Tensor tangent_of(const at::Tensor& tensor) {
  return tensor.defined() ? tensor._fw_grad(/*level=*/0) : at::Tensor();
}

inline at::Tensor primal_of(const at::Tensor& tensor) { return tensor._fw_primal(/*level=*/0); }

inline void set_tangent(const at::Tensor& tensor, const at::Tensor& tangent, bool is_in_place) {
  tensor._set_fw_grad(tangent, /*level=*/0, is_in_place);
}

// One level of the vmap behind `is_grads_batched` and `vectorize`, which is not torch.vmap.
struct GradientBatch {
  int64_t level = -1;
  int64_t size = 0;

  // The innermost one that `tensor` is in.
  static GradientBatch of(const at::Tensor& tensor) {
    if (!at::isBatchedTensor(tensor)) return {};
    const at::BatchedTensorImpl* batched = at::unsafeGetBatchedImpl(tensor);
    const at::BatchDim axis = batched->bdims().back();
    return {axis.level(), batched->value().size(axis.dim())};
  }

  bool holds(const at::Tensor& tensor) const { return of(tensor).level == level; }

  at::Tensor member(const at::Tensor& tensor, int64_t number) const {
    return holds(tensor) ? at::_remove_batch_dim(tensor, level, size, 0).select(0, number) : tensor;
  }

  at::Tensor from_stack(const at::Tensor& members) const {
    return at::_add_batch_dim(members, 0, level);
  }
};

// Compiled autograd

using torch::dynamo::autograd::CompiledNodeArgs;
using torch::dynamo::autograd::SwapSavedVariables;

// Adds run(gradients, arguments) to the graph, in the place of `node`.
template <class Run>
std::vector<at::Tensor> add_compiled_call(const Node& node, SwapSavedVariables& proxies, Run run,
                                          const std::vector<at::Tensor>& gradients,
                                          const std::vector<c10::IValue>& arguments,
                                          const std::vector<at::TypePtr>& types) {
  namespace compiled = torch::dynamo::autograd;
  using Metadata = std::vector<std::optional<torch::autograd::InputMetadata>>;
  const auto& compiler = compiled::getPyCompilerInterface();
  const std::string function =
      compiler->bind_function(proxies.get_py_compiler(), node.name(), std::move(run), types,
                              /*is_custom_function=*/true, /*is_traceable=*/true);
  return compiler->call_function(
      proxies.get_py_compiler(), "apply_functional", function, gradients, arguments,
      compiled::IValuePacker<Metadata>::pack(compiled::get_input_metadata(node.next_edges())));
}

}  // namespace torch_tileops::ops::internals
