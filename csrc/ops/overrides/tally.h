// What became of the stock calls, for torch_tileops.report().
#pragma once

#include <atomic>
#include <limits>

#include "ops/overrides/stock_call.h"

namespace torch_tileops::ops::overrides {

enum class Watching : std::uint8_t { kFirstCalls, kAllCalls, kComparing };

struct Comparison {
  double our_seconds = 0, stock_seconds = 0;
  double difference = std::numeric_limits<double>::quiet_NaN();  // if there was no comparison
};

// Of one stock op. Only Python can tell a call's line, which takes microseconds. So it is asked for
// the first few calls with each verdict, and the others are only counted.
class Tally {
 public:
  // The calling thread is Python's.
  static void watch(Watching watching);
  static bool compares();

  void note(const char* op, Verdict verdict, const Comparison& comparison = {});
  // How many calls Python has not heard of.
  int64_t unlocated(size_t verdict) const { return unlocated_[verdict]; }
  void clear();

 private:
  std::atomic<int> located_[std::size(kVerdicts)] = {};
  std::atomic<int64_t> unlocated_[std::size(kVerdicts)] = {};
};

// Times our kernels, and then the stock one, which must have a copy of what it writes. Returns
// our result.
Tensor compare(c10::Device device, const std::function<Tensor()>& ours,
               const std::function<Tensor()>& stock, Comparison& comparison);

}  // namespace torch_tileops::ops::overrides
