// The derivative of messages by their weights. The messages themselves are reduced in
// scatter/grouped.
#pragma once

#include "core/backend.h"

namespace torch_tileops::gpu {

void dot_rows(Dots call, Context& context);

}  // namespace torch_tileops::gpu
