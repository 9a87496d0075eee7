// The types that an argument may have. Each has a spelling in schemas, a C++ type in which the
// dispatcher passes it, and one in which a Call holds it.
#pragma once

#include <c10/core/ScalarType.h>

#include <optional>
#include <string_view>

#include "ops/checks/options.h"
#include "ops/checks/sizes.h"

namespace torch_tileops::ops::schema {

template <class HeldType, class PassedType = HeldType>
struct Unchanged {
  using Held = HeldType;
  using Passed = PassedType;

  static Held hold(const auto& value) { return value; }
  static Passed pass(const Held& value) { return value; }
};

#define TILEOPS_SCHEMA_TYPE(Name, spelling, ...)            \
  struct Name : Unchanged<__VA_ARGS__> {                    \
    static constexpr std::string_view kSpelling = spelling; \
  }

TILEOPS_SCHEMA_TYPE(ReadTensor, "Tensor", at::Tensor, const at::Tensor&);
TILEOPS_SCHEMA_TYPE(WrittenTensor, "Tensor(a!)", at::Tensor, const at::Tensor&);
TILEOPS_SCHEMA_TYPE(ReadTensors, "Tensor[]", TensorList);
TILEOPS_SCHEMA_TYPE(Int, "int", int64_t);
TILEOPS_SCHEMA_TYPE(Real, "float", double);
TILEOPS_SCHEMA_TYPE(Bool, "bool", bool);
TILEOPS_SCHEMA_TYPE(OptionalBool, "bool?", std::optional<bool>);
TILEOPS_SCHEMA_TYPE(Text, "str", std::string_view);
TILEOPS_SCHEMA_TYPE(Size, "SymInt", SymInt);
TILEOPS_SCHEMA_TYPE(Sizes, "SymInt[]", SymIntArrayRef);
TILEOPS_SCHEMA_TYPE(OptionalSizes, "SymInt[]?", at::OptionalSymIntArrayRef);
TILEOPS_SCHEMA_TYPE(Number, "Scalar", at::Scalar, const at::Scalar&);
TILEOPS_SCHEMA_TYPE(OptionalNumber, "Scalar?", std::optional<at::Scalar>,
                    const std::optional<at::Scalar>&);
TILEOPS_SCHEMA_TYPE(OptionalDevice, "Device?", std::optional<at::Device>);

#undef TILEOPS_SCHEMA_TYPE

// A Call starts out empty, and a c10::Device has no empty value.
struct Device {
  using Held = std::optional<at::Device>;
  using Passed = at::Device;
  static constexpr std::string_view kSpelling = "Device";

  static Held hold(Passed device) { return device; }
  static Passed pass(Held device) { return device.value_or(at::kCPU); }
};

// None is an undefined tensor.
struct OptionalTensor {
  using Held = at::Tensor;
  using Passed = const std::optional<at::Tensor>&;
  static constexpr std::string_view kSpelling = "Tensor?";

  static Held hold(Passed tensor) { return tensor.value_or(at::Tensor()); }
  static std::optional<at::Tensor> pass(const Held& tensor) {
    return tensor.defined() ? std::optional(tensor) : std::nullopt;
  }
};

// A list that may be empty. It is optional because AOTInductor passes None for an empty one.
struct OptionalTensors {
  using Held = TensorList;
  using Passed = std::optional<TensorList>;
  static constexpr std::string_view kSpelling = "Tensor[]?";

  static Held hold(Passed list) { return list.value_or(TensorList()); }
  static Passed pass(Held list) { return list.empty() ? std::nullopt : Passed(list); }
};

template <class Option>
struct Word {
  using Held = Option;
  using Passed = std::string_view;
  static constexpr std::string_view kSpelling = "str";

  static Held hold(Passed word) { return parse<Option>(word); }
  static Passed pass(Held option) { return word_for(option); }
};

// It is an `int`, because AOTInductor 2.11 turns a `ScalarType` argument into the next one: float32
// into float64. Python takes a torch.dtype for an `int` too.
struct Dtype {
  using Held = at::ScalarType;
  using Passed = int64_t;
  static constexpr std::string_view kSpelling = "int";

  static Held hold(Passed code) {
    TORCH_CHECK_TYPE(code >= 0 && code < pass(Held::Undefined),
                     "dtype must be a torch.dtype, but is ", code);
    return static_cast<Held>(code);
  }
  static Passed pass(Held type) { return static_cast<Passed>(type); }
};

struct OptionalDtype {
  using Held = std::optional<at::ScalarType>;
  using Passed = std::optional<int64_t>;
  static constexpr std::string_view kSpelling = "int?";

  static Held hold(Passed code) { return code ? Held(Dtype::hold(*code)) : std::nullopt; }
  static Passed pass(Held type) { return type ? Passed(Dtype::pass(*type)) : std::nullopt; }
};

}  // namespace torch_tileops::ops::schema
