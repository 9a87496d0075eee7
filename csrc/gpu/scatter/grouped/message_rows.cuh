// Reads messages that need more than their source's row: a weight per column, a gate, or the dot
// product with a row of the task's own, which is the gradient of their weight.
#pragma once

#include "gpu/messages/weights.cuh"
#include "gpu/primitives/block.cuh"
#include "gpu/scatter/grouped/columns.cuh"

namespace torch_tileops::gpu {

enum class Gating : std::uint8_t { kNone, kOfConstant, kOfValues };

// Registers decide how many rows are in flight, so what they must hold is known when it compiles.
template <Gating kGating, bool kWeighsColumns>
class MessageRows {
 public:
  // The lanes of a team sum each dot product, so a wave stays together until its last row.
  static constexpr bool kNeedsWholeWaves = true;
  template <class Columns>
  static constexpr int kResidentBlocks =
      kGating == Gating::kOfValues ? 4
                                   : (sizeof(typename Columns::Value) == 8 ? 6 : 7) - kWeighsColumns
                                         - (kGating == Gating::kOfConstant);

  template <class Collector, int kPack>
  TILEOPS_DEVICE static bool add(Columns<Collector, kPack, uint32_t>& columns, const Scatter& call,
                                 const RowList& list, const Loose<uint32_t>& loose) {
    if constexpr (kIsGated) {
      add_as(Named<typename Collector::Value>::kType, columns, call, list, loose);
    } else if constexpr (kPack == 1) {
      add_as(call.values.type, columns, call, list, loose);
    } else {  // Packs are worth a loop per type. Only narrow floats come in long ones.
      with_type_among<kPack == kLongPack ? kLastNarrowFloat : DType::kFloat32, kFirstFloat>(
          call.values.type, [&](auto element) {
            add_as(Named<decltype(element)>::kType, columns, call, list, loose);
          });
    }
    return true;
  }

 private:
  static constexpr bool kIsGated = kGating != Gating::kNone;

