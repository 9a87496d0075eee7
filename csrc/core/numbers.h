// An array of positions or keys, at 32 bits where that is enough.
#pragma once

#include <limits>

#include "core/dtype.h"

namespace torch_tileops {

struct Numbers {
  void* data = nullptr;
  bool is_wide = false;

  static bool need_64_bits(int64_t highest) {
    return highest > std::numeric_limits<std::int32_t>::max();
  }

  TILEOPS_HOST_DEVICE int64_t operator[](int64_t position) const {
    return is_wide ? static_cast<const int64_t*>(data)[position]
                   : static_cast<const std::int32_t*>(data)[position];
  }

  TILEOPS_HOST_DEVICE void set(int64_t position, int64_t number) const {
    if (is_wide) {
      static_cast<int64_t*>(data)[position] = number;
    } else {
      static_cast<std::int32_t*>(data)[position] = static_cast<std::int32_t>(number);
    }
  }
};

}  // namespace torch_tileops
