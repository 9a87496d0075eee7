// Keeps torch.set_flush_denormal from changing an exact sum.
#pragma once

#include <cfenv>

namespace torch_tileops::cpu {

// While it lives, this thread rounds to nearest and keeps subnormal numbers.
class DefaultArithmetic {
 public:
  explicit DefaultArithmetic(bool is_wanted = true) : is_wanted_(is_wanted) {
    if (!is_wanted_) return;
    std::fegetenv(&earlier_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultArithmetic(const DefaultArithmetic&) = delete;
  DefaultArithmetic& operator=(const DefaultArithmetic&) = delete;
  ~DefaultArithmetic() {
    if (is_wanted_) std::fesetenv(&earlier_);
  }

 private:
  bool is_wanted_;
  std::fenv_t earlier_ = {};
};

}  // namespace torch_tileops::cpu
