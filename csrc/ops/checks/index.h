// Whether a plan fits a call. In the schemas, a plan is its index and a list: [order, offsets].
#pragma once

#include "ops/checks/shapes.h"

namespace torch_tileops::ops {

void check_plan_fits(const char* name, OptionalTensors plan, TensorList index,
                     const c10::SymInt& bins, const c10::SymInt& length);

// For a call in which `src`, if it is defined, has an element per entry.
void check_plan_fits(OptionalTensors plan, TensorList index, const Shapes& shapes,
                     const Tensor& src = {});

}  // namespace torch_tileops::ops
