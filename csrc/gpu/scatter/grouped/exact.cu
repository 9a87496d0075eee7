// Picks the kernel for exact sums of groups.
#include "gpu/scatter/grouped/kernel.cuh"

namespace torch_tileops::gpu {

void reduce_exactly(const Scatter& call, int pack, Context& context) {
  const bool is_listed = can_list_rows(call) && can_list_weights(call);
  const RowList list = is_listed ? list_rows(call, context) : RowList{};
  with_term_type(call, [&](auto term) {
    const Exact<decltype(term)> collector;
    if (!is_listed) return reduce_rows<1, uint64_t>(collector, call, list, context);
    if constexpr (sizeof(term) == sizeof(float)) {
      if (pack > 1) return reduce_rows<kValuePack, uint32_t>(collector, call, list, context);
    }
    reduce_rows<1, uint32_t>(collector, call, list, context);
  });
}

}  // namespace torch_tileops::gpu
