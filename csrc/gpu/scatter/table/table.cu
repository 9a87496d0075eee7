// Picks the table kernel for a call's reader and reducer.
#include "gpu/scatter/finish/finish.h"
#include "gpu/scatter/table/kernel.cuh"
#include "gpu/scatter/table/table.h"

namespace torch_tileops::gpu {
namespace {

template <class Reader, class Reducer>
Partials fill_tables(const Scatter& call, const TableShape& shape, Reducer reducer,
                     Context& context) {
  const int64_t splits = shape.splits.value();
  auto* partials = shape.finishes()
                       ? nullptr
                       : context.allocate<typename Reducer::Cell>(splits * call.layout.cells());
  const Launcher launcher = Launcher(context).early();
  launch_with_spills(shape, shape.blocks(call.layout), context,
                     [&](int64_t first, int64_t blocks, double* spill_sums) {
                       launcher.run(table_kernel<Reducer, Reader>, blocks, shape.threads,
                                    shape.shared_bytes, first, call, shape, reducer, partials,
                                    spill_sums, launcher.errors(call.report_bad_index));
                     });
  return {partials, splits};
}

Partials count_in_tables(const Scatter& call, const TableShape& shape, Context& context) {
  const auto count = [&](auto bits) {
    using Bits = decltype(bits);
    const Sum<std::int32_t> counter;
    return call.layout.part_count == 1
               ? fill_tables<CountReader<Bits, 1>>(call, shape, counter, context)
               : fill_tables<CountReader<Bits, 2>>(call, shape, counter, context);
  };
  const bool is_byte = width_of(call.layout.parts[0].values.type) == 1;
  return is_byte ? count(std::uint8_t{}) : count(std::uint16_t{});
}

template <int kPack>
Partials read_values(const Scatter& call, const TableShape& shape, Context& context) {
  return with_reducer(call, [&](auto reducer) {
    return fill_tables<ValueReader<decltype(reducer), kPack>>(call, shape, reducer, context);
  });
}

Partials read_entries(const Scatter& call, const TableShape& shape, Context& context) {
  switch (shape.reading) {
    case Reading::kPacked: return read_values<kValuePack>(call, shape, context);
    case Reading::kCounted: return count_in_tables(call, shape, context);
    default: return read_values<1>(call, shape, context);
  }
}

}  // namespace

void reduce_in_tables(const Scatter& call, const TableShape& shape, Context& context) {
  finish(call, read_entries(call, shape, context), context);
}

}  // namespace torch_tileops::gpu
