// The kernels that read entries into integer tables, and that round the sums.
#include "core/exact/sums.h"
#include "gpu/scatter/integer/features.cuh"
#include "gpu/scatter/integer/integer_table.cuh"
#include "gpu/scatter/table/kernel.cuh"

namespace torch_tileops::gpu {
namespace {

template <class Value, class Reader, bool kHasCells>
__global__ void __launch_bounds__(kMaxBlockThreads, 1)
    integer_kernel(const TILEOPS_GRID_CONSTANT Scatter call,
                   const TILEOPS_GRID_CONSTANT TableShape shape,
                   const TILEOPS_GRID_CONSTANT Sums sums, ErrorSink errors) {
  constexpr int kFeatures = std::is_same_v<Reader, FeatureReader> ? kFeaturesOfAThread : 1;
  const Layout& layout = call.layout;
  Share share(layout, shape, tileops::block_idx_x(), Reader::kPack > 1);
  uint32_t feature_stride = 0;
  if constexpr (kFeatures > 1) {
    feature_stride = columns_of_a_feature(layout);
    const auto column = static_cast<uint32_t>(share.column);
    share.column = column / feature_stride * feature_stride * kFeatures + column % feature_stride;
  }
  const auto bins = static_cast<uint32_t>(layout.bins.value()) * kFeatures;
  const bool has_column = share.has_column(layout);
  const auto row = static_cast<uint32_t>(padded_row(layout));
  const Sum<Value> reducer;

  IntegerTable<Value, kHasCells, kFeatures> table(
      shape, sums, kHasCells && has_column ? cell_at(call, reducer, share.sampled()) : 0);
  const int64_t first_row = share.outer * layout.bins.value() + share.first_bin;
  table.serve({share.first_bin,
               tileops::minimum<uint32_t>(shape.window_bins, bins - share.first_bin),
               static_cast<uint32_t>(first_row * row + share.column), row, feature_stride});
  runtime::let_next_kernel_start();
  if (has_column) add_share<Reader>(call, shape, reducer, share, table);
  const bool met_bad_index = table.close(bins);
  table.drain();
  TILEOPS_NO_UNROLL
  for (int feature = 0; met_bad_index && feature < kFeatures && share.has_column(layout);
       ++feature, share.column += feature_stride)
    report_among(errors, layout, share.at(share.begin + share.walker), share.end, share.walkers);
}

template <class Value>
__global__ void __launch_bounds__(Launcher::kLoopThreads)
    round_sums_kernel(const TILEOPS_GRID_CONSTANT Scatter call, Sums sums, bool is_flat) {
  follow_kernel_before();
  const Divisor& inner = call.layout.inner.size;
  for_each_item(call.layout.cells(), [&](int64_t cell) {
    const int64_t own =
        cell + inner.divide(cell).quotient * (padded_row(call.layout) - inner.value());
    if constexpr (std::is_same_v<Value, float>) {
      if (sums.limbs == nullptr)
        return finish_cell(call, Sum<double>{}, sums.plain[own], cell, is_flat);
    }
    finish_limbs(call, cell, Limbs<Value>(sums.limbs + own, sums.cells));
  });
}

}  // namespace

Sums Sums::allocate(const Scatter& call, Context& context) {
  const int64_t words = bytes_of_sums(call).value_or(0) / int64_t{sizeof(int64_t)};
  auto* memory = context.allocate<int64_t>(words);
  Launcher(context).clear(memory, words);
  const auto cells = static_cast<uint32_t>(padded_cells(call.layout));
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
    using Strided = ValueReader<Sum<Value>, 1>;
    if constexpr (std::is_same_v<Value, float>) {
      if (shape.reads_features) return integer_kernel<Value, FeatureReader, true>;
      if (blocks.reading == Reading::kPacked)
        return integer_kernel<Value, ValueReader<Sum<Value>, kValuePack>, true>;
    }
    return shape.has_tables() ? integer_kernel<Value, Strided, true>
                              : integer_kernel<Value, Strided, false>;
  });
  const Sums sums = Sums::allocate(call, context);
  const Launcher launcher(context);
  launcher.run(kernel, blocks.blocks(call.layout), blocks.threads, blocks.shared_bytes, call,
               blocks, sums, launcher.errors(call.report_bad_index));
  sums.finish(call, context);
}

}  // namespace torch_tileops::gpu
