#include "ops/overrides/tally.h"

#include <ATen/Parallel.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include <chrono>

#include "ops/pytorch/internals.h"
#include "ops/runtime/index_errors.h"

namespace torch_tileops::ops::overrides {
namespace {

constexpr int kCallsLocated = 100;
std::atomic<Watching> watched = Watching::kFirstCalls;
thread_local bool is_pythons_thread = false;

double seconds_of(c10::Device device, const std::function<Tensor()>& kernel, Tensor& result) {
  synchronize(device);
  const auto start = std::chrono::steady_clock::now();
  result = kernel();
  synchronize(device);
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double largest_difference(const Tensor& ours, const Tensor& stock) {
  const bool is_float = ours.is_floating_point() || ours.is_complex();
  const auto type = c10::promoteTypes(ours.scalar_type(), is_float ? at::kFloat : at::kDouble);
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  return ours.to(type)
      .sub(stock.to(type))
      .abs()
      .masked_fill_(ours.eq(stock).logical_or_(ours.isnan().logical_and_(stock.isnan())), 0)
      .nan_to_num_(kInfinity, kInfinity)
      .max()
      .item<double>();
}

}  // namespace

void Tally::watch(Watching watching) {
  watched = watching;
  is_pythons_thread = true;
}

bool Tally::compares() { return watched.load(std::memory_order_relaxed) == Watching::kComparing; }

void Tally::note(const char* op, Verdict verdict, const Comparison& comparison) {
  if (verdict == Verdict::kNoReduction) return;
  const auto number = static_cast<size_t>(verdict);
  // Any other thread might be working for one that holds Python's lock.
  const bool locates = watched.load(std::memory_order_relaxed) != Watching::kFirstCalls
                           ? !at::in_parallel_region()
                           : located_[number] < kCallsLocated &&
                                 (is_pythons_thread || internals::is_in_backward_pass());
  if (!locates) {
    unlocated_[number].fetch_add(1, std::memory_order_relaxed);
    return;
  }
  if (located_[number] < kCallsLocated) ++located_[number];
  static const auto locate =
      c10::Dispatcher::singleton().findSchemaOrThrow("torch_tileops::_locate_stock_call", "");
  torch::jit::Stack arguments = {op, kVerdicts[number], comparison.our_seconds,
                                 comparison.stock_seconds, comparison.difference};
  locate.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), &arguments);
}

void Tally::clear() {
  for (auto& count : located_) count = 0;
  for (auto& count : unlocated_) count = 0;
}

Tensor compare(c10::Device device, const std::function<Tensor()>& ours,
               const std::function<Tensor()>& stock, Comparison& comparison) {
  Tensor found, expected;
  comparison.our_seconds = seconds_of(device, ours, found);
  if (!found.defined()) return found;
  comparison.stock_seconds = seconds_of(device, stock, expected);
  comparison.difference = largest_difference(found, expected);
  return found;
}

}  // namespace torch_tileops::ops::overrides
