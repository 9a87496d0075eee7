// Keeps this process's atomic calls apart. One that runs alone needs no locked instructions.
#pragma once

#include <mutex>
#include <shared_mutex>

namespace torch_tileops::cpu {

// Every atomic call holds one while it writes.
class Turn {
 public:
  // It never waits to be alone, but only for a call that is.
  explicit Turn(bool wants_to_be_alone);

  bool is_alone() const { return alone_.owns_lock(); }

 private:
  std::unique_lock<std::shared_mutex> alone_;
  std::shared_lock<std::shared_mutex> among_others_;
};

}  // namespace torch_tileops::cpu
