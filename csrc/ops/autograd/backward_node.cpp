#include "ops/autograd/backward_node.h"

#include <torch/csrc/dynamo/compiled_autograd.h>

#include "ops/checks/storage.h"

namespace torch_tileops::ops {
namespace {

namespace compiled = torch::dynamo::autograd;

// One run of a node, but for its tensors.
struct BackwardStep {
  const char* name;
  Pullback pullback;
  size_t inputs;
  Wanted wanted;

  Tensors operator()(const Record& record, TensorList saved, const Tensor& gradient) const {
    if (!gradient.defined()) return Tensors(inputs);
    // PyTorch's own ops, which read them too, would crash.
    if (lacks_storage(gradient)) refuse_storage(c10::str("the gradient for ", name), gradient);
    for (size_t place = 0; place < saved.size(); ++place) {
      if (!lacks_storage(saved[place])) continue;
      refuse_storage(c10::str(record.names[place], ", saved for ", name, ","), saved[place]);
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
  for (torch::autograd::SavedVariable& tensor : saved_) tensor.reset_data();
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
void BackwardNode::compiled_args(compiled::CompiledNodeArgs& args) const {
  args.collect(reinterpret_cast<uint64_t>(pullback_));
  args.collect(c10::IntArrayRef(record_.options));
  args.collect(c10::SymIntArrayRef(record_.sizes));
  args.collect(saved_, /*is_output=*/true);
}

// Puts one call into the graph, whose arguments are the sizes and then each saved tensor.
Tensors BackwardNode::apply_with_saved(const Tensors& gradients,
                                       compiled::SwapSavedVariables& proxies) {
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
  const auto& compiler = compiled::getPyCompilerInterface();
  const std::string function =
      compiler->bind_function(proxies.get_py_compiler(), name_, run, types,
                              /*is_custom_function=*/true, /*is_traceable=*/true);
  using Metadata = std::vector<std::optional<torch::autograd::InputMetadata>>;
  Tensors results = compiler->call_function(
      proxies.get_py_compiler(), "apply_functional", function, gradients, arguments,
      compiled::IValuePacker<Metadata>::pack(compiled::get_input_metadata(next_edges())));
  proxies.after(saved_);
  proxies.after(record_.sizes);
  return results;
}

}  // namespace torch_tileops::ops
