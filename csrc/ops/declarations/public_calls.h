// From the arguments of <torch_tileops/ops.h> to those of a call.
#pragma once

#include <torch_tileops/ops.h>

#include <algorithm>

#include "ops/declarations/ops.h"

namespace torch_tileops::ops {

inline IndexRef ref_to(const Index& index) { return {index.parts, index.is_tuple, index.plan}; }

inline Shape sizes_for(const Index& index, DimSize given) {
  if (given.has_value()) return {given->begin(), given->end()};
  if (!index.plan.empty()) return ref_to(index).plan_bins();
  Shape sizes;
  for (const Tensor& part : index.parts) sizes.push_back(kInferDimSize(arg::PlainIndex{part}));
  return sizes;
}

const auto& named(const auto& ops, std::string_view name) {
  const auto* found = std::ranges::find(ops, name, &Declaration::name);
  TORCH_CHECK_VALUE(found != std::end(ops), "there is no such op: ", name);
  return *found;
}

// Calls `op` with the index, those of the `options` that it has, and any `others`.
template <class Call, class... Others>
auto call_with(const Op<Call>& op, const Index& index, const auto& options, Others... others) {
  Call call =
      Call::of(arg::Index{ref_to(index)}, arg::OutOfRange{parse<OutOfRange>(options.out_of_range)},
               std::move(others)...);
  if constexpr (requires { call.deterministic; }) call.deterministic = options.deterministic;
  if constexpr (requires { call.exact; }) call.exact = options.exact;
  return op.dispatch(call);
}

// The same, for an op that reduces `src` into new bins.
template <class Call, class... Others>
auto call_on_entries(const Op<Call>& op, const Tensor& src, const Index& index, int64_t dim,
                     DimSize dim_size, const auto& options, Others... others) {
  return call_with(op, index, options, arg::Src{src}, arg::Dim{dim},
                   arg::DimSize{sizes_for(index, dim_size)}, std::move(others)...);
}

}  // namespace torch_tileops::ops
