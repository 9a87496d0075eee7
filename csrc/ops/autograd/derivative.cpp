#include "ops/autograd/derivative.h"

#include <algorithm>
#include <memory>
#include <type_traits>

#include "ops/checks/storage.h"

namespace torch_tileops::ops {
namespace {

constexpr uint64_t kLevel = 0;  // Forward mode has one; torch.func nests by wrapping.

// PyTorch 2.11 holds nodes by shared_ptr, later releases by intrusive_ptr.
template <class T, class... Args>
auto make_node(Args&&... args) {
  using Pointer = decltype(torch::autograd::Edge::function);
  if constexpr (std::is_same_v<Pointer, std::shared_ptr<torch::autograd::Node>>) {
    return std::shared_ptr<T>(new T(std::forward<Args>(args)...),
                              [](auto* node) { deleteNode(node); });
  } else {
    return c10::make_intrusive<T>(std::forward<Args>(args)...);
  }
}

bool shares_version(const Tensor& a, const Tensor& b) {
  const auto base = [](const Tensor& t) {
    return t.is_view() ? t._base().unsafeGetTensorImpl() : t.unsafeGetTensorImpl();
  };
  return base(a) == base(b);
}

}  // namespace

Tensor tangent_of(const Tensor& tensor) {
  return tensor.defined() ? tensor._fw_grad(kLevel) : Tensor();
}

auto Derivative::new_node() const {
  auto node = make_node<BackwardNode>(name_, record_, pullback_);
  node->set_next_edges(torch::autograd::collect_next_edges(inputs_));
  return node;
}

bool Derivative::requires_grad() const {
  return torch::autograd::compute_requires_grad(TensorList(inputs_));
}

Tensor Derivative::result_tangent() const {
  const auto has_tangent = [](const Tensor& tensor) { return tangent_of(tensor).defined(); };
  if (std::ranges::none_of(inputs_, has_tangent)) return {};
  Tensors tangents;
  for (const Tensor& input : inputs_) {
    check_storage("a tangent", tangents.emplace_back(tangent_of(input)));
  }
  const WithinOp scope;
  Tensors primals;
  for (const Tensor& tensor : saved_) {
    primals.push_back(has_tangent(tensor) ? tensor._fw_primal(kLevel) : tensor);
  }
  return pushforward_(record_, primals, tangents);
}

void Derivative::attach_to(const Tensor& result) && {
  const auto node = requires_grad() ? new_node() : nullptr;
  if (node) torch::autograd::set_history(result, node);
  const Tensor tangent = result_tangent();
  if (tangent.defined()) result._set_fw_grad(tangent, kLevel, /*is_inplace_op=*/false);
  // Only now, so that a saved result has its tangent with it.
  if (node) node->save(saved_, result);
}

void Derivative::attach_around(const std::function<void()>& run) && {
  const Tensor& target = inputs_[0];
  const bool records = requires_grad();
  torch::autograd::check_inplace(target, records);
  for (size_t place = 0; place < saved_.size(); ++place) {
    Tensor& tensor = saved_[place];
    if (!tensor.defined() || !shares_version(tensor, target)) continue;
    check_storage(record_.names[place], tensor);
    tensor = tensor.clone();
  }
  const auto node = records ? new_node() : nullptr;
  if (node) node->save(saved_);
  run();

  const Tensor tangent = result_tangent();
  if (records) torch::autograd::rebase_history(target, node);
  if (!tangent.defined()) return;
  // Views of the target hold views of its tangent, which therefore changes in place too.
  const Tensor earlier = tangent_of(target);
  target._set_fw_grad(earlier.defined() ? earlier.copy_(tangent) : tangent, kLevel,
                      /*is_inplace_op=*/true);
}

}  // namespace torch_tileops::ops
