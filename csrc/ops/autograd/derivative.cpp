#include "ops/autograd/derivative.h"

#include <algorithm>

#include "ops/checks/storage.h"
#include "ops/runtime/index_errors.h"

namespace torch_tileops::ops {

using internals::tangent_of;

auto Derivative::new_node() const {
  auto node = internals::make_node<BackwardNode>(name_, record_, pullback_);
  node->set_next_edges(internals::collect_next_edges(inputs_));
  return node;
}

bool Derivative::requires_grad() const {
  return internals::compute_requires_grad(TensorList(inputs_));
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
    primals.push_back(has_tangent(tensor) ? internals::primal_of(tensor) : tensor);
  }
  return pushforward_(record_, primals, tangents);
}

void Derivative::attach_to(const Tensor& result) && {
  const auto node = requires_grad() ? new_node() : nullptr;
  if (node) internals::set_history(result, node);
  const Tensor tangent = result_tangent();
  if (tangent.defined()) internals::set_tangent(result, tangent, /*is_in_place=*/false);
  // Tensors are saved last, so that the result, if it is one of them, is saved with its tangent.
  if (node) node->save(saved_, result);
}

void Derivative::attach_around(const std::function<void()>& run) && {
  const Tensor& target = inputs_[0];
  const bool records = requires_grad();
  internals::check_inplace(target, records);
  for (size_t number = 0; number < saved_.size(); ++number) {
    Tensor& tensor = saved_[number];
    if (!tensor.defined() || !internals::share_a_version(tensor, target)) continue;
    check_storage(record_.names[number], tensor);
    tensor = tensor.clone();
  }
  const auto node = records ? new_node() : nullptr;
  if (node) node->save(saved_);
  run();

  const Tensor tangent = result_tangent();
  if (records) internals::rebase_history(target, node);
  if (!tangent.defined()) return;
  // Views of the target hold views of its tangent, which therefore changes in place too.
  const Tensor earlier = tangent_of(target);
  internals::set_tangent(target, earlier.defined() ? earlier.copy_(tangent) : tangent,
                         /*is_in_place=*/true);
}

}  // namespace torch_tileops::ops
