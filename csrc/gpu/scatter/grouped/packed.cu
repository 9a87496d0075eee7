#include "gpu/scatter/grouped/kernel.cuh"

namespace torch_tileops::gpu {

void reduce_packed_rows(const Scatter& call, const RowList& list, Context& context) {
  with_collector(call, [&](auto collector) {
    using Collector = decltype(collector);
    if constexpr (kReadsPacks<Collector>) {
      reduce_rows<kValuePack, uint32_t>(collector, call, list, context);
    }
  });
}

}  // namespace torch_tileops::gpu
