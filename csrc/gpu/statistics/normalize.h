// The second pass of a softmax. The first is a reduction in scatter/grouped.
#pragma once

#include "core/backend.h"

namespace torch_tileops::gpu {

void normalize(const Normalize& call, Context& context);

}  // namespace torch_tileops::gpu
