#include "gpu/scatter/grouped/kernel.cuh"

namespace torch_tileops::gpu {

void reduce_unlisted_rows(const Scatter& call, Context& context) {
  with_collector(call,
                 [&](auto collector) { reduce_rows<1, uint64_t>(collector, call, {}, context); });
}

}  // namespace torch_tileops::gpu
