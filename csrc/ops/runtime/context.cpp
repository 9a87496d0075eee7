#include "ops/runtime/context.h"

#include <ATen/Parallel.h>
#include <c10/util/safe_numerics.h>
#include <sys/mman.h>
#include <torch/library.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <memory>

#include "ops/pytorch/internals.h"
#include "ops/runtime/index_errors.h"

namespace torch_tileops::ops {
namespace {

thread_local const char* latest_strategy = "";
std::atomic<int> forced_number = -1;

void force_strategy(std::optional<std::string_view> name) {
  const auto* found = std::ranges::find(kStrategyNames, name.value_or(""));
  TORCH_CHECK_VALUE(!name || found != std::end(kStrategyNames), "name must be one of ",
                    c10::ArrayRef(kStrategyNames), ", but is '", name.value_or(""), "'");
  forced_number = name ? static_cast<int>(found - kStrategyNames) : -1;
}

// On the CPU, a page fault for every 4 KB of new memory costs more than filling it.
void ask_for_huge_pages(void* data, std::size_t bytes) {
  constexpr std::size_t kHugePage = std::size_t{2} << 20;
  if (bytes < 2 * kHugePage) return;
  std::align(kHugePage, kHugePage, data, bytes);
  madvise(data, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);  // Only advice, so it may fail.
}

}  // namespace

CallContext::CallContext(DeviceKind kind, c10::Device device)
    : backend_(backend_for(kind)), device_(device), allocator_(internals::allocator_of(device)) {
  if (device_.is_cpu() && kind == DeviceKind::kGpu) {
    backend_.require_device();
    C10_THROW_ERROR(ValueError, "a GPU kernel needs its tensors on a GPU, but they are on the CPU");
  }
  if (!device_.is_cpu()) guard_.reset_device(device_);
  stream_ = internals::current_stream(device_);
  DeferredErrors* errors = backend_.deferred_errors();
  is_capturing_ = errors != nullptr && errors->is_capturing(stream_);
  if (errors == nullptr || is_capturing_) return;
  mailbox_ = own_mailbox();
  if (may_raise_earlier_errors()) DeferringDevice{*errors, device_}.raise_from(mailbox_);
}

at::Tensor CallContext::empty(c10::SymIntArrayRef shape, at::ScalarType type) const {
  at::Tensor result = internals::empty(C10_AS_INTARRAYREF_SLOW(shape), type, device_, allocator_);
  if (device_.is_cpu()) ask_for_huge_pages(result.mutable_data_ptr(), result.nbytes());
  return result;
}

void CallContext::record(const Outcome& outcome) const {
  latest_strategy = outcome.strategy;
  if (backend_.deferred_errors() != nullptr) fail_at_exit_if_uncollected();
}

void CallContext::raise_if_found(const std::optional<BadIndex>& fault) const {
  raise_if(fault, Origin::kThisCall);
  if (backend_.deferred_errors() != nullptr) fail_at_exit_if_uncollected();
}

bool CallContext::if_errors_are_synchronous(const std::function<void()>& check) const {
  DeferredErrors* errors = backend_.deferred_errors();
  if (errors == nullptr) return false;
  const char* setting = std::getenv("TORCH_TILEOPS_SYNC");
  const bool is_wanted = setting != nullptr && *setting != '\0' && std::string_view(setting) != "0";
  if (!is_wanted || is_capturing_) return false;
  const DeferringDevice gpu = {*errors, device_};
  gpu.wait_for_own_stream();
  gpu.raise_arrived();
  check();
  gpu.wait_for_own_stream();
  gpu.raise_from(mailbox_, Origin::kThisCall);
  return true;
}

void CallContext::run_check(const std::function<std::optional<BadIndex>()>& check) const {
  const auto run = [&] { raise_if_found(check()); };
  if (!if_errors_are_synchronous(run)) run();
}

void CallContext::release_after(const void* memory) {
  while (workspace_.back().get() != memory) workspace_.pop_back();
}

int CallContext::threads() const { return at::in_parallel_region() ? 1 : at::get_num_threads(); }

void CallContext::parallel(int workers, const std::function<void(int)>& work) {
  internals::parallel(workers, work);
}

int CallContext::device() const { return std::max<int>(device_.index(), 0); }

std::optional<Strategy> CallContext::forced_strategy() const {
  const int number = forced_number;
  return number < 0 ? std::nullopt : std::optional(static_cast<Strategy>(number));
}

// An allocator reuses memory only in stream order, so it may go back as the call returns.
void* CallContext::allocate_elements(int64_t count, std::size_t width) {
  uint64_t bytes = 0;
  TORCH_CHECK_VALUE(!c10::mul_overflows(static_cast<uint64_t>(count), uint64_t{width}, &bytes),
                    "dim_size needs a workspace of more than 2^64 bytes");
  void* data = workspace_.emplace_back(allocator_->allocate(bytes)).get();
  if (device_.is_cpu()) ask_for_huge_pages(data, bytes);
  return data;
}

// For tests and benchmarks: the strategy of this thread's latest call, and one for all threads to
// prefer until it is called with no name.
TORCH_LIBRARY_FRAGMENT(torch_tileops, m) {
  m.def("_last_strategy() -> str", [] { return std::string(latest_strategy); });
  m.def("_force_strategy(str? name) -> ()", force_strategy);
}

}  // namespace torch_tileops::ops
