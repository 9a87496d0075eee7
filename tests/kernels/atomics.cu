// Applies the atomics to a test's data.
#include "run.h"

namespace {

using namespace tileops;  // NOLINT(google-build-using-namespace)

constexpr int kThreads = 64;

// Each thread has two lanes. The ops are numbered as in device_library/test_atomics.py.
template <class T>
__global__ void atomics_kernel(int op, ArrayView<T, 1> target, const std::int8_t* index,
                               const bool* mask, const T* values, const T* expected, T* old) {
  const auto lanes = Tile<int, 2>::iota() + 2 * global_thread();
  const auto place = target.at(gather(index, lanes));
  const auto counts = gather(mask, lanes);
  const auto value = gather(values, lanes);
  const auto keep = [&](const Tile<T, 2>& found) { scatter(old, lanes, found); };
  if (op == 0) keep(atomic_add(place, value, counts));
  if (op == 1) keep(atomic_min(place, value, counts));
  if (op == 2) keep(atomic_max(place, value, counts));
  if (op == 3) keep(atomic_xchg(place, value, counts));
  if (op == 4) keep(atomic_cas(place, gather(expected, lanes), value, counts));
  if constexpr (std::is_integral_v<T>) {
    if (op == 5) keep(atomic_and(place, value, counts));
    if (op == 6) keep(atomic_or(place, value, counts));
    if (op == 7) keep(atomic_xor(place, value, counts));
  }
}

// Each block passes a running total on to the next through plain memory, guarded by a narrow flag.
// Turns go by ticket, so a block never waits for one that has not started.
__global__ void relay_kernel(int* tickets, std::uint8_t* ready, int* totals) {
  const int turn = atomic_add(tickets, 1, MemoryOrder::kRelaxed);
  const int stale = totals[turn];  // puts the line in this processor's cache
  while (turn > 0 && atomic_load(ready + turn) == 0) {
  }
  totals[turn + 1] = totals[turn] + turn + (stale < 0);
  atomic_store(ready + turn + 1, 1);
}

}  // namespace

TEST_ENTRY run_atomics(int op, int type, void* target, int size, int stride, int lanes,
                       const std::int8_t* index, const bool* mask, const void* values,
                       const void* expected, void* old) {
  return with_integer_or<Float16, BFloat16, float, double>(type, [&](auto element) {
    using T = decltype(element);
    return run(atomics_kernel<T>, lanes / (2 * kThreads), kThreads, op,
               ArrayView<T, 1>{static_cast<T*>(target), {size}, {stride}}, index, mask,
               static_cast<const T*>(values), static_cast<const T*>(expected),
               static_cast<T*>(old));
  });
}

TEST_ENTRY run_relay(int blocks, int* tickets, std::uint8_t* ready, int* totals) {
  return run(relay_kernel, blocks, 1, tickets, ready, totals);
}