  template <class Collector, int kPack>
  TILEOPS_DEVICE static void add_as(DType type, Columns<Collector, kPack, uint32_t>& columns,
                                    const Scatter& call, const RowList& list,
                                    const Loose<uint32_t>& loose) {
    using namespace tileops;
    using Value = typename Collector::Value;
    using Row = Tile<Value, kPack>;
    constexpr int kCount = sizeof(Row) > 16 ? 2 : 4, kWeights = kWeighsColumns ? kPack : 1;
    constexpr bool kMayDot =
        std::is_same_v<Collector, Plain<Sum<Value>>> && kGating != Gating::kOfConstant;
    const bool takes_dots = kMayDot && list.dots.exist();
    const Layout& layout = call.layout;
    const Gate& gate = call.messages.gate;

    const auto ahead_by = Tile<int, kCount>::iota();
    const auto left_after = [&](int done) {
      return (done < loose.head ? loose.head : loose.count) - done;
    };
    const auto listed = [&](const void* numbers, int done) {
      return gather(static_cast<const uint32_t*>(numbers) + loose[done], ahead_by,
                    ahead_by < left_after(done), uint32_t{kLost<uint32_t>});
    };
    const bool needs_steps = call.messages.weight.data != nullptr || gate.weight.data != nullptr;
    const auto steps_after = [&](int done) {
      return needs_steps ? listed(call.groups.order.data, done) : Tile<uint32_t, kCount>{};
    };
    auto next_sources = listed(list.numbers, 0), next_steps = steps_after(0);

    const Point column = columns.column();
    const int64_t first_value =
        (list.is_matrix ? column.inner : layout.column_offset(kValues, column)) * width_of(type);
    const char* values = settled(call.values.as<const char>() + first_value);
    const char* gates = kIsGated ? settled(gate.values.as<const char>() + first_value) : nullptr;
    const int64_t first_weight = needs_steps ? layout.column_offset(kWeight, column) : 0;
    Row own = {}, own_gate = {};
    if (kIsGated && loose.count > 0)
      own_gate = load_gate<Value, kPack>(gate.target, columns.target_offset());
    if (takes_dots && loose.count > 0)
      own = load_pack<Value, kPack>(call.weight_gradient.rows, columns.target_offset());

    TILEOPS_NO_UNROLL
    for (int done = 0; takes_dots ? wave_ballot(done < loose.count) != 0 : done < loose.count;) {
      const auto sources = next_sources, steps = next_steps;
      // An ordinal with no valid row loads the last row and ignores it.
      const auto rows_in = [&](const char* origin) {
        const auto row_at = [&](int i) {
          return origin + uint64_t{minimum(sources[i], list.limit - 1)} * list.stride;
        };
        return PendingPacks<Value, kPack, kCount>(type, row_at, Mask<kCount>::full(true));
      };
      const auto weights_in = [&](const Buffer& weight) {
        const auto stride = static_cast<uint32_t>(layout.step_axis().stride[kWeight]);
        const auto last = static_cast<uint32_t>(layout.length() - 1);
        return load_weights<Value, kWeights, kCount>(weight, [&](int i) {
          return first_weight + uint64_t{minimum(steps[i], last)} * stride;
        });
      };
      const auto pending = rows_in(kGating == Gating::kOfConstant ? gates : values);
      const auto pending_gates = kGating == Gating::kOfValues ? rows_in(gates) : pending;
      done += minimum(left_after(done), kCount);
      next_sources = listed(list.numbers, done);
      next_steps = steps_after(done);
      auto weights = weights_in(kIsGated ? gate.weight : call.messages.weight);

      auto rows = pending.values(type);
      Tile<uint32_t, kCount> are_out = {};  // a bit per column
      if constexpr (kIsGated) {
        const auto at_sources = pending_gates.values(type);
        gate.with_test([&](auto passes) {
          TILEOPS_UNROLL
          for (int i = 0; i < kCount * kPack; ++i) {
            const int row = i / kPack, k = i % kPack;
            are_out[row] |=
                uint32_t{!passes(at_sources[row][k], own_gate[k], weights[row][k % kWeights])} << k;
          }
        });
        if (kGating == Gating::kOfConstant)
          rows = rows.full(Row::full(*gate.constant.as<const Value>()));
        if (gate.weight.data != call.messages.weight.data)
          weights = weights_in(call.messages.weight);
      }
      const auto product = [&](int i, auto factors) {
        return Row::generate([&](int k) {
          return (are_out[i] >> k & 1) != 0 ? 0 : rows[i][k] * factors[k % factors.kSize];
        });
      };
      TILEOPS_UNROLL
      for (int i = 0; i < kCount; ++i) {
        if (sources[i] < list.limit) columns.add_counted(product(i, weights[i]));
      }
      if (!takes_dots) continue;
      write_dots<kWeights>(
          list.dots, static_cast<uint32_t>(column.inner), steps, layout.length(),
          rows.generate([&](int i) { return sources[i] < list.limit ? product(i, own) : Row{}; }));
    }
  }

  template <int kWeights, class Value, int kPack, int kCount>
  TILEOPS_DEVICE static void write_dots(const ListedDots& dots, uint32_t column,
                                        const Tile<uint32_t, kCount>& steps, int64_t length,
                                        const Packs<Value, kPack, kCount>& products) {
    const auto offset_of = [&](uint32_t step) {
      return int64_t{step} * dots.per_step + (column >> dots.column_shift);
    };
    if constexpr (kWeights > 1) {
      TILEOPS_UNROLL
      for (int i = 0; i < kCount; ++i) {
        if (steps[i] < length) store_pack(dots.buffer, offset_of(steps[i]), products[i]);
      }
    } else {
      const int team = (1 << dots.column_shift) / kPack, member = tileops::lane_id() & (team - 1);
      auto sums = tileops::map([](const auto& pack) { return sum_of(pack); }, products);
      const auto write = [&](bool is_writer, uint32_t step, Value total) {
        if (is_writer && step < length) store_float(dots.buffer, offset_of(step), total);
      };
      if (team >= kCount)
        return write(member < kCount, pick<kCount>(member, steps.elements),
                     sum_each_in_team(sums, team));
      auto rest = steps;
      TILEOPS_NO_UNROLL
      for (int i = 0; i < kCount; ++i, rotate(sums), rotate(rest))
        write(member == 0, rest[0], sum_each_in_team(Tile<Value, 1>{sums[0]}, team));
    }
  }
};

}  // namespace torch_tileops::gpu
