// Lets fit.py ask the strategy choice about calls that never run, with cost terms of its own.
#include <array>
#include <cmath>

#include "gpu/dispatch/choice.h"

namespace torch_tileops::gpu {
namespace {

template <class Enum>
Enum as(double number) {
  return static_cast<Enum>(static_cast<int>(number));
}

// A scatter of [planes, length, width] by a 1-D index, on a device.
struct Question {
  double processors, wave_size, shared_bytes, cache_bytes, peak;
  double planes, length, width, bins, value_type, index_type, reduce;
  double strategy;

  DeviceLimits limits() const {
    return {as<int>(processors), as<int>(wave_size), as<int>(shared_bytes), as<int>(cache_bytes),
            peak};
  }

  Scatter call() const {
    alignas(64) static std::array<char, 1> memory;
    const auto size = [](double number) { return static_cast<int64_t>(number); };
    Scatter call;
    call.values = call.target = {memory.data(), as<DType>(value_type)};
    call.reduce = as<Reduce>(reduce);
    Layout& layout = call.layout;
    int rank = 0;
    const auto add_axis = [&](double count, double in_values, double in_target, bool walks) {
      const int begin = rank;
      if (walks || count > 1)
        layout.axes[rank++] = {Divisor(size(count)),
                               {size(in_values), size(in_target), 0, walks, walks}};
      return AxisRange{begin, rank, Divisor(size(count))};
    };
    layout.outer = add_axis(planes, length * width, bins * width, false);
    layout.walk = add_axis(length, width, 0, true);
    layout.inner = add_axis(width, 1, 1, false);
    layout.bins = Divisor(size(bins));
    layout.part_count = 1;
    layout.parts[0] = {{memory.data(), as<DType>(index_type)},
                       layout.bins,
                       size(width),
                       static_cast<uint64_t>(bins)};
    return call;
  }
};

}  // namespace

// Each question's estimate in nanoseconds, or NaN if its strategy cannot do the call.
extern "C" void estimate(const CostTerms* terms, const Question* questions, int count,
                         double* answers) {
  for (int i = 0; i < count; ++i) {
    const Question& question = questions[i];
    const auto strategy = as<Strategy>(question.strategy);
    const Choice choice = choose(question.call(), question.limits(), strategy, true, *terms);
    answers[i] = choice.strategy == strategy ? choice.nanoseconds : NAN;
  }
}

}  // namespace torch_tileops::gpu
