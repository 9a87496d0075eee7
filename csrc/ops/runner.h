// Runs one checked call on a back end, and sees to it that a bad index is reported.
#pragma once

#include <c10/core/DeviceGuard.h>

#include "core/backend.h"
#include "ops/backends.h"
#include "ops/shapes.h"

namespace torch_tileops::ops {

class Runner final : private Context {
 public:
  // Raises an earlier call's error, if one is due.
  Runner(Place place, const Shapes& shapes, TensorList index, bool raises);

  // For an op that must leave its target alone on an error: the CPU then checks before it writes.
  void check_before_writing();

  // An undefined `values` counts the entries.
  void scatter(const Tensor& values, const Tensor& target, Reduce reduce, Initial initial);
  void gather(const Tensor& values, const Tensor& target, const at::Scalar& fill_value);

  // Of this thread's latest call.
  static const char* last_strategy();

 private:
  int threads() const override;
  void parallel(int workers, const std::function<void(int)>& work) override;
  int device() const override;
  void* stream() const override { return stream_; }
  void* allocate_elements(int64_t count, std::size_t width) override;

  Tensor count_entries();
  void check_index();
  void conclude(const Outcome& outcome);

  Backend& backend_;
  const Shapes& shapes_;
  TensorList index_;
  c10::Device device_;
  c10::OptionalDeviceGuard guard_;
  void* stream_ = nullptr;
  bool must_check_;  // Whether a bad index is an error that nothing has looked for yet.
  c10::SmallVector<c10::DataPtr, 2> workspace_;
};

}  // namespace torch_tileops::ops
