// Deals out jobs that differ in length.
#pragma once

#include <atomic>
#include <vector>

#include "cpu/primitives/runs.h"

namespace torch_tileops::cpu {

// A worker takes its own share first, and then helps the others. So it mostly meets the memory
// that the same share of the op before has left in its cache.
class Jobs {
 public:
  Jobs(int64_t count, int workers) : count_(count), taken_(workers) {}

  // Calls run(job) until all are taken.
  template <class Run>
  void work(int worker, Run run) {
    const auto workers = static_cast<int>(taken_.size());
    for (int turn = 0; turn < workers; ++turn) {
      const int owner = (worker + turn) % workers;
      const Range jobs = share(count_, workers, owner);
      for (int64_t next = 0; (next = taken_[owner].count++) < jobs.size();) run(jobs.begin + next);
    }
  }

 private:
  struct alignas(128) Taken {
    std::atomic<int64_t> count = 0;
  };

  int64_t count_;
  std::vector<Taken> taken_;
};

}  // namespace torch_tileops::cpu
