// A run of values becomes a run of bins, which a thread counts in a table of its own or writes out.
#include <limits>
#include <vector>

#include "cpu/binning/binning.h"
#include "cpu/primitives/row_io.h"
#include "cpu/primitives/simd.h"

namespace torch_tileops::cpu {
namespace {

// Entries of one bin would otherwise each wait for the store of the one before.
constexpr int kCountCopies = 4;
constexpr double kHighest = std::numeric_limits<double>::infinity(), kLowest = -kHighest;

const double* read_values(const Layout& layout, int part, Run run, double* scratch) {
  return read_row(layout.parts[part].values, layout.offset(kIndex + part, run.first),
                  layout.step_axis().stride[kIndex + part], run.count, scratch);
}

// Folds one axis into `bins`.
void add_axis(const Binner& binner, int64_t size, const double* values, int count, int64_t* bins) {
  const auto fold = [size](int64_t sum, int64_t bin) {
    return (static_cast<int>(in_bounds(bin, size)) & (sum != kNoBin)) != 0 ? sum * size + bin
                                                                           : kNoBin;
  };
  if (!binner.can_guess()) {
    for (int i = 0; i < count; ++i) bins[i] = fold(bins[i], binner.search(values[i]));
    return;
  }
  vectorized_along(count, [=] {
    int found[kMaxRun], are_unsure[kMaxRun], unsure = 0;
    for (int i = 0; i < count; ++i) {
      const Binner::Guess guess = binner.guess(static_cast<float>(values[i]));
      found[i] = guess.is_certain ? guess.bin : guess.nearest_edge;
      unsure += are_unsure[i] = !guess.is_certain;
    }
    for (int i = 0; unsure > 0 && i < count; ++i)
      found[i] = are_unsure[i] != 0 ? binner.settle(values[i], found[i]) : found[i];
    for (int i = 0; i < count; ++i) bins[i] = fold(bins[i], found[i]);
  });
}

// `counts` is [1 + bin, copy], and begins with the values that have no bin.
void bin_steps(const Binning& call, Range steps, int64_t* counts) {
  const Layout& layout = call.layout;
  const std::vector<Binner> binners(call.axes, call.axes + layout.part_count);
  double scratch[kMaxRun];
  int64_t bins[kMaxRun];
  for_each_run(layout, steps, kMaxRun, [&](int64_t step, int count) {
    std::fill_n(bins, count, 0);
    for (int part = 0; part < layout.part_count; ++part) {
      add_axis(binners[part], call.axes[part].bins,
               read_values(layout, part, {{0, step, 0}, count}, scratch), count, bins);
    }
    if (counts == nullptr) return write_row(bins, call.bins, step - call.steps.begin, 1, count);
    for (int i = 0; i < count; ++i) ++counts[(1 + bins[i]) * kCountCopies + i % kCountCopies];
  });
}

std::optional<BadIndex> check_edges(const Binning& call) {
  const int parts = call.layout.part_count;
  BadIndex fault = {};
  for (int part = 0; part < parts; ++part) {
    for (int64_t gap = 0; gap < call.axes[part].gaps(); ++gap) {
      if (!call.axes[part].check(gap, parts > 1 ? part : -1, fault)) return fault;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<BadIndex> bin_values(const Binning& call, Context& context) {
  if (const auto fault = check_edges(call)) return fault;
  const int workers = workers_for(call.steps.size(), context);
  const int64_t counted = call.counts != nullptr ? call.layout.bins.value() : 0;
  const int64_t stride = (1 + counted) * kCountCopies + kGapCells;
  auto* tables = context.allocate<int64_t>(stride * workers);
  context.parallel(workers, [&](int number) {
    const Range own = share(call.steps.size(), workers, number);
    int64_t* table = tables + number * stride;
    std::fill_n(table, stride, 0);
    bin_steps(call, {call.steps.begin + own.begin, call.steps.begin + own.end},
              counted > 0 ? table : nullptr);
  });
  for (int64_t bin = 0; bin < counted; ++bin) {
    call.counts[bin] = 0;
    for (int copy = 0; copy < workers * kCountCopies; ++copy)
      call.counts[bin] +=
          tables[copy / kCountCopies * stride + (1 + bin) * kCountCopies + copy % kCountCopies];
  }
  return std::nullopt;
}

void find_range(const Layout& layout, double* range, Context& context) {
  const int workers = workers_for(layout.length(), context);
  std::vector<double> lows(workers), highs(workers);
  context.parallel(workers, [&](int number) {
    // One of each per place in a run, so that the loop vectorises.
    double scratch[kMaxRun], low[kMaxRun], high[kMaxRun];
    std::fill_n(low, kMaxRun, kHighest);
    std::fill_n(high, kMaxRun, kLowest);
    for_each_run(layout, share(layout.length(), workers, number), kMaxRun,
                 [&](int64_t step, int count) {
                   const double* values = read_values(layout, 0, {{0, step, 0}, count}, scratch);
                   vectorized_along(count, [=, &low, &high] {
                     for (int i = 0; i < count; ++i) {
                       const bool is_finite = std::isfinite(values[i]);
                       low[i] = std::min(low[i], is_finite ? values[i] : kHighest);
                       high[i] = std::max(high[i], is_finite ? values[i] : kLowest);
                     }
                   });
                 });
    lows[number] = *std::min_element(low, low + kMaxRun);
    highs[number] = *std::max_element(high, high + kMaxRun);
  });
  write_range(*std::min_element(lows.begin(), lows.end()),
              *std::max_element(highs.begin(), highs.end()), range);
}

}  // namespace torch_tileops::cpu
