#include "ops/checks/options.h"

#include <ATen/Context.h>

#include <algorithm>
#include <utility>

namespace torch_tileops::ops {
namespace {

// Of an option's synonyms, the first is the one that we print.
template <class Option>
struct Words;

template <>
struct Words<Reduce> {
  static constexpr std::pair<std::string_view, Reduce> kAll[] = {
      {"sum", Reduce::kSum},   {"add", Reduce::kSum},  {"mean", Reduce::kMean},
      {"prod", Reduce::kProd}, {"mul", Reduce::kProd}, {"amax", Reduce::kMax},
      {"max", Reduce::kMax},   {"amin", Reduce::kMin}, {"min", Reduce::kMin},
      {"sub", Reduce::kSub},   {"div", Reduce::kDiv}};
  static constexpr const char* kRule =
      "reduce must be 'sum' ('add'), 'mean', 'prod' ('mul'), 'amax' ('max') or 'amin' ('min'), or "
      "in scatter_reduce 'sub' or 'div'";
};

template <>
struct Words<OutOfRange> {
  static constexpr std::pair<std::string_view, OutOfRange> kAll[] = {{"raise", OutOfRange::kRaise},
                                                                     {"skip", OutOfRange::kSkip}};
  static constexpr const char* kRule = "out_of_range must be 'raise' or 'skip'";
};

template <>
struct Words<MemoryOrder> {
  static constexpr std::pair<std::string_view, MemoryOrder> kAll[] = {
      {"relaxed", MemoryOrder::kRelaxed},
      {"acquire", MemoryOrder::kAcquire},
      {"release", MemoryOrder::kRelease},
      {"acq_rel", MemoryOrder::kAcqRel}};
  static constexpr const char* kRule =
      "memory_order must be 'relaxed', 'acquire', 'release' or 'acq_rel'";
};

template <>
struct Words<MemoryScope> {
  static constexpr std::pair<std::string_view, MemoryScope> kAll[] = {
      {"device", MemoryScope::kDevice}, {"system", MemoryScope::kSystem}};
  static constexpr const char* kRule =
      "memory_scope must be 'device' or 'system' (a call spans many blocks)";
};

}  // namespace

template <class Option>
Option parse(std::string_view word) {
  const auto& words = Words<Option>::kAll;
  const auto* found = std::ranges::find(words, word, [](const auto& pair) { return pair.first; });
  TORCH_CHECK_VALUE(found != std::end(words), Words<Option>::kRule, ", but is '", word, "'");
  return found->second;
}

template <class Option>
std::string_view word_for(Option option) {
  const auto& words = Words<Option>::kAll;
  const auto* found =
      std::ranges::find(words, option, [](const auto& pair) { return pair.second; });
  TORCH_INTERNAL_ASSERT(found != std::end(words));
  return found->first;
}

template Reduce parse(std::string_view);
template std::string_view word_for(Reduce);
template OutOfRange parse(std::string_view);
template std::string_view word_for(OutOfRange);
template MemoryOrder parse(std::string_view);
template std::string_view word_for(MemoryOrder);
template MemoryScope parse(std::string_view);
template std::string_view word_for(MemoryScope);

bool is_deterministic(std::optional<bool> deterministic) {
  return deterministic.value_or(at::globalContext().deterministicAlgorithms());
}

}  // namespace torch_tileops::ops
