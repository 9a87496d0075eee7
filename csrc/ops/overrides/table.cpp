// The table of overrides, and how they take the place of the stock kernels of the CPU and the GPU.
//
// PyTorch does not lock its dispatch tables. But the kernels on both sides have no state, so a call
// that meets one in the middle of a change runs either of them.
#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/util/ScopeExit.h>
#include <torch/library.h>

#include <mutex>

#include "ops/checks/overlap.h"
#include "ops/checks/storage.h"
#include "ops/checks/types.h"
#include "ops/overrides/offers.h"
#include "ops/overrides/tally.h"
#include "ops/pytorch/internals.h"

namespace torch_tileops::ops::overrides {
namespace {

using torch::jit::Stack;

struct Override {
  const char* name;  // for a report
  Offer (*offer)(const StockCall&);
  int index;  // The argument that may be narrow, or -1.
  std::array<const char*, 6> overloads;
};

constexpr Override kOverrides[] = {
    {"scatter_add", scatter_add, 2, {"scatter_add", "scatter_add_", "scatter_add.out"}},
    {"scatter_reduce",
     scatter_reduce,
     2,
     {"scatter_reduce.two", "scatter_reduce_.two", "scatter_reduce.two_out"}},
    {"scatter",
     scatter,
     2,
     {"scatter.reduce", "scatter_.reduce", "scatter.reduce_out", "scatter.value_reduce",
      "scatter_.value_reduce", "scatter.value_reduce_out"}},
    {"index_add", index_add, 2, {"index_add", "index_add_", "index_add.out"}},
    {"index_reduce", index_reduce, 2, {"index_reduce", "index_reduce_", "index_reduce.out"}},
    {"index_put", index_put, 1, {internals::kIndexPut}},
    {"gather", gather, 2, {"gather", "gather.out"}},
    {"index_select", index_select, 2, {"index_select", "index_select.out"}},
    {"x[index]", index, 1, {"index.Tensor", "index.Tensor_out"}},
    {"embedding backward", embedding_backward, 1, {"embedding_dense_backward"}},
    {"embedding_bag backward", embedding_bag_backward, 1, {internals::kEmbeddingBagBackward}},
    {"bincount", bincount, -1, {"bincount"}},
    {"histc", histc, -1, {"histc", "histc.out"}},
    {"segment_reduce", segment_reduce, -1, {"segment_reduce"}},
    // These are only for narrow indices. The derivatives of some above call the first two.
    {"scatter", scatter, 2, {"scatter.value", "scatter_.value"}},
    {"index_fill", index_fill, 2, {"index_fill_.int_Scalar"}},
    {"embedding", embedding, 1, {"embedding"}},
};
constexpr size_t kOverloads = std::tuple_size_v<decltype(Override::overloads)>;

// If no argument has this many elements, a call is not worth a closer look.
constexpr int64_t kFewestElements = 2048;

// The kernel that an override has displaced. A call may still need it after disable().
class StockKernel {
 public:
  void keep(const c10::OperatorHandle& op, c10::DispatchKey key) {
    auto kernel =
        std::make_shared<const c10::SafeKernelFunction>(op.getComputedKernelForDispatchKey(key));
    const std::scoped_lock lock(mutex_);
    kernel_ = std::move(kernel);
  }

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) {
    std::unique_lock lock(mutex_);
    const auto kernel = kernel_;
    lock.unlock();
    kernel->callBoxed(op, keys, stack);
  }

