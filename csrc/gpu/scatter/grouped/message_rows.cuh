// Reads messages that need more than their source's row: a weight per column, a gate, or the dot
// product with a row of the task's own, which is the gradient of their weight.
#pragma once

#include "gpu/messages/weights.cuh"
#include "gpu/scatter/grouped/columns.cuh"

namespace torch_tileops::gpu {

template <bool kIsGated>
struct MessageRows {
  // The lanes of a team sum each dot product, so a wave stays together until its last row.
  static constexpr bool kNeedsWholeWaves = true;
  template <class Columns>
  static constexpr int kResidentBlocks = kIsGated || sizeof(typename Columns::Value) == 8 ? 4 : 5;

  template <class Collector, int kPack>
  TILEOPS_DEVICE static bool add(Columns<Collector, kPack, uint32_t>& columns, const Scatter& call,
                                 const RowList& list, const Loose<uint32_t>& loose) {
    using namespace tileops;
    using Value = typename Collector::Value;
    using Row = Tile<Value, kPack>;
    constexpr int kCount = sizeof(Row) > 16 ? 2 : 4;
    const Layout& layout = call.layout;
    const Gate& gate = call.messages.gate;
    const Point column = columns.column();
    const int64_t in_values = layout.column_offset(kValues, column);
    const int64_t in_weight = layout.column_offset(kWeight, column);
    const bool takes_dots = !std::is_same_v<Collector, Plain<Extreme<Value>>> && list.dots.exist();
    const bool is_constant = kIsGated && gate.constant.data != nullptr;

    Row own = {}, own_gate = {};
    if (takes_dots && loose.count > 0)
      own = load_pack<Value, kPack>(call.weight_gradient.rows, columns.target_offset());
    if (kIsGated && loose.count > 0)
      own_gate = load_gate<Value, kPack>(gate.target, columns.target_offset());

    const auto* order = static_cast<const uint32_t*>(call.groups.order.data);
    TILEOPS_NO_UNROLL
    for (int done = 0; takes_dots ? wave_ballot(done < loose.count) != 0 : done < loose.count;) {
      const int left = (done < loose.head ? loose.head : loose.count) - done;
      const auto ahead_by = Tile<int, kCount>::iota();
      const auto exists = ahead_by < left;
      const auto sources =
          gather(list.numbers + loose[done], ahead_by, exists, uint32_t{kLost<uint32_t>});
      const auto steps =
          minimum(gather(order + loose[done], ahead_by, exists), layout.length() - 1);
      done += minimum(left, kCount);

      const auto source_at = [&](int i) {
        return in_values +
               minimum(sources[i], list.limit - 1) * call.messages.parts[0].source_stride;
      };
      const auto weight_at = [&](int i) {
        return in_weight + steps[i] * layout.step_axis().stride[kWeight];
      };
      const PendingPacks<Value, kPack, kCount> pending(
          call.values.type,
          [&](int i) {
            return call.values.as<const char>() + source_at(i) * width_of(call.values.type);
          },
          exists & !is_constant);
      const auto gates = Packs<Value, kPack, kCount>::generate([&](int i) {
        return kIsGated && exists[i] ? load_gate<Value, kPack>(gate.values, source_at(i)) : Row{};
      });
      const auto weights_in = [&](const Buffer& weight) {
        return load_weights<Value, kPack, kCount>(weight, list.weighs_columns, weight_at);
      };
      auto weights = weights_in(kIsGated ? gate.weight : call.messages.weight);
      auto masks = Tile<Mask<kPack>, kCount>::generate([&](int i) {
        return kIsGated ? admitted(gate, gates[i], own_gate, weights[i]) : Mask<kPack>::full(true);
      });
      if (kIsGated && gate.weight.data != call.messages.weight.data)
        weights = weights_in(call.messages.weight);
      const auto rows = is_constant ? gates.full(Row::full(*gate.constant.as<const Value>()))
                                    : pending.values(call.values.type);

      TILEOPS_UNROLL
      for (int i = 0; i < kCount; ++i) {
        const bool has_source = sources[i] < list.limit;
        if (has_source) columns.add_counted(masked(masks[i], rows[i] * weights[i]));
        if (takes_dots && wave_ballot(exists[i]) != 0) {
          write_dots(list, column.inner, steps[i], exists[i],
                     masked(masks[i] & has_source, rows[i] * own));
        }
      }
    }
    return true;
  }

 private:
  template <class Value, int kPack>
  TILEOPS_DEVICE static void write_dots(const RowList& list, int64_t column, uint32_t step,
                                        bool exists, const Tile<Value, kPack>& products) {
    const ListedDots& dots = list.dots;
    const int64_t offset = int64_t{step} * dots.per_step + (column >> dots.column_shift);
    if (kPack > 1 && dots.column_shift == 0) {
      if (exists) store_pack(dots.buffer, offset, products);
      return;
    }
    const int team = (1 << dots.column_shift) / kPack;
    const Value total = sum_in_team(sum_of(products), team);
    if (exists && (tileops::lane_id() & (team - 1)) == 0) store_float(dots.buffer, offset, total);
  }
};

}  // namespace torch_tileops::gpu
