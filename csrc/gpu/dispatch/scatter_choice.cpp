#include <limits>

#include "gpu/dispatch/choice.h"
#include "gpu/dispatch/costs.h"

namespace torch_tileops::gpu {

Choice choose(const Scatter& call, const DeviceLimits& limits, std::optional<Strategy> forced) {
  Choice choice;
  if (call.needs_groups()) return choice;
  const Costs costs(call, limits);
  double lowest = std::numeric_limits<double>::infinity();
  const auto offer = [&](Strategy strategy, double cost) {
    if (forced && strategy != forced) cost *= 1e9;
    if (cost >= lowest) return false;
    lowest = cost;
    choice.strategy = strategy;
    return true;
  };
  const auto offer_table = [&](Splitting splitting) {
    const auto table = fit_table(call, limits, splitting);
    if (table && offer(Strategy::kTable, costs.of(*table))) choice.table = *table;
  };
  offer_table(Splitting::kWhole);
  if (const auto global = call.needs_fixed_order() ? std::nullopt : fit_global(call)) {
    choice.global = *global;
    offer(Strategy::kGlobal, costs.of(*global));
  }
  // A small call cannot spare the time to look at them all.
  if (lowest <= Costs::of_two_launches()) return choice;
  offer_table(Splitting::kSplit);
  if (call.values.data != nullptr) offer(Strategy::kGrouped, costs.of_grouped());
  if (call.needs_fixed_order()) return choice;
  if (const auto partition = fit_partition(call, limits)) {
    choice.partition = *partition;
    offer(Strategy::kPartition, costs.of(*partition));
  }
  if (const auto vector = fit_vector(call)) {
    choice.vector = *vector;
    offer(Strategy::kVector, costs.of(*vector));
  }
  return choice;
}

}  // namespace torch_tileops::gpu
