// Applies the wave primitives to a test's data. Built for the executor, and for the real GPU.
#include <tileops/tileops.h>

#include <cstdint>

#include "run.h"

namespace {

using namespace tileops;  // NOLINT(google-build-using-namespace)

// Of any size, and with no default constructor.
template <int kBytes>
struct Object {
  unsigned char bytes[kBytes];

  Object() = delete;
};

template <class T>
__global__ void first_lane_kernel(const void* values, const bool* active, void* results) {
  const unsigned thread = thread_idx_x();
  if (!active[thread]) return;
  static_cast<T*>(results)[thread] = wave_read_first_lane(static_cast<const T*>(values)[thread]);
}

// Appending a digit does not commute, so a scan in the wrong order shows.
struct Digits {
  std::uint64_t value, scale;
};

__global__ void collectives_kernel(const std::int64_t* values, std::int64_t* results) {
  const std::int64_t value = values[thread_idx_x()];
  const auto add = [](std::int64_t a, std::int64_t b) { return a + b; };
  const auto append = [](Digits a, Digits b) {
    return Digits{a.value * b.scale + b.value, a.scale * b.scale};
  };
  const Digits digit = {static_cast<std::uint64_t>(value), 3};
  const std::int64_t row[] = {
      wave_size(),
      lane_id(),
      static_cast<std::int64_t>(wave_ballot(value % 2 != 0)),
      wave_shuffle(value, lane_id() + 5),
      wave_reduce(value, add),
      wave_reduce(value, add, 8, 2),
      static_cast<std::int64_t>(wave_inclusive_scan(digit, append).value),
      wave_exclusive_scan(value, add, std::int64_t{0}),
  };
  results += thread_idx_x() * (sizeof(row) / sizeof(*row));
  for (const std::int64_t result : row) *results++ = result;
}

template <int... kSizes>
int run_for_size(int bytes, int threads, const void* values, const bool* active, void* results) {
  int status = -1;
  ((status = bytes == kSizes
                 ? run(first_lane_kernel<Object<kSizes>>, 1, threads, values, active, results)
                 : status),
   ...);
  return status;
}

}  // namespace

// A size of 0 stands for int32_t.
TEST_ENTRY read_first_lane(int bytes, int threads, const void* values, const bool* active,
                           void* results) {
  if (bytes == 0) return run(first_lane_kernel<std::int32_t>, 1, threads, values, active, results);
  return run_for_size<1, 3, 4, 6, 8, 13, 32>(bytes, threads, values, active, results);
}

TEST_ENTRY run_collectives(int threads, const std::int64_t* values, std::int64_t* results) {
  return run(collectives_kernel, 1, threads, values, results);
}
