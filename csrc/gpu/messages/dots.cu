// The dot products of each entry's two rows.
#include "gpu/messages/dots.h"
#include "gpu/messages/weights.cuh"
#include "gpu/plans/plans.h"
#include "gpu/runtime/launch.cuh"

namespace torch_tileops::gpu {
namespace {

constexpr int kDotThreads = 128;

// Where one entry's rows begin. One that is out of range is the first row.
struct RowPair {
  int64_t values, target, weight;
  bool is_kept;

  TILEOPS_DEVICE static RowPair of(const Dots& call, int64_t outer, int64_t step) {
    const Layout& layout = call.layout;
    const Point row = {outer, step, 0};
    const int64_t bin = layout.bin_at(row), source = call.messages.source_offset(step);
    const bool is_kept = bin != kNoBin && source != kNoBin;
    return {layout.column_offset(kValues, row) + (is_kept ? source : 0),
            layout.column_offset(kTarget, row) + (bin != kNoBin ? layout.target_offset(bin) : 0),
            layout.offset(kWeight, row), is_kept};
  }
};

// A pack has `kWeights` weights. It also calls visit(the values, their offset in a row of the
// target).
template <class Value, int kPack, int kWeights, int kCount, class Visit>
TILEOPS_DEVICE Packs<Value, kPack, kCount> products_of(const Dots& call,
                                                       const Tile<RowPair, kCount>& pairs,
                                                       int64_t column, Visit visit) {
  const Layout& layout = call.layout;
  const int64_t in_values = layout.offset(kValues, layout.inner, column);
  const int64_t in_target = layout.offset(kTarget, layout.inner, column);
  const auto request = [](const Buffer& buffer, auto offset_of) {
    return PendingPacks<Value, kPack, kCount>(
        buffer.type,
        [&](int i) { return buffer.as<const char>() + offset_of(i) * width_of(buffer.type); },
        Mask<kCount>::full(true));
  };
  const auto values = request(call.values, [&](int i) { return pairs[i].values + in_values; });
  const auto targets = request(call.target, [&](int i) { return pairs[i].target + in_target; });
  const Gate& gate = call.messages.gate;
  const auto rows = values.values(call.values.type);
  visit(rows, in_target);
  const auto others = targets.values(call.target.type);
  if (!gate.exists())
    return tileops::map([](const auto& x, const auto& y) { return x * y; }, rows, others);
  const bool is_constant = gate.constant.data != nullptr;
  const Value constant = is_constant ? *gate.constant.as<const Value>() : 0;
  const auto factors =
      load_weights<Value, kWeights, kCount>(gate.weight, [&](int i) { return pairs[i].weight; });
  return rows.generate([&](int i) {
    const auto x = load_gate<Value, kPack>(gate.values, pairs[i].values + in_values);
    const auto y = load_gate<Value, kPack>(gate.target, pairs[i].target + in_target);
    return gate.with_test([&](auto passes) {
      return x.generate([&](int k) {
        const Value product = (is_constant ? constant : rows[i][k]) * others[i][k];
        return passes(x[k], y[k], factors[i][k % kWeights]) ? product : 0;
      });
    });
  });
}

// Teams are numbered [batch, outer].
struct DotGrid {
  int team_shift;
  int batch;  // A team's entries, which are at most its lanes.
};

// Each lane of a team finds the rows of one entry. The team then goes through those together.
template <class Value, int kPack, int kAtOnce, bool kWritesMessages>
__global__ void TILEOPS_LAUNCH_BOUNDS(kDotThreads, kAtOnce > 1          ? 4
                                                   : kPack > kValuePack ? 6
                                                                        : 8)
    dots_kernel(int64_t first_block, const TILEOPS_GRID_CONSTANT Dots call, DotGrid grid) {
  using namespace tileops;
  follow_kernel_before();
  const Layout& layout = call.layout;
  const int team = 1 << grid.team_shift, member = lane_id() & (team - 1);
  const auto [batch, outer] = layout.outer.size.divide(own_item(first_block) >> grid.team_shift);
  const int64_t ordinal = batch * grid.batch + member;
  const int64_t step =
      member < grid.batch && ordinal < layout.length() ? call.step_at(ordinal) : -1;
  const bool exists = in_bounds(step, layout.length());
  const RowPair own = exists ? RowPair::of(call, outer, step) : RowPair{};

  const Value own_factor = kWritesMessages && exists ? call.weight.load<Value>(own.weight) : 0;

  Value result = 0;
  TILEOPS_NO_UNROLL
  for (int first = 0; first < grid.batch; first += kAtOnce) {
    const auto pairs = Tile<RowPair, kAtOnce>::generate([&](int i) {
      const int lane = lane_id() - member + first + i;
      const bool needs_weight = call.messages.gate.exists();
      return RowPair{wave_shuffle(own.values, lane), wave_shuffle(own.target, lane),
                     needs_weight ? wave_shuffle(own.weight, lane) : 0};
    });
    Value factor = 0;
    bool is_written = false, is_kept = false;
    if constexpr (kWritesMessages) {
      static_assert(kAtOnce == 1);
      const int lane = lane_id() - member + first;
      factor = wave_shuffle(own_factor, lane);
      is_written = wave_shuffle(exists, lane);
      is_kept = wave_shuffle(own.is_kept, lane);
    }
    const auto write_messages = [&](const Packs<Value, kPack, kAtOnce>& rows, int64_t offset) {
      if (is_written)
        store_pack(call.sums, pairs[0].target + offset,
                   is_kept ? rows[0] * factor : Tile<Value, kPack>{});
    };
    Tile<double, kAtOnce> sums = {};  // A row may be too long for a float32.
    TILEOPS_NO_UNROLL
    for (int64_t column = member * kPack; column < layout.inner.size.value();
         column += team * kPack) {
      const auto products = products_of<Value, kPack, 1>(call, pairs, column, write_messages);
      sums = map([](double sum, const auto& pack) { return sum + sum_of(pack); }, sums, products);
    }
    const Value total = sum_each_in_team(cast<Value>(sums), team);
    result = member / kAtOnce * kAtOnce == first ? total : result;
  }
  if (exists) store_float(call.result, own.weight, own.is_kept ? result : 0);
}

// Where neighbouring columns have weights of their own, a thread takes a pack of those.
template <class Value, int kPack>
__global__ void __launch_bounds__(kDotThreads)
    column_dots_kernel(int64_t first_block, const TILEOPS_GRID_CONSTANT Dots call, Divisor packs) {
  follow_kernel_before();
  const auto [step, pack] = packs.divide(own_item(first_block));
  if (step >= call.layout.length()) return;
  const Tile<RowPair, 1> pair = {RowPair::of(call, pack * kPack, step)};
  Tile<double, kPack> sums = {};
  TILEOPS_NO_UNROLL
  for (int64_t column = 0; pair[0].is_kept && column < call.layout.inner.size.value(); ++column)
    sums = sums + tileops::cast<double>(products_of<Value, kPack, kPack>(
                      call, pair, column, [](const auto&, int64_t) {})[0]);
  if constexpr (kPack == 1) {
    store_float(call.result, pair[0].weight, sums[0]);
  } else {
    store_pack(call.result, pair[0].weight, tileops::cast<Value>(sums));
  }
}

DotGrid fit_dots(const Dots& call, int pack, const DeviceLimits& limits) {
  constexpr int64_t kThreadsPerProcessor = 4096, kPacksOfALongRow = 256;
  const Layout& layout = call.layout;
  const int64_t inner = layout.inner.size.value();
  // Each lane takes two packs at least, which halves the share of the team's overhead.
  const int64_t team = std::min<int64_t>(ceil_power_of_two(inner / pack / 2), limits.wave_size);
  // Entries that come together should also run side by side, where each is long.
  const int64_t batch =
      inner / pack >= kPacksOfALongRow
          ? 1
          : std::clamp<int64_t>(ceil_power_of_two(row_count(layout) * team /
                                                  (kThreadsPerProcessor * limits.processors)),
                                1, team);
  return {__builtin_ctzll(team), static_cast<int>(batch)};
}

template <class Value, int kPack>
void dot_with(const Dots& call, const Launcher& launcher) {
  using tileops::div_ceil;
  const Layout& layout = call.layout;
  constexpr int kAtOnce = 4;
  const DotGrid grid = fit_dots(call, kPack, launcher.limits());
  const auto run = [&](auto kernel) {
    const int64_t teams =
        layout.outer.size.value() * div_ceil<int64_t>(layout.length(), grid.batch);
    launcher.run_blocks(div_ceil<int64_t>(teams << grid.team_shift, kDotThreads), kernel,
                        kDotThreads, 0, call, grid);
  };
  if (call.sums.data != nullptr) return run(dots_kernel<Value, kPack, 1, true>);
  if constexpr (kPack <= kValuePack) {
    if (!call.goes_along_weights())
      return run(grid.batch >= kAtOnce ? dots_kernel<Value, kPack, kAtOnce, false>
                                       : dots_kernel<Value, kPack, 1, false>);
    const Divisor packs(layout.outer.size.value() / kPack);
    launcher.run_blocks(div_ceil<int64_t>(layout.length() * packs.value(), kDotThreads),
                        column_dots_kernel<Value, kPack>, kDotThreads, 0, call, packs);
  }
}

// Wide rows that outgrow the L2 cache are worth a sort by the end that has fewer of them.
Numbers own_order(const Dots& call, const DeviceLimits& limits, Context& context) {
  constexpr int64_t kRowBytesWorthASort = 512, kReadsWorthASort = 4;
  const Layout& layout = call.layout;
  const SourcePart& source = call.messages.parts[0];
  const int64_t row_bytes = layout.columns() * width_of(call.values.type);
  const int64_t rows = std::min(layout.bins.value(), source.size);
  const bool pays = row_bytes >= kRowBytesWorthASort &&
                    layout.length() >= kReadsWorthASort * rows &&
                    real(rows * row_bytes) > limits.cached_bytes();
  const bool is_plain = layout.part_count == 1 && call.messages.part_count == 1;
  if (!(pays || context.forced_strategy() == Strategy::kGrouped) || !is_plain) return {};
  Layout end = layout;
  end.outer = end.inner = {};
  if (source.size < layout.bins.value()) {
    end.bins = Divisor(rows);
    end.parts[0] = IndexPart::of(source.values, rows, 0);
    end.axes[end.walk.begin].stride[kIndex] = source.stride;
  }
  return order_rows(end, context);
}

}  // namespace

void dot_rows(Dots call, Context& context) {
  const Launcher launcher = Launcher(context).early();
  if (call.order.data == nullptr && !call.goes_along_weights())
    call.order = own_order(call, launcher.limits(), context);
  if (call.needs_64_bits()) return dot_with<double, 1>(call, launcher);
  const Layout packed = call.by_neighbours();
  const auto has_packs = [&](int pack) {
    return moves_in_packs(packed, kValues, call.values, pack) &&
           moves_in_packs(packed, kTarget, call.target, pack) &&
           moves_in_packs(packed, call.messages, pack);  // whose weight is the result
  };
  if (call.sums.data != nullptr && is_narrow_float(call.values.type) && has_packs(2 * kValuePack))
    return dot_with<float, 2 * kValuePack>(call, launcher);
  has_packs(kValuePack) ? dot_with<float, kValuePack>(call, launcher)
                        : dot_with<float, 1>(call, launcher);
}

}  // namespace torch_tileops::gpu
