#include "core/counts.h"
#include "cpu/atomics/atomics.h"
#include "cpu/binning/binning.h"
#include "cpu/dispatch/choice.h"
#include "cpu/gather/gather.h"
#include "cpu/loops/loops.h"
#include "cpu/messages/dots.h"
#include "cpu/plans/plans.h"
#include "cpu/scatter/direct/direct.h"
#include "cpu/scatter/grouped/grouped.h"
#include "cpu/scatter/in_place/in_place.h"
#include "cpu/scatter/limbs/limbs.h"
#include "cpu/scatter/table/table.h"
#include "cpu/statistics/normalize.h"

namespace torch_tileops {
namespace {

class CpuBackend final : public Backend {
 public:
  Outcome scatter(Scatter call, Context& context) override {
    using cpu::Method;
    const Method method = cpu::choose(call, context);
    if (method == Method::kGrouped) return cpu::reduce_groups(call, context);
    if (method == Method::kInPlace) return cpu::reduce_in_place(call, context);
    if (method == Method::kShortPlanes) return cpu::reduce_short_planes(call, context);
    bring_counts(call, *this, context);
    if (method == Method::kLimbs) return cpu::reduce_in_limbs(call, context);
    return method == Method::kDirect ? cpu::reduce_directly(call, context)
                                     : cpu::reduce_in_tables(call, context);
  }
  Outcome gather(const Gather& call, Context& context) override {
    return cpu::gather(call, context);
  }
  std::optional<BadIndex> check(const Layout& layout, Context& context) override {
    return cpu::check(layout, context);
  }
  void normalize(const Normalize& call, Context& context) override {
    cpu::normalize(call, context);
  }
  void dots(const Dots& call, Context& context) override { cpu::dots(call, context); }

  Outcome group(const Layout& rows, const Groups& groups, bool /*report_bad_index*/,
                Context& context) override {
    return cpu::group(rows, groups, context);
  }
  std::optional<BadIndex> check_plan(const PlanCheck& call, Context& context) override {
    return cpu::check_plan(call, context);
  }
  std::optional<BadIndex> expand(const OffsetExpansion& call, Context& context) override {
    return cpu::expand(call, context);
  }

  std::optional<BadIndex> bin_values(const Binning& call, Context& context) override {
    return cpu::bin_values(call, context);
  }
  void find_range(const Layout& layout, double* range, Context& context) override {
    cpu::find_range(layout, range, context);
  }
  void factorize(const Factorize& call, Context& context) override {
    cpu::factorize(call, context);
  }

  void count_edges(const EdgeCopy& call, Context& context) override {
    cpu::count_edges(call, context);
  }
  void copy_edges(const EdgeCopy& call, Context& context) override {
    cpu::copy_edges(call, context);
  }

  Outcome atomic(const Atomic& call, Context& context) override {
    return cpu::atomic(call, context);
  }
  Outcome tile_atomic(const TileAtomic& call, Context& context) override {
    return cpu::tile_atomic(call, context);
  }
  Outcome tile_gather(const TileGather& call, Context& context) override {
    return cpu::tile_gather(call, context);
  }
};

}  // namespace

Backend& cpu_backend() {
  static auto* backend = new CpuBackend;  // still needed while the process exits
  return *backend;
}

}  // namespace torch_tileops
