// One call of an op as a struct, and the checks that follow from which arguments it has.
#pragma once

#include <type_traits>

#include "ops/checks/numbers.h"
#include "ops/checks/shapes.h"
#include "ops/checks/storage.h"
#include "ops/checks/types.h"
#include "ops/declarations/arguments.h"

namespace torch_tileops::ops {

// It has a member for each argument, such as `call.src` and `call.index`.
template <class ResultType, class First, class... Rest>
struct Call : First, Rest... {
  using Result = ResultType;

  // From arguments in any order. The others keep their defaults.
  template <class... Given>
  static Call of(Given... given) {
    Call call{};
    ((static_cast<Given&>(call) = std::move(given)), ...);
    return call;
  }

  // The operand whose type and device the others follow, if the op has one.
  static constexpr const char* kFirstName = First::kName;
  decltype(auto) first() const { return First::held(*this); }

  // Calls visit(name, value) for each argument that is held as a `Held`.
  template <class Held>
  void for_each(auto visit) const {
    const auto visit_if_held = [&](const char* name, const auto& value) {
      if constexpr (std::is_same_v<decltype(value), const Held&>) visit(name, value);
    };
    visit_if_held(First::kName, First::held(*this));
    (visit_if_held(Rest::kName, Rest::held(*this)), ...);
  }

  // Leaves out an optional one that is None.
  void for_each_tensor(auto visit) const {
    for_each<Tensor>([&](const char* name, const Tensor& tensor) {
      if (tensor.defined()) visit(name, tensor);
    });
  }
};

template <class Call>
at::ScalarType result_type_of(const Call& call) {
  if constexpr (std::is_base_of_v<arg::Dtype, Call>) {
    return call.dtype.value_or(call.first().scalar_type());
  } else {
    return call.first().scalar_type();
  }
}

bool is_exact(const auto& call) {
  if constexpr (requires { call.exact; }) return call.exact;
  return false;
}

// The shape rule follows from whether the call has entries, bins or both.
template <class Call>
Shapes shapes_of(const Call& call) {
  constexpr bool kHasSrc = std::is_base_of_v<arg::Src, Call>;
  if constexpr (!requires { call.input; }) {
    return scatter_shapes(call.src, call.index, call.dim, call.dim_size);
  } else if constexpr (kHasSrc) {
    return scatter_reduce_shapes(call.input, call.index, call.dim, call.src);
  } else {
    return gather_shapes(call.input, call.index, call.dim);
  }
}

template <class Call>
void check_options(const Call& call) {
  const at::ScalarType type = result_type_of(call);
  if constexpr (std::is_base_of_v<arg::Dtype, Call>) {
    if (call.dtype) check_is_wider(type, call.first().scalar_type());
  }
  if constexpr (requires { call.reduce; }) {
    bool includes_input = false;
    if constexpr (requires { call.include_self; }) includes_input = call.include_self;
    check_reduce_takes(call.reduce, type, includes_input);
    if constexpr (requires { call.exact; }) {
      TORCH_CHECK_VALUE(!call.exact || !multiplies(call.reduce),
                        "exact=True is for sums and means, but reduce is '", word_for(call.reduce),
                        "'");
    }
  }
  if constexpr (requires { call.fill_value; }) {
    const std::optional<at::Scalar> fill_value = call.fill_value;
    if (fill_value) check_number("fill_value", *fill_value, type);
  }
}

// All but the shapes. `types` are those of the first operand.
template <class Call>
void check_arguments(const char* op, const Call& call, Types types) {
  call.template for_each<IndexRef>([](const char*, const IndexRef& index) { check_index(index); });
  if constexpr (std::is_same_v<decltype(call.first()), const Tensor&>) {
    const Tensor& first = call.first();
    if (types == Types::kIndex) {
      check_index({.parts = first, .name = Call::kFirstName});
    } else {
      check_operand_type(op, Call::kFirstName, first.scalar_type(), types);
    }
    call.for_each_tensor([&](const char* name, const Tensor& operand) {
      check_on_device_of(Call::kFirstName, first, name, operand);
    });
    call.template for_each<IndexRef>([&](const char*, const IndexRef& index) {
      check_on_device_of(Call::kFirstName, first, index);
    });
    if constexpr (requires { call.input, call.src; })
      check_same_type("input", first, "src", call.src);
    check_options(call);
  }
}

template <class Call>
void check_storage_of(const Call& call) {
  call.for_each_tensor(check_kernel_storage);
  call.template for_each<TensorList>(check_kernel_storage);
  call.template for_each<IndexRef>(
      [](const char* name, const IndexRef& index) { check_kernel_storage(name, index.parts); });
}

}  // namespace torch_tileops::ops
