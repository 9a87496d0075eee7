// An op: its declaration, how to call it, and how to give it kernels.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "ops/declarations/autocast.h"
#include "ops/declarations/call.h"
#include "ops/runtime/backends.h"

namespace torch_tileops::ops {

// How an op's operands line up. Python has one rule for vmap and one for DTensor per family.
namespace family {

inline constexpr const char* kNone = "none";
inline constexpr const char* kBins = "bins";          // An index maps entries to bins.
inline constexpr const char* kMessages = "messages";  // Edges lead from sources to bins.
inline constexpr const char* kAtomics = "atomics";    // Coordinates name elements or tiles.
inline constexpr const char* kPlans = "plans";
inline constexpr const char* kBinning = "binning";  // Data decides the bins.

}  // namespace family

struct Returned {
  const char* role;
  const char* name = "";
};

struct Traits {
  const char* family = family::kNone;
  Types types = Types::kAny;  // Of the first operand.
  std::vector<Returned> returns = {};
  Autocast autocast = Autocast::kNone;
  bool is_composite = false;           // It is made of other ops, and has no device kernels.
  bool waits = false;                  // So a CUDA graph cannot hold it.
  const char* out_of_place = nullptr;  // The op that does the same to a copy.
};

// The part of an op that does not depend on its C++ signature.
class Declaration {
 public:
  Declaration(const Declaration&) = delete;
  Declaration& operator=(const Declaration&) = delete;

  const char* name() const { return name_; }

 protected:
  struct Argument {
    std::string_view type;
    const char* name;
    const char* role;
    std::optional<c10::IValue> default_value;
  };

  // Defines the schema, and registers every kernel that follows from it.
  Declaration(const char* name, const std::vector<Argument>& arguments, const Traits& traits);

  c10::OperatorHandle find() const;
  static std::vector<std::pair<c10::DispatchKey, DeviceKind>> device_keys();

  const char* name_;
  Types types_;
};

template <class Call>
class Op;

template <class Result, class... Arguments>
class Op<Call<Result, Arguments...>> : public Declaration {
 public:
  using Call = ops::Call<Result, Arguments...>;

  Op(const char* name, const Traits& traits)
      : Declaration(name, {describe<Arguments>()...}, traits),
        handle_(find().template typed<Result(typename Arguments::Passed...)>()) {}

  // Calls the op through the dispatcher, as in kGather(arg::Input{table}, arg::Index{index}).
  Result operator()(auto... given) const { return dispatch(Call::of(std::move(given)...)); }

  Result dispatch(const Call& call) const { return handle_.call(Arguments::load(call)...); }

  Result redispatch(c10::DispatchKeySet keys, const Call& call) const {
    return handle_.redispatch(keys, Arguments::load(call)...);
  }

  void check(const Call& call) const { check_arguments(name_, call, types_); }

  // For the CPU, the GPU and meta tensors. The call that it gets is checked, but for its shapes.
  void add_kernel(torch::Library& m, std::function<Result(DeviceKind, const Call&)> kernel) const {
    for (const auto& device : device_keys()) {
      add(m, device.first, [this, kernel, kind = device.second](auto /*keys*/, const Call& call) {
        check_storage_of(call);
        check(call);
        return kernel(kind, call);
      });
    }
  }

  // For a composite op, which compilers and DTensor then see through.
  // With `serves_vmap`, vmap does too, and needs no rule for it.
  void add_steps(torch::Library& m, std::function<Result(const Call&)> steps,
                 bool serves_vmap = false) const {
    const auto checked = [this, steps](auto /*keys*/, const Call& call) {
      check(call);
      return steps(call);
    };
    add(m, c10::DispatchKey::CompositeImplicitAutograd, checked);
    if (serves_vmap) add(m, c10::DispatchKey::FuncTorchBatched, checked);
  }

  // For a private composite that only prepares a call of other ops. Without these keys, vmap,
  // traces, exported programs and tensor subclasses would take it for an op of its own. A trace has
  // to hold one that `reads_sizes`, or it would freeze them.
  void add_shortcut(torch::Library& m, Result (*steps)(const Call&),
                    bool reads_sizes = false) const {
    using Key = c10::DispatchKey;
    for (const Key key : {Key::CompositeImplicitAutograd, Key::FuncTorchBatched,
                          Key::PythonTLSSnapshot, Key::Tracer}) {
      if (key == Key::Tracer && reads_sizes) continue;
      add(m, key, [steps](auto /*keys*/, const Call& call) { return steps(call); });
    }
  }

  // Any other kernel. Its call is not checked.
  void add(torch::Library& m, c10::DispatchKey key,
           std::function<Result(c10::DispatchKeySet, Call&)> kernel) const {
    m.impl(name_, key,
           [kernel = std::move(kernel)](c10::DispatchKeySet keys,
                                        typename Arguments::Passed... values) -> Result {
             Call call{};
             (Arguments::store(call, values), ...);
             return kernel(keys, call);
           });
  }

 private:
  template <class Declared>
  static Argument describe() {
    Argument argument = {Declared::kType, Declared::kName, Declared::kRole};
    if constexpr (Declared::kHasDefault && Declared::kType.ends_with('?')) {
      argument.default_value = c10::IValue();
    } else if constexpr (Declared::kHasDefault) {
      argument.default_value = c10::IValue(Declared::load(Call()));
    }
    return argument;
  }

  c10::TypedOperatorHandle<Result(typename Arguments::Passed...)> handle_;
};

}  // namespace torch_tileops::ops
