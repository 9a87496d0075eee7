#include "gpu/scatter/grouped/kernel.cuh"

namespace torch_tileops::gpu {

void reduce_listed_rows(const Scatter& call, const RowList& list, Context& context) {
  with_collector(call,
                 [&](auto collector) { reduce_rows<1, uint32_t>(collector, call, list, context); });
}

}  // namespace torch_tileops::gpu
