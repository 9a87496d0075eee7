// One call's hold on its device: the back end, and what PyTorch lends it.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/DeviceGuard.h>

#include "core/backend.h"
#include "ops/runtime/backends.h"
#include "ops/runtime/mailboxes.h"

namespace torch_tileops::ops {

class CallContext final : public Context {
 public:
  // Raises an earlier call's error, if one is due.
  CallContext(DeviceKind kind, c10::Device device);

  Backend& backend() const { return backend_; }
  // A contiguous tensor. Unlike at::empty's, it is not filled with NaN in deterministic mode.
  at::Tensor empty(c10::SymIntArrayRef shape, at::ScalarType type) const;
  void record(const Outcome& outcome) const;
  // For a fault that a back end returned at once, as the CPU's does.
  void raise_if_found(const std::optional<BadIndex>& fault) const;

  // If TORCH_TILEOPS_SYNC asks for it on a GPU, calls check() and raises what that defers. Tells
  // whether it did.
  bool if_errors_are_synchronous(const std::function<void()>& check) const;
  // Runs a kernel that may find a fault. It is raised now, or later if the device defers errors.
  void run_check(const std::function<std::optional<BadIndex>()>& check) const;

  void release_workspace() { workspace_.clear(); }
  void release_after(const void* memory) override;
  int threads() const override;
  void parallel(int workers, const std::function<void(int)>& work) override;
  int device() const override;
  void* stream() const override { return stream_; }
  bool is_capturing() const override { return is_capturing_; }
  int mailbox() const override { return mailbox_; }
  std::optional<Strategy> forced_strategy() const override;

 private:
  void* allocate_elements(int64_t count, std::size_t width) override;

  Backend& backend_;
  c10::Device device_;
  c10::OptionalDeviceGuard guard_;
  c10::Allocator* allocator_;
  void* stream_ = nullptr;
  bool is_capturing_ = false;
  int mailbox_ = kSharedMailbox;
  c10::SmallVector<c10::DataPtr, 8> workspace_;
};

}  // namespace torch_tileops::ops