 private:
  std::mutex mutex_;
  std::shared_ptr<const c10::SafeKernelFunction> kernel_;
};

// Calls may come while the process exits.
struct State {
  StockKernel stock[std::size(kOverrides)][kOverloads][2];
  Tally tallies[std::size(kOverrides)];
  std::mutex switching;
  std::vector<std::unique_ptr<torch::Library>> libraries;
  std::atomic<bool> is_forced = false;
}& state = *new State;

thread_local bool is_bypassed = false;

void for_each_tensor(const c10::IValue& argument, const auto& visit) {
  if (argument.isTensor() && argument.toTensor().defined()) visit(argument.toTensor());
  if (!argument.isList()) return;
  for (const c10::IValue& item : argument.toListRef()) {
    if (item.isTensor() && item.toTensor().defined()) visit(item.toTensor());
  }
}

// In a list, uint8 is a mask.
bool is_narrow(const Tensor& index, bool is_listed) {
  const at::ScalarType type = index.scalar_type();
  return type == at::kChar || type == at::kShort || type == at::kUInt16 || type == at::kUInt32 ||
         (type == at::kByte && !is_listed);
}

// Only for the rare call with a narrow index that our kernels do not take.
void widen(c10::IValue& index) {
  if (index.isTensor()) {
    if (is_narrow(index.toTensor(), false)) index = index.toTensor().to(at::kLong);
    return;
  }
  c10::List<std::optional<Tensor>> parts;
  for (const c10::IValue& item : index.toListRef()) {
    const auto part = item.toOptional<Tensor>();
    parts.push_back(part && part->defined() && is_narrow(*part, true) ? part->to(at::kLong) : part);
  }
  index = parts;
}

// Whether kernels can take the tensors as they are, with no error that the stock op would not
// raise.
bool is_plain(const Override& row, const StockCall& call) {
  const Tensor& first = call.tensor(0);
  const Tensor& written = call.is_in_place ? first : call.out;
  bool is_sound = !call.out.defined() ||
                  (call.out.dtype() == first.dtype() && call.out.device() == first.device());
  const auto has_plain_memory = [](const Tensor& tensor) {
    return tensor.layout() == at::kStrided && !tensor.is_conj() && !tensor.is_neg() &&
           !lacks_storage(tensor) && tensor.dim() < kMaxAxes / 2;
  };
  for (int number = 0; number < std::ssize(call.arguments); ++number) {
    for_each_tensor(call.arguments[number], [&](const Tensor& tensor) {
      is_sound &=
          has_plain_memory(tensor) && tensor.device() == first.device() &&
          (tensor.numel() > 0 || (number > row.index && row.offer == embedding_bag_backward));
      if (number == row.index)
        is_sound &= is_among(tensor.scalar_type(), Types::kIntegers) ||
                    (tensor.scalar_type() == at::kBool && call.arguments[number].isList());
      if (written.defined() && (number > 0 || !call.is_in_place))
        is_sound &= !written.is_alias_of(tensor);
    });
  }
  return is_sound &&
         (!written.defined() || (has_plain_memory(written) && !overlaps_itself(written)));
}

// Runs the stock kernel too, on a copy of what it writes.
Tensor run_both(const Override& row, const StockCall& call, const Offer& offer, Stack arguments,
                const auto& stock, Comparison& comparison) {
  if (call.is_in_place) arguments.front() = call.tensor(0).clone();
  if (call.out.defined()) arguments.back() = call.out.clone();
  if (row.index >= 0) widen(arguments[row.index]);
  const auto alone = [&] {
    is_bypassed = true;
    const auto restore = c10::make_scope_exit([] { is_bypassed = false; });
    stock(&arguments);
    return arguments.back().toTensor();
  };
  return compare(call.tensor(0).device(), offer.run, alone, comparison);
}

void run(size_t number, size_t overload, const c10::OperatorHandle& op, c10::DispatchKeySet keys,
         Stack* stack) {
  const Override& row = kOverrides[number];
  const bool is_cpu = keys.highestBackendKey() == c10::BackendComponent::CPUBit;
  const auto stock = [&](Stack* arguments) {
    state.stock[number][overload][is_cpu](op, keys, arguments);
  };
  if (is_bypassed) return stock(stack);

  const auto& declared = op.schema().arguments();
  const auto arguments = torch::jit::last(*stack, declared.size());
  bool has_narrow_index = false;
  if (row.index >= 0) {
    const c10::IValue& index = arguments[row.index];
    for_each_tensor(
        index, [&](const Tensor& part) { has_narrow_index |= is_narrow(part, index.isList()); });
  }
  const bool needs_no_gain = has_narrow_index || state.is_forced.load(std::memory_order_relaxed);
  bool is_large = needs_no_gain;
  for (const c10::IValue& argument : arguments)
    for_each_tensor(argument,
                    [&](const Tensor& tensor) { is_large |= tensor.numel() >= kFewestElements; });

  Verdict verdict = Verdict::kSmall;
  if (is_large) {
    const bool has_out = declared.back().is_out();
    const StockCall call = {arguments.slice(0, arguments.size() - has_out),
                            is_cpu ? DeviceKind::kCpu : DeviceKind::kGpu,
                            declared.front().alias_info() != nullptr,
                            has_out ? arguments.back().toTensor() : Tensor(), needs_no_gain};
    const Offer offer = is_plain(row, call) ? row.offer(call) : Verdict::kUnusual;
    verdict = offer.verdict;
    if (verdict == Verdict::kTaken) {
      Comparison comparison;
      const bool compares =
          Tally::compares() && !CallContext(call.kind, call.tensor(0).device()).is_capturing();
      Tensor result =
          compares ? run_both(row, call, offer, arguments.vec(), stock, comparison) : offer.run();
      if (result.defined()) {
        state.tallies[number].note(row.name, verdict, comparison);
        torch::jit::drop(*stack, declared.size());
        stack->emplace_back(std::move(result));
        return;
      }
      verdict = Verdict::kBadIndex;
    }
  }
  state.tallies[number].note(row.name, verdict);
  if (has_narrow_index) widen(torch::jit::peek(*stack, row.index, declared.size()));
  stock(stack);
}

template <size_t kSlot>
void kernel_of_slot(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) {
  run(kSlot / kOverloads, kSlot % kOverloads, op, keys, stack);
}

template <size_t kSlot>
void install(torch::Library& library, c10::DispatchKey key) {
  constexpr const char* kName = kOverrides[kSlot / kOverloads].overloads[kSlot % kOverloads];
  if constexpr (kName != nullptr) {
    const auto op =
        c10::Dispatcher::singleton().findOp(torch::jit::parseName(std::string("aten::") + kName));
    if (!op || !op->hasComputedKernelForDispatchKey(key)) return;
    state.stock[kSlot / kOverloads][kSlot % kOverloads][key == c10::DispatchKey::CPU].keep(*op,
                                                                                           key);
    library.impl(kName, torch::CppFunction::makeFromBoxedFunction<kernel_of_slot<kSlot>>());
  }
}

// PyTorch warns of a displaced kernel.
struct Silence : c10::WarningHandler {
  void process(const c10::Warning& /*warning*/) override {}
};

void override_stock(bool is_on, int64_t watching) {
  const std::scoped_lock lock(state.switching);
  Tally::watch(static_cast<Watching>(watching));
  if (!is_on) state.libraries.clear();
  if (!is_on || !state.libraries.empty()) return;
  for (Tally& tally : state.tallies) tally.clear();
  Silence silence;
  const c10::WarningUtils::WarningHandlerGuard guard(&silence);
  for (const auto key : {c10::DispatchKey::CPU, c10::DispatchKey::CUDA}) {
    if (find_backend(key == c10::DispatchKey::CPU ? DeviceKind::kCpu : DeviceKind::kGpu) == nullptr)
      continue;
    torch::Library& library = *state.libraries.emplace_back(
        std::make_unique<torch::Library>(torch::Library::IMPL, "aten", key, __FILE__, __LINE__));
    [&]<size_t... kSlots>(std::index_sequence<kSlots...>) { (install<kSlots>(library, key), ...); }
    (std::make_index_sequence<std::size(kOverrides) * kOverloads>{});
  }
}

auto unlocated_stock_calls() {
  std::tuple<std::vector<std::string>, std::vector<std::string>, std::vector<int64_t>> found;
  auto& [ops, verdicts, counts] = found;
  for (size_t number = 0; number < std::size(kOverrides); ++number) {
    for (size_t verdict = 0; verdict < std::size(kVerdicts); ++verdict) {
      ops.emplace_back(kOverrides[number].name);
      verdicts.emplace_back(kVerdicts[verdict]);
      counts.push_back(state.tallies[number].unlocated(verdict));
    }
  }
  return found;
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(torch_tileops, m) {
  m.def("_override_stock(bool is_on, int watching) -> ()", override_stock);
  m.def("_unlocated_stock_calls() -> (str[], str[], int[])", unlocated_stock_calls);
  // Python implements it.
  m.def("_locate_stock_call(str op, str verdict, float ours, float stock, float difference) -> ()");
  // For tests and benchmarks: takes every call that it can, whether or not that gains.
  m.def("_force_overrides(bool is_forced) -> ()",
        [](bool is_forced) { state.is_forced = is_forced; });
}

}  // namespace torch_tileops::ops::overrides
