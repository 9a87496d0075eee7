#include "ops/autograd/backward_node.h"

#include "ops/checks/storage.h"

namespace torch_tileops::ops {
namespace {

// What a node does, apart from its tensors, so that a compiled graph can hold it.
struct BackwardStep {
  const char* name;
  Pullback pullback;
  size_t inputs;
  Wanted wanted;

  Tensors operator()(const Record& record, TensorList saved, const Tensor& gradient) const {
    if (!gradient.defined()) return Tensors(inputs);
    // Formulas also hand these tensors to PyTorch's own ops, which would crash on freed memory.
    if (lacks_storage(gradient)) refuse_storage(c10::str("the gradient for ", name), gradient);
    for (size_t number = 0; number < saved.size(); ++number) {
      if (!lacks_storage(saved[number])) continue;
      refuse_storage(c10::str(record.names[number], ", saved for ", name, ","), saved[number]);
    }
    return pullback(record, saved, gradient, wanted);
  }
};

}  // namespace

void BackwardNode::save(TensorList tensors, const Tensor& result) {
  saved_.reserve(tensors.size());
  for (const Tensor& tensor : tensors) {
    saved_.emplace_back(tensor, /*is_output=*/tensor.defined() && tensor.is_same(result));
  }
}

void BackwardNode::release_variables() {
  const std::lock_guard lock(mutex_);
  for (internals::SavedVariable& tensor : saved_) tensor.reset_data();
}

Tensors BackwardNode::unpacked() {
  Tensors tensors;
  tensors.reserve(saved_.size());
  for (const auto& tensor : saved_) tensors.push_back(tensor.unpack(getptr()));
  return tensors;
}

Wanted BackwardNode::wanted() const {
  Wanted inputs;
  for (size_t input = 0; input < num_outputs(); ++input) {
    inputs[input] = task_should_compute_output(input);
  }
  return inputs;
}

Tensors BackwardNode::apply(Tensors&& gradients) {
  const std::lock_guard lock(mutex_);
  if (!gradients[0].defined()) return Tensors(num_outputs());
  return BackwardStep{name_, pullback_, num_outputs(), wanted()}(record_, unpacked(), gradients[0]);
}

// All our nodes are of one class, so the key begins with which function this one runs.
void BackwardNode::compiled_args(internals::CompiledNodeArgs& args) const {
  args.collect(reinterpret_cast<uint64_t>(pullback_));
  args.collect(c10::IntArrayRef(record_.options));
  args.collect(c10::SymIntArrayRef(record_.sizes));
  args.collect(saved_, /*is_output=*/true);
}

// Puts one call into the graph, whose arguments are the sizes and then each saved tensor.
Tensors BackwardNode::apply_with_saved(const Tensors& gradients,
                                       internals::SwapSavedVariables& proxies) {
  const auto run = [step = BackwardStep{name_, pullback_, num_outputs(), wanted()}, form = record_](
                       const Tensors& given, const std::vector<c10::IValue>& values) {
    Record record = form;
    auto value = values.begin();
    for (c10::SymInt& size : record.sizes) size = (value++)->toSymInt();
    Tensors saved;
    for (; value != values.end(); ++value) saved.push_back(value->toTensor());
    return step(record, saved, given[0]);
  };

  proxies.before(record_.sizes);
  proxies.before(saved_);
  std::vector<c10::IValue> arguments(record_.sizes.begin(), record_.sizes.end());
  std::vector<at::TypePtr> types(arguments.size(), at::SymIntType::get());
  for (const Tensor& tensor : unpacked()) {
    arguments.emplace_back(tensor);
    types.emplace_back(at::TensorType::get());
  }
  Tensors results = internals::add_compiled_call(*this, proxies, run, gradients, arguments, types);
  proxies.after(saved_);
  proxies.after(record_.sizes);
  return results;
}

}  // namespace torch_tileops::ops
