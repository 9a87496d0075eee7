#include "cpu/scatter/in_place/in_place.h"

#include <atomic>

#include "cpu/scatter/in_place/dealer.h"
#include "cpu/scatter/in_place/reducer.h"
#include "cpu/scatter/in_place/side_sums.h"

namespace torch_tileops::cpu {
namespace {

// Teams of threads share out the planes, and a Dealer the entries of one.
class Teams {
 public:
  Teams(const Scatter& call, Context& context)
      : call_(call),
        context_(context),
        count_(static_cast<int>(std::min<int64_t>(workers_for(call.layout.entries(), context),
                                                  call.layout.outer.size.value()))),
        members_(workers_for(call.layout.entries(), context) / count_) {}

  int workers() const { return count_ * members_; }

  // Calls visit(worker, dealer, run, the run's values, its plane's cells) for each worker's runs.
  // `counters` are those of all dealers, if any. Returns whether an index was bad.
  template <class Value, class Visit>
  bool for_each_run_of(std::uint8_t* counters, Visit visit) const {
    const Layout& layout = call_.layout;
    std::atomic<bool> met_bad_index = false;
    context_.parallel(workers(), [&](int worker) {
      Dealer dealer(call_, worker % members_, members_,
                    counters != nullptr ? counters + worker * counter_pitch() : nullptr);
      vectorized([&, planes = share(layout.outer.size.value(), count_, worker / members_)] {
        for (int64_t plane = planes.begin; plane < planes.end; ++plane) {
          Value* cells = call_.target.as<Value>() + layout.column_offset(kTarget, {plane, 0, 0});
          dealer.begin_plane();
          for_each_run(layout, {0, layout.length()}, kMaxRun, [&](int64_t step, int count) {
            const Run run = {{plane, step, 0}, count};
            visit(worker, dealer, run,
                  call_.values.as<const Value>() + layout.offset(kValues, run.first), cells);
          });
        }
      });
      if (dealer.met_bad_index) met_bad_index = true;
    });
    return met_bad_index;
  }

  int64_t counter_pitch() const {
    return Dealer::counters_for(call_.layout) + kGapCells * int64_t{sizeof(float)};
  }

 private:
  const Scatter& call_;
  Context& context_;
  int count_, members_;
};

struct Spacing {
  int64_t width;
  int64_t of_entries, of_bins;  // from one row to the next

  explicit Spacing(const Layout& layout)
      : width(layout.inner.size.value()),
        of_entries(layout.step_axis().stride[kValues]),
        of_bins(layout.target_offset(1)) {}
};

template <class Reducer, class Value>
void add_dealt(Reducer reducer, const Dealer& dealer, const Value* values, Value* cells,
               Spacing spacing, int64_t width) {
  constexpr int64_t kLinesAhead = 32;
  const int64_t bytes = std::min<int64_t>(width * sizeof(Value), kPrefetchedRowBytes);
  const auto fetch = [&](int entry) {
    prefetch(cells + dealer.bins[entry] * spacing.of_bins, bytes);
    if (bytes > kLineBytes) prefetch(values + entry * spacing.of_entries, bytes);
  };
  const int count = dealer.count;
  const int ahead = std::min<int>(count, kLinesAhead / tileops::div_ceil(bytes, kLineBytes));
  for (int k = 0; k < ahead; ++k) fetch(dealer.entries[k]);
  for (int k = 0; k < count; ++k) {
    if (k + ahead < count) fetch(dealer.entries[k + ahead]);
    const int entry = dealer.entries[k];
    combine_row(reducer, cells + dealer.bins[entry] * spacing.of_bins,
                values + entry * spacing.of_entries, width);
  }
}

template <class Reducer>
bool add_owned(const Layout& layout, const Teams& teams, Reducer reducer, std::uint8_t* counters) {
  using Value = typename Reducer::Value;
  const Spacing spacing(layout);
  return teams.for_each_run_of<Value>(
      counters, [=](int, Dealer& dealer, Run run, const Value* values, Value* cells) {
        dealer.deal_owned(run);
        // The constant gives scalars a loop of their own.
        spacing.width == 1 ? add_dealt(reducer, dealer, values, cells, spacing, 1)
                           : add_dealt(reducer, dealer, values, cells, spacing, spacing.width);
      });
}

SideSums sum_surplus(const Layout& layout, const Teams& teams, std::uint8_t* counters) {
  const Spacing spacing(layout);
  std::vector<SideSums> sides(teams.workers(), SideSums(spacing.width));
  teams.for_each_run_of<float>(counters, [=, &sides](int worker, Dealer& dealer, Run run,
                                                     const float* values, float* cells) {
    dealer.deal_surplus(run);
    for (int k = 0; k < dealer.count; ++k) {
      const int entry = dealer.entries[k];
      double* sums = sides[worker].of(cells + dealer.bins[entry] * spacing.of_bins);
      const float* from = values + entry * spacing.of_entries;
      for (int64_t i = 0; i < spacing.width; ++i) sums[i] += from[i];
    }
  });
  for (int worker = 1; worker < teams.workers(); ++worker) sides.front().absorb(sides[worker]);
  return std::move(sides.front());
}

// The surplus comes first, so that the target is unchanged if there is no memory for it.
bool sum_counted(const Layout& layout, const Teams& teams, Context& context) {
  auto* counters = context.allocate<std::uint8_t>(teams.workers() * teams.counter_pitch());
  const SideSums surplus = sum_surplus(layout, teams, counters);
  const bool met_bad_index =
      add_owned(layout, teams, Sum<float>{}, surplus.are_empty() ? nullptr : counters);
  surplus.add_to_their_rows();
  return met_bad_index;
}

}  // namespace

bool fits_in_place(const Scatter& call) {
  const Layout& layout = call.layout;
  const bool has_evenly_spaced_bins = layout.part_count == 1 || layout.has_flat_target();
  return call.initial == Initial::kOperand && reduces_in_elements(call) && has_evenly_spaced_bins &&
         !Numbers::need_64_bits(layout.bins.value());
}

Outcome reduce_in_place(Scatter call, Context& context) {
  const Layout& layout = call.layout = by_dense_rows(call.layout);
  const Teams teams(call, context);
  return {"cpu/in_place", with_element_reducer(call, [&](auto reducer) {
            const bool must_count = std::is_same_v<decltype(reducer), Sum<float>> &&
                                    layout.length() > kMaxFloatAdditions;
            return must_count ? sum_counted(layout, teams, context)
                              : add_owned(layout, teams, reducer, nullptr);
          })};
}

}  // namespace torch_tileops::cpu
