// The kernels that read entries into integer tables, and that round the sums.
#include "core/exact/sums.h"
#include "gpu/scatter/integer/integer_table.cuh"
#include "gpu/scatter/table/kernel.cuh"

namespace torch_tileops::gpu {
namespace {

template <class Value, int kPack, bool kHasCells>
__global__ void __launch_bounds__(kMaxBlockThreads, 1)
    integer_kernel(const TILEOPS_GRID_CONSTANT Scatter call,
                   const TILEOPS_GRID_CONSTANT TableShape shape,
                   const TILEOPS_GRID_CONSTANT Sums sums, ErrorSink errors) {
  const Layout& layout = call.layout;
  const Share share(layout, shape, tileops::block_idx_x(), kPack > 1);
  const auto bins = static_cast<uint32_t>(layout.bins.value());
  const bool has_column = share.has_column(layout);
  const Sum<Value> reducer;

  follow_kernel_before();
  IntegerTable<Value, kHasCells> table(
      shape, sums,
      {share.first_bin, tileops::minimum<uint32_t>(shape.window_bins, bins - share.first_bin),
       static_cast<uint32_t>(layout.cell_of(share.at(0), share.first_bin)),
       static_cast<uint32_t>(layout.inner.size.value())});
  table.prepare(kHasCells && has_column ? cell_at(call, reducer, share.sampled()) : 0);
  if (has_column) add_share<ValueReader<Sum<Value>, kPack>>(call, shape, reducer, share, table);
  if (table.close(bins) && has_column)
    report_among(errors, layout, share.at(share.begin + share.walker), share.end, share.walkers);
  table.drain(has_column);
}

template <class Value>
__global__ void __launch_bounds__(Launcher::kLoopThreads)
    round_sums_kernel(const TILEOPS_GRID_CONSTANT Scatter call, Sums sums, bool is_flat) {
  follow_kernel_before();
  for_each_item(sums.cells, [&](int64_t cell) {
    if constexpr (std::is_same_v<Value, float>) {
      if (sums.limbs == nullptr)
        return finish_cell(call, Sum<double>{}, sums.plain[cell], cell, is_flat);
    }
    finish_limbs(call, cell, Limbs<Value>(sums.limbs + cell, sums.cells));
  });
}

}  // namespace

Sums Sums::allocate(const Scatter& call, Context& context) {
  const int64_t words = bytes_of_sums(call).value_or(0) / int64_t{sizeof(int64_t)};
  auto* memory = context.allocate<int64_t>(words);
  Launcher(context).clear(memory, words);
  const auto cells = static_cast<uint32_t>(call.layout.cells());
  return keeps_limbs(call) ? Sums{memory, nullptr, cells}
                           : Sums{nullptr, reinterpret_cast<double*>(memory), cells};
}

void Sums::finish(const Scatter& call, Context& context) const {
  with_term_type(call, [&](auto term) {
    Launcher(context).early().run_over(cells, round_sums_kernel<decltype(term)>, call, *this,
                                       call.layout.has_flat_target());
  });
}

void reduce_in_integers(const Scatter& call, const IntegerShape& shape, Context& context) {
  const TableShape& blocks = shape.blocks;
  const auto kernel = with_term_type(call, [&](auto term) {
    using Value = decltype(term);
    if constexpr (std::is_same_v<Value, float>) {
      if (blocks.reading == Reading::kPacked) return integer_kernel<Value, kValuePack, true>;
    }
    return shape.has_tables() ? integer_kernel<Value, 1, true> : integer_kernel<Value, 1, false>;
  });
  const Sums sums = Sums::allocate(call, context);
  const Launcher launcher(context);
  launcher.run(kernel, blocks.blocks(call.layout), blocks.threads, blocks.shared_bytes, call,
               blocks, sums, launcher.errors(call.report_bad_index));
  sums.finish(call, context);
}

}  // namespace torch_tileops::gpu
