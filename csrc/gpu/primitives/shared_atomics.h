// Which reducers have an atomic in shared memory. Kernels and their shapes both ask.
#pragma once

#include "core/reducers.h"

namespace torch_tileops::gpu {

// Whether every GPU has an instruction that combines a reducer's cells in shared memory.
template <class Reducer>
inline constexpr bool kHasSharedAtomic = std::is_same_v<Reducer, Sum<std::int32_t>> ||
                                         std::is_same_v<Reducer, Extreme<typename Reducer::Value>>;

inline bool combines_natively(const Scatter& call) {
  return with_reducer(call, [](auto reducer) { return kHasSharedAtomic<decltype(reducer)>; });
}

}  // namespace torch_tileops::gpu
