// Whether our kernels are faster than the stock one. It sees shapes, never the data, so it asks for
// a gain on evenly spread bins. `python -m benchmarks.overrides` measures that.
#pragma once

#include "ops/overrides/stock_call.h"

namespace torch_tileops::ops::overrides {

// Stock ops that share a kernel, or at least its speed.
enum class Stock : std::uint8_t {
  kScatter,
  kIndexAdd,
  kIndexPut,
  kGather,
  kIndexSelect,
  kIndex,
  kEmbeddingBackward,
  kBagBackward,
  kBincount,
  kHistc,
  kSegments,
};

struct Work {
  Stock stock;
  int64_t elements;  // of all entries
  int64_t width;     // of a row whose elements share an index
  int64_t cells;     // of the target
  Reduce reduce = Reduce::kSum;
};

bool gains(const StockCall& call, const Work& work);

}  // namespace torch_tileops::ops::overrides
