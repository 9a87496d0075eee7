#include "gpu/scatter/grouped/kernel.cuh"

namespace torch_tileops::gpu {

void reduce_long_packed_rows(const Scatter& call, const RowList& list, Context& context) {
  with_collector(call, [&](auto collector) {
    using Collector = decltype(collector);
    if constexpr (kReadsPacks<Collector> && std::is_void_v<typename Collector::Second>) {
      reduce_rows<kLongPack, uint32_t>(collector, call, list, context);
    }
  });
}

}  // namespace torch_tileops::gpu
