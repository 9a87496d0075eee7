#include "ops/declarations/op.h"

#include <algorithm>
#include <sstream>

#include "ops/declarations/fallbacks.h"

namespace torch_tileops::ops {
namespace {

// Every op's declaration, as the members of a JSON object. Python reads it at import.
std::string& declarations() {
  static std::string members;
  return members;
}

torch::Library& library() {
  static torch::Library library = [] {
    torch::Library m(torch::Library::DEF, "torch_tileops", std::nullopt, __FILE__, __LINE__);
    m.set_python_module("torch_tileops._fake");
    m.def("_declarations() -> str", [] { return '{' + declarations() + '}'; });
    return m;
  }();
  return library;
}

// "a, b, c", from spell(item) for each.
template <class Item>
std::string joined(const std::vector<Item>& items, auto spell) {
  std::string text;
  for (const Item& item : items) text += (text.empty() ? "" : ", ") + spell(item);
  return text;
}

std::string in_quotes(std::string_view word) { return c10::str('"', word, '"'); }

}  // namespace

Declaration::Declaration(const char* name, const std::vector<Argument>& arguments,
                         const Traits& traits)
    : name_(name), types_(traits.types) {
  const auto spell_argument = [](const Argument& argument) {
    std::ostringstream text;
    text << argument.type << ' ' << argument.name;
    if (argument.default_value)
      argument.default_value->repr(text << '=', [](auto&...) { return false; });
    return text.str();
  };
  const auto spell_result = [](const Returned& result) {
    return c10::str(std::string_view(result.role) == role::kSize ? "SymInt " : "Tensor ",
                    result.name);
  };
  const std::string text = c10::str(name, '(', joined(arguments, spell_argument), ") -> (",
                                    joined(traits.returns, spell_result), ')');
  std::vector<at::Tag> tags = {at::Tag::pt2_compliant_tag};
  if (traits.waits) tags.push_back(at::Tag::cudagraph_unsafe);

  torch::Library& m = library();
  m.def(text.c_str(), std::as_const(tags));
  add_fallbacks(m, torch::schema(text.c_str()));
  add_autocast(m, name, traits.autocast);
  const bool takes_only_integers =
      std::string_view(arguments[0].role) == role::kIndex || traits.types == Types::kIndex;
  const bool has_no_derivative =
      takes_only_integers || (std::string_view(traits.family) == family::kBinning &&
                              std::string_view(traits.returns[0].role) != role::kBins);
  if (has_no_derivative && !traits.is_composite) {
    m.impl(name, c10::DispatchKey::Autograd, torch::CppFunction::makeFallthrough());
  }

  const auto argument_json = [](const Argument& argument) {
    return c10::str('[', in_quotes(argument.name), ',', in_quotes(argument.type), ',',
                    in_quotes(argument.role), ']');
  };
  declarations() += c10::str(
      declarations().empty() ? "" : ",", in_quotes(name), R"(: {"family": )",
      in_quotes(traits.family), R"(, "arguments": [)", joined(arguments, argument_json),
      R"(], "returns": [)",
      joined(traits.returns, [](const Returned& result) { return in_quotes(result.role); }),
      R"(], "is_composite": )", traits.is_composite ? "true" : "false", R"(, "out_of_place": )",
      traits.out_of_place != nullptr ? in_quotes(traits.out_of_place) : "null", '}');
}

c10::OperatorHandle Declaration::find() const {
  return c10::Dispatcher::singleton().findSchemaOrThrow(c10::str("torch_tileops::", name_).c_str(),
                                                        "");
}

std::vector<std::pair<c10::DispatchKey, DeviceKind>> Declaration::device_keys() {
  using Key = c10::DispatchKey;
  // ROCm tensors carry the CUDA key too. A CPU-only build takes the key to say how to rebuild.
  std::vector<std::pair<Key, DeviceKind>> keys = {
      {Key::CPU, DeviceKind::kCpu}, {Key::Meta, DeviceKind::kMeta}, {Key::CUDA, DeviceKind::kGpu}};
  if (kernels().is_for_amd) keys.emplace_back(Key::HIP, DeviceKind::kGpu);
  return keys;
}

}  // namespace torch_tileops::ops
