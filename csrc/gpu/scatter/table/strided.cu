#include "gpu/scatter/table/kernel.cuh"

namespace torch_tileops::gpu {

Partials reduce_in_strided_tables(const Scatter& call, const TableShape& shape, Context& context) {
  return with_reducer(call, [&](auto reducer) {
    return reduce_in_tables<ValueReader<decltype(reducer), 1>>(call, shape, reducer, context);
  });
}

}  // namespace torch_tileops::gpu
