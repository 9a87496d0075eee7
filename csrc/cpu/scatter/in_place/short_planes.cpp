#include "cpu/primitives/short_planes.h"

#include <atomic>

#include "cpu/scatter/in_place/in_place.h"
#include "cpu/scatter/in_place/reducer.h"

namespace torch_tileops::cpu {
namespace {

template <class Reducer>
bool reduce_own_planes(const Scatter& call, const Layout& across, Reducer reducer, Range planes) {
  using Value = typename Reducer::Value;
  const int64_t width = across.inner.size.value(), stride = across.step_axis().stride[kValues];
  // Calls update(the bin's row, the entry's row, their width) for each entry.
  const auto for_each_entry = [&](auto update) {
    return for_each_step_of(across, planes, [&](Run run, const int64_t* offsets) {
      Value* cells = call.target.as<Value>() + across.offset(kTarget, run.first);
      const Value* values = call.values.as<const Value>() + across.offset(kValues, run.first);
      const auto update_rows = [=](int64_t columns) {
        for (int i = 0; i < run.count; ++i) {
          if (offsets[i] != kNoBin) update(cells + offsets[i], values + i * stride, columns);
        }
      };
      width == 1 ? update_rows(1) : vectorized([=] { update_rows(width); });
    });
  };
  // What a bin holds may not count. An extreme can start from any of its entries.
  constexpr bool kSums = Reducer::kCellIsValue;
  if (call.initial == Initial::kFallback || (call.initial == Initial::kNothing && !kSums)) {
    for_each_entry([](Value* row, const Value* from, int64_t columns) {
      for (int64_t i = 0; i < columns; ++i) row[i] = kSums ? 0 : from[i];
    });
  }
  return for_each_entry([=](Value* row, const Value* from, int64_t columns) {
    combine_row(reducer, row, from, columns);
  });
}

}  // namespace

bool fits_short_planes(const Scatter& call) {
  return reduces_in_elements(call) && across_planes(call.layout).has_value();
}

// Its planes are too short for a float32 sum to lose its accuracy.
Outcome reduce_short_planes(const Scatter& call, Context& context) {
  const Layout across = across_planes(call.layout).value();
  if (call.initial == Initial::kNothing) clear(call.target, call.layout.cells(), context);
  const int workers = workers_for(across.entries(), context);
  std::atomic<bool> met_bad_index = false;
  context.parallel(workers, [&](int number) {
    const Range planes = share(across.length(), workers, number);
    if (with_element_reducer(
            call, [&](auto reducer) { return reduce_own_planes(call, across, reducer, planes); }))
      met_bad_index = true;
  });
  return {"cpu/short_planes", met_bad_index};
}

}  // namespace torch_tileops::cpu
