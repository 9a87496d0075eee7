#include "gpu/scatter/table/kernel.cuh"

namespace torch_tileops::gpu {

Partials count_in_tables(const Scatter& call, const TableShape& shape, Context& context) {
  const auto count = [&](auto bits) {
    using Bits = decltype(bits);
    const Sum<std::int32_t> counter;
    return call.layout.part_count == 1
               ? reduce_in_tables<CountReader<Bits, 1>>(call, shape, counter, context)
               : reduce_in_tables<CountReader<Bits, 2>>(call, shape, counter, context);
  };
  const bool is_byte = width_of(call.layout.parts[0].values.type) == 1;
  return is_byte ? count(std::uint8_t{}) : count(std::uint16_t{});
}

}  // namespace torch_tileops::gpu
