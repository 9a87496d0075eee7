// The schemas of library.cpp as C++ types, and calls through the dispatcher.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include <optional>
#include <string_view>

namespace torch_tileops::ops {

using at::Tensor;
using at::TensorList;

using ScatterSignature = Tensor(const Tensor&, TensorList, int64_t, c10::SymIntArrayRef,
                                std::string_view, bool, const std::optional<at::Scalar>&,
                                std::optional<at::ScalarType>, std::string_view);
template <class Result, class Input>
using ScatterReduceSignature = Result(Input, int64_t, TensorList, const Tensor&, std::string_view,
                                      bool, bool, std::string_view);
using GatherSignature = Tensor(const Tensor&, int64_t, TensorList, bool, const at::Scalar&,
                               std::string_view);

// Every op has a signature of its own, and so a handle of its own here.
template <class Signature>
const c10::TypedOperatorHandle<Signature>& find_op(const char* name) {
  static const auto op =
      c10::Dispatcher::singleton().findSchemaOrThrow(name, "").typed<Signature>();
  return op;
}

inline const auto& scatter_op() { return find_op<ScatterSignature>("torch_tileops::scatter"); }
inline const auto& scatter_reduce_op() {
  return find_op<ScatterReduceSignature<Tensor, const Tensor&>>("torch_tileops::scatter_reduce");
}
inline const auto& scatter_reduce_in_place_op() {
  return find_op<ScatterReduceSignature<void, Tensor&>>("torch_tileops::scatter_reduce_");
}
inline const auto& gather_op() { return find_op<GatherSignature>("torch_tileops::gather"); }

}  // namespace torch_tileops::ops
