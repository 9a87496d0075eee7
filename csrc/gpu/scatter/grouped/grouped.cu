// Prepares a grouped reduction, and picks its kernel.
#include "gpu/plans/plans.h"
#include "gpu/scatter/grouped/grouped.h"
#include "gpu/scatter/grouped/kernel.cuh"

namespace torch_tileops::gpu {
namespace {

// How many neighbouring columns a thread takes.
int choose_pack(const Scatter& call) {
  const Layout& layout = call.layout;
  const auto has_packs = [&](int pack) {
    return moves_in_packs(layout, kValues, call.values, pack) &&
           moves_in_packs(layout, kTarget, call.target, pack) &&
           moves_in_packs(layout, call.messages, pack) &&
           (!call.weight_gradient.is_wanted() ||
            moves_in_packs(layout, kTarget, call.weight_gradient.rows, pack));
  };
  // A long pack makes a narrow float's load a wide one, and halves the threads that wait on a
  // short, wide group. A float32 sum gains more from additional waves; see Totals::kIsLight.
  const bool is_wide_extreme =
      is_extreme(call.reduce) && layout.inner.size.value() >= 128 * kLongPack;
  const bool wants_long_packs = call.second == nullptr && call.reduce != Reduce::kLogSumExp &&
                                (is_narrow_float(call.values.type) || is_wide_extreme);
  if (wants_long_packs && has_packs(kLongPack)) return kLongPack;
  return has_packs(kValuePack) ? kValuePack : 1;
}

template <class Collector>
void reduce_listed(const Collector& collector, const Scatter& call, const RowList& list,
                   Context& context) {
  if constexpr (kReadsPacks<Collector>) {
    const int pack = choose_pack(call);
    if constexpr (std::is_void_v<typename Collector::Second>) {
      if (pack == kLongPack)
        return reduce_rows<kLongPack, uint32_t>(collector, call, list, context);
    }
    if (pack == kValuePack)
      return reduce_rows<kValuePack, uint32_t>(collector, call, list, context);
  }
  reduce_rows<1, uint32_t>(collector, call, list, context);
}

}  // namespace

bool reduce_groups(Scatter call, Context& context) {
  const bool is_sparse = has_sparse_groups(call);
  const Layout& layout = call.layout = by_rows(call.layout);
  if (!call.groups.exist())
    call.groups = group_rows(layout, is_sparse, call.report_bad_index, context);
  if (is_sparse && call.initial == Initial::kNothing)
    Launcher(context).clear(call.target.as<char>(), layout.cells() * width_of(call.target.type));
  if (call.is_exact) {
    reduce_exactly(call, choose_pack(call), context);
    return false;
  }
  const bool is_listed = can_list_rows(call);
  if (is_listed && !can_list_weights(call))
    return reduce_messages(call, choose_pack(call), context);
  const RowList list = is_listed ? list_rows(call, context) : RowList{};
  with_collector(call, [&](auto collector) {
    if (is_listed) return reduce_listed(collector, call, list, context);
    reduce_rows<1, uint64_t>(collector, call, list, context);
  });
  return false;
}

}  // namespace torch_tileops::gpu
