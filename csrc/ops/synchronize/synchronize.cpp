// synchronize: waits for a GPU, and raises its uncollected error.

#include "ops/declarations/public_calls.h"
#include "ops/runtime/index_errors.h"

namespace torch_tileops::ops {
namespace {

void synchronize_call(c10::DispatchKeySet /*keys*/, const SynchronizeCall& call) {
  synchronize(call.device);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(torch_tileops, m) {
  // With no tensor among its arguments, a call has no device's key.
  kSynchronize.add(m, c10::DispatchKey::CompositeExplicitAutograd, synchronize_call);
}

}  // namespace torch_tileops::ops

namespace torch_tileops {

void synchronize(std::optional<at::Device> device) { ops::synchronize(device); }

}  // namespace torch_tileops
