#include "ops/overrides/gains.h"

namespace torch_tileops::ops::overrides {

bool gains(const StockCall& call, const Work& work) {
  return call.needs_no_gain || work.elements > 1 << 22;
}

}  // namespace torch_tileops::ops::overrides
