// The options that a schema spells as words.
#pragma once

#include <optional>
#include <string_view>

#include "core/calls.h"

namespace torch_tileops::ops {

enum class OutOfRange : std::uint8_t { kRaise, kSkip };

// For Reduce, OutOfRange, MemoryOrder and MemoryScope. An unknown word is a ValueError.
template <class Option>
Option parse(std::string_view word);
template <class Option>
std::string_view word_for(Option option);

// None follows PyTorch's global setting.
bool is_deterministic(std::optional<bool> deterministic);

}  // namespace torch_tileops::ops
