// The schemas of library.cpp as C++ types, and calls through the dispatcher.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include <optional>
#include <string_view>

#include "core/calls.h"
#include "ops/atomics/checks.h"
#include "ops/checks/type_code.h"

namespace torch_tileops::ops {

using at::Tensor;
using at::TensorList;

using OptionalBool = std::optional<bool>;
using OptionalScalar = const std::optional<at::Scalar>&;

using ScatterSignature = Tensor(const Tensor&, TensorList, int64_t, c10::SymIntArrayRef,
                                std::string_view, bool, OptionalScalar, std::optional<TypeCode>,
                                std::string_view, OptionalBool, OptionalTensors);
template <class Result, class Input>
using ScatterReduceSignature = Result(Input, int64_t, TensorList, const Tensor&, std::string_view,
                                      bool, bool, std::string_view, OptionalBool, OptionalTensors);
using GatherSignature = Tensor(const Tensor&, int64_t, TensorList, bool, const at::Scalar&,
                               std::string_view, OptionalBool, OptionalTensors);

using ScatterMessagesSignature = Tensor(const Tensor&, TensorList, TensorList,
                                        const std::optional<Tensor>&, int64_t, c10::SymIntArrayRef,
                                        std::string_view, OptionalScalar, std::optional<TypeCode>,
                                        std::string_view, OptionalBool, OptionalTensors,
                                        OptionalTensors, OptionalTensors, bool);
using MessageDotsSignature = Tensor(const Tensor&, const Tensor&, TensorList, TensorList, int64_t,
                                    int64_t, TypeCode, OptionalTensors, bool);
using ScatterExtremeSignature = std::tuple<Tensor, Tensor>(const Tensor&, TensorList, int64_t,
                                                           c10::SymIntArrayRef, bool,
                                                           OptionalScalar, std::string_view,
                                                           OptionalTensors);
using GatherWinnersSignature = Tensor(const Tensor&, const Tensor&, int64_t, TensorList, bool,
                                      OptionalTensors);
using SoftmaxSignature = Tensor(const Tensor&, TensorList, int64_t, c10::SymIntArrayRef, bool,
                                std::string_view, OptionalBool, OptionalTensors);
using VarianceSignature = Tensor(const Tensor&, TensorList, int64_t, c10::SymIntArrayRef, bool,
                                 double, std::string_view, OptionalBool, OptionalTensors);

using AtomicSignature = Tensor(Tensor&, TensorList, const Tensor&, const std::optional<Tensor>&,
                               std::string_view, std::string_view, std::optional<bool>);
using AtomicCasSignature = Tensor(Tensor&, TensorList, const Tensor&, const Tensor&,
                                  const std::optional<Tensor>&, std::string_view, std::string_view,
                                  std::optional<bool>);
using TileAtomicSignature = void(Tensor&, TensorList, const Tensor&, at::OptionalSymIntArrayRef,
                                 const std::optional<Tensor>&, std::optional<bool>);
using GatherTilesSignature = Tensor(const Tensor&, TensorList, c10::SymIntArrayRef,
                                    at::OptionalSymIntArrayRef, const at::Scalar&,
                                    std::optional<bool>);

template <class Signature>
c10::TypedOperatorHandle<Signature> look_up(const char* name) {
  return c10::Dispatcher::singleton()
      .findSchemaOrThrow(c10::str("torch_tileops::", name).c_str(), "")
      .template typed<Signature>();
}

// A handle is kept per signature. Ops that share one differ in their `kTag`.
template <class Signature, auto kTag = 0>
const c10::TypedOperatorHandle<Signature>& find_op(const char* name) {
  static const auto op = look_up<Signature>(name);
  return op;
}

inline const auto& scatter_op() { return find_op<ScatterSignature>("scatter"); }
inline const auto& scatter_reduce_op() {
  return find_op<ScatterReduceSignature<Tensor, const Tensor&>>("scatter_reduce");
}
inline const auto& scatter_reduce_in_place_op() {
  return find_op<ScatterReduceSignature<void, Tensor&>>("scatter_reduce_");
}
inline const auto& gather_op() { return find_op<GatherSignature>("gather"); }
inline const auto& bincount_op() {
  return find_op<Tensor(TensorList, c10::SymIntArrayRef, std::string_view)>("bincount");
}
inline const auto& infer_dim_size_op() {
  return find_op<c10::SymInt(const Tensor&)>("infer_dim_size");
}
inline const auto& size_for_op() { return find_op<Tensor(const Tensor&)>("_size_for"); }

inline const auto& plan_op() {
  return find_op<std::tuple<Tensor, Tensor>(const Tensor&, c10::SymInt, std::string_view)>("plan");
}
inline const auto& plan_from_offsets_op() {
  return find_op<std::tuple<Tensor, Tensor, Tensor>(const Tensor&, c10::SymInt)>(
      "plan_from_offsets");
}

inline const auto& scatter_messages_op() {
  return find_op<ScatterMessagesSignature>("scatter_messages");
}
inline const auto& message_dots_op() { return find_op<MessageDotsSignature>("_message_dots"); }
template <Reduce kReduce>
const auto& scatter_extreme_op() {
  return find_op<ScatterExtremeSignature, kReduce>(kReduce == Reduce::kMax ? "scatter_max"
                                                                           : "scatter_min");
}
inline const auto& gather_winners_op() {
  return find_op<GatherWinnersSignature>("_gather_winners");
}

enum class Softmax : std::uint8_t { kPlain, kLog, kLogSumExp };

template <Softmax kForm>
const auto& softmax_op() {
  constexpr const char* kNames[] = {"scatter_softmax", "scatter_log_softmax", "scatter_logsumexp"};
  return find_op<SoftmaxSignature, kForm>(kNames[static_cast<int>(kForm)]);
}

template <bool kTakesRoot>
const auto& variance_op() {
  return find_op<VarianceSignature, kTakesRoot>(kTakesRoot ? "scatter_std" : "scatter_var");
}

template <Update kUpdate>
const auto& atomic_op() {
  return find_op<AtomicSignature, kUpdate>(info_of(kUpdate).op);
}
inline const auto& atomic_cas_op() { return find_op<AtomicCasSignature>("atomic_cas"); }
template <Update kUpdate>
const auto& tile_atomic_op() {
  return find_op<TileAtomicSignature, kUpdate>(info_of(kUpdate).tile_op);
}
inline const auto& gather_tiles_op() { return find_op<GatherTilesSignature>("gather_tiles"); }

}  // namespace torch_tileops::ops
