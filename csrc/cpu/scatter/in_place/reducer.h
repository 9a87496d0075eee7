// The reductions that need no cell but the target's own element.
#pragma once

#include "core/reducers.h"

namespace torch_tileops::cpu {

// A narrower type would be rounded, or a mean divided, at every entry.
inline bool reduces_in_elements(const Scatter& call) {
  const DType type = call.target.type;
  return !call.needs_groups() && (call.reduce == Reduce::kSum || is_extreme(call.reduce)) &&
         call.values.data != nullptr && call.values.type == type &&
         facts_of(type).accumulator == type;
}

// Calls visit(reducer), whose Value is the type of the target's elements.
template <class Visit>
auto with_element_reducer(const Scatter& call, Visit visit) {
  const auto with_value = [&](auto value) {
    using Value = decltype(value);
    return is_extreme(call.reduce) ? visit(Extreme<Value>(call.reduce == Reduce::kMin))
                                   : visit(Sum<Value>{});
  };
  const bool is_wide = width_of(call.target.type) == 8;
  if (is_float(call.target.type)) return is_wide ? with_value(double{}) : with_value(float{});
  return is_wide ? with_value(int64_t{}) : with_value(std::int32_t{});
}

template <class Reducer, class Value>
void combine_row(Reducer reducer, Value* __restrict row, const Value* __restrict from,
                 int64_t width) {
  for (int64_t i = 0; i < width; ++i)
    row[i] = reducer.decode(Reducer::combine(reducer.encode(row[i]), reducer.encode(from[i])));
}

}  // namespace torch_tileops::cpu
