#include <algorithm>
#include <limits>

#include "core/reducers.h"
#include "gpu/dispatch/choice.h"
#include "gpu/dispatch/costs.h"

namespace torch_tileops::gpu {
namespace {

// Nanoseconds on the host.
constexpr double kCall = 7000;
constexpr double kLaunch = 5000;  // with an allocation

// A partition in chunks may take this many times as long, since its workspace is bounded.
constexpr double kWorthOfLessMemory = 1.15;

// The host and the GPU work side by side. The faster of them still counts a little, since the
// program has other work for it.
double in_eager_mode(Cost cost) {
  const double on_host = kCall + cost.launches * kLaunch;
  return std::max(on_host, cost.nanoseconds) + std::min(on_host, cost.nanoseconds) / 8;
}

bool can_add_messages(const Scatter& call) {
  return sums_floats(call) && !call.needs_counts() && !call.is_deterministic &&
         call.messages.part_count == 1 && !call.messages.gate.exists();
}

// An atomic on a row of one sector costs less than sorting and listing its message.
bool prefers_atomics(const Scatter& call) {
  return call.layout.columns() <= kColumnsOfASector && !call.groups.exist() &&
         !call.groups_sparsely();
}

}  // namespace

const CostTerms& fitted_terms() { return kFittedTerms; }

Choice choose(const Scatter& call, const DeviceLimits& limits, std::optional<Strategy> forced,
              bool is_captured, const CostTerms& terms) {
  Choice choice;
  if (call.messages.exist()) {
    const bool is_wanted = forced ? forced == Strategy::kGlobal : prefers_atomics(call);
    const auto shape =
        is_wanted && can_add_messages(call) ? fit_global(call, limits) : std::nullopt;
    if (!shape || !shape->fits_32_bits) return choice;
    choice.strategy = Strategy::kGlobal;
    choice.global = *shape;
    return choice;
  }
  const Layout rows = by_rows(call.layout);
  const Costs costs(call, rows, limits, terms);
  // A replay's launches cost the host nothing. But a fixed order must be the same as in eager mode.
  const bool ignores_host = is_captured && !call.is_deterministic && !call.needs_groups();
  double lowest = std::numeric_limits<double>::infinity();
  // Forcing the `form` of an integer strategy takes that, where the usual one cannot do the call.
  const auto offer = [&](Strategy strategy, Cost cost, std::optional<Strategy> form = {}) {
    double time = ignores_host ? cost.nanoseconds : in_eager_mode(cost);
    if (forced && strategy != forced) time *= form == forced ? 1e9 : 1e18;
    if (time >= lowest) return false;
    lowest = time;
    choice.strategy = strategy;
    choice.nanoseconds = cost.nanoseconds;
    return true;
  };
  const auto offer_shape = [&](Strategy strategy, const auto& shape, auto& chosen) {
    if (shape && offer(strategy, costs.of(*shape))) chosen = *shape;
  };
  const auto offer_integers = [&] {
    const auto offer_form = [&](Strategy form, const auto& shape, auto& chosen) {
      if (shape && offer(Strategy::kInteger, costs.of(*shape), form)) chosen = *shape;
    };
    offer_form(Strategy::kTable, fit_integer_tables(call, limits), choice.integer);
    offer_form(Strategy::kGlobal, fit_integer_atomics(call, limits), choice.integer);
    offer_form(Strategy::kPartition, fit_integer_partition(call, limits), choice.partition);
    return choice;
  };
  if (!call.is_exact) offer_shape(Strategy::kOwner, fit_owner(call, rows, limits), choice.owner);
  if (call.values.data != nullptr) offer(Strategy::kGrouped, costs.of_grouped());
  if (call.is_exact) return offer_integers();
  if (call.locates_in_cells())
    offer_shape(Strategy::kGlobal, fit_global(call, limits), choice.global);
  if (call.needs_groups()) return choice;
  offer_shape(Strategy::kTable, fit_table(call, limits, Splitting::kWhole), choice.table);
  if (!call.needs_fixed_order())
    offer_shape(Strategy::kGlobal, fit_global(call, limits), choice.global);
  // A small eager call cannot spare the time to look at them all.
  if (!ignores_host && lowest <= in_eager_mode({2, 0})) return choice;
  offer_shape(Strategy::kTable, fit_table(call, limits, Splitting::kSplit), choice.table);
  if (call.needs_fixed_order()) return offer_integers();
  const auto whole = fit_partition(call, limits), chunked = fit_integer_partition(call, limits);
  const bool prefers_chunks =
      !forced && whole && chunked && chunked->batches < whole->batches &&
      costs.of(*chunked).nanoseconds < kWorthOfLessMemory * costs.of(*whole).nanoseconds;
  if (!prefers_chunks) offer_shape(Strategy::kPartition, whole, choice.partition);
  offer_shape(Strategy::kVector, fit_vector(call), choice.vector);
  return offer_integers();
}

}  // namespace torch_tileops::gpu
