// A thread's share of a grouped reduction: a few neighbouring columns of one task, in registers.
#pragma once

#include "gpu/runtime/api.h"
#include "gpu/scatter/grouped/row_list.h"
#include "gpu/scatter/grouped/totals.cuh"

namespace torch_tileops::gpu {

// With a `Number` of 32 bits it reads a RowList. With 64 it locates each row on its own.
template <class Collector, int kPack, class Number>
class Columns {
 public:
  using Value = typename Collector::Value;
  using State = typename Collector::State;
  // Messages never come with a second output.
  static constexpr bool kMayWeigh =
      std::is_void_v<typename Collector::Second> && std::is_floating_point_v<Value>;
  static constexpr bool kIsLight = Totals<Collector, kPack>::kIsLight;

  TILEOPS_DEVICE Columns(const Scatter& call, const Totals<Collector, kPack>& totals,
                         const RowList& list, Number group, Number first_column)
      : call_(call),
        layout_(call.layout),
        totals_(totals),
        list_(list),
        group_(group),
        first_column_(first_column) {}

  // Returns false if `order` named a row that does not exist, which means a damaged plan.
  TILEOPS_DEVICE bool add_rows(const Loose<Number>& loose) {
    if constexpr (sizeof(Number) == 8) {
      return add_rows_one_by_one(column(), loose);
    } else {
      const auto add_as = [&](DType type, auto widest) {
        // What is in flight must fit 32 registers.
        constexpr int kCount =
            kIsLight || Totals<Collector, kPack>::kBytes > 32 || sizeof(widest) * kPack > 16
                ? kRowsInFlight / 2
                : kRowsInFlight;
        if constexpr (kMayWeigh) {
          if (list_.weights != nullptr) return add_listed<kCount, true>(type, loose);
        }
        add_listed<kCount, false>(type, loose);
      };
      if constexpr (kPack == 1) {
        add_as(call_.values.type, Value{});
      } else {  // Packs are worth a loop per type.
        with_float32_or_narrower(call_.values.type, [&](auto element) {
          add_as(Named<decltype(element)>::kType, element);
        });
      }
      return count_ == static_cast<Number>(loose.count) || call_.messages.exist();
    }
  }

  TILEOPS_DEVICE void add_chunks(const Chunks<State>& chunks, int64_t start, Number rows_each,
                                 const Loose<Number>& loose) {
    totals_.add_chunks(loose.count, [&](int i) { return states_of(chunks, start + loose[i]); });
    // A chunk has all its rows, unless they are messages with a bad source.
    if (!call_.messages.exist()) count_ += loose.count * rows_each;
    for (int i = 0; call_.messages.exist() && i < loose.count; ++i)
      count_ += chunks.counts[start + loose[i]];
  }

  TILEOPS_DEVICE void write_chunk(const Chunks<State>& chunks, int64_t chunk) {
    totals_.write_chunk(states_of(chunks, chunk));
    if (first_column_ == 0) chunks.counts[chunk] = count_;
  }

  // So that write_target() need not wait for main memory.
  TILEOPS_DEVICE void prefetch_target() const {
    runtime::prefetch(call_.target.as<const char>() +
                      target_offset() * width_of(call_.target.type));
  }

  TILEOPS_DEVICE void write_target() { totals_.write_target(call_, target_offset(), count_); }

  TILEOPS_DEVICE void add_counted(const Tile<Value, kPack>& message) {
    totals_.add(message, 0);
    ++count_;
  }

  // These are worked out anew for each use, as the hot loop needs every register.
  TILEOPS_DEVICE Point column() const {
    return {split_group().quotient, 0, static_cast<int64_t>(first_column_)};
  }
  TILEOPS_DEVICE int64_t target_offset() const {
    if (is_matrix()) return group_ * layout_.parts[0].target_stride + first_column_;
    return layout_.column_offset(kTarget, column()) +
           layout_.target_offset(split_group().remainder);
  }

 private:
  TILEOPS_DEVICE bool is_matrix() const { return sizeof(Number) == 4 && list_.is_matrix; }

  TILEOPS_DEVICE Divisor::Result split_group() const {
    return layout_.outer.rank() == 0 ? Divisor::Result{0, static_cast<int64_t>(group_)}
                                     : layout_.bins.divide(group_);
  }
  TILEOPS_DEVICE State* states_of(const Chunks<State>& chunks, int64_t chunk) const {
    return chunks.states + chunk * layout_.inner.size.value() + first_column_;
  }

  // An ordinal with no valid row loads the last row and ignores it, since a masked load costs more.
  template <int kCount, bool kWeighs>
  TILEOPS_DEVICE void add_listed(DType type, const Loose<Number>& loose) {
    int64_t first_element = first_column_;
    uint32_t first_row = 0, head = 0;
    if (!is_matrix()) {
      first_element = layout_.column_offset(kValues, column());
      first_row = static_cast<uint32_t>(column().outer * layout_.length());
      if (kWeighs && list_.heads > 1)
        head = static_cast<uint32_t>(layout_.offset(kWeight, layout_.inner, first_column_));
    }
    const char* origin = settled(call_.values.as<const char>() + first_element * width_of(type));
    const auto ahead_by = Tile<int, kCount>::iota();
    const auto left_after = [&](int done) {
      return (done < loose.head ? loose.head : loose.count) - done;
    };
    const auto list_after = [&](int done) {
      return tileops::gather(list_.numbers + loose[done], ahead_by, ahead_by < left_after(done),
                             uint32_t{kLost<uint32_t>});
    };
    // With registers to spare, the next round's row numbers are loaded along with this round's
    // rows.
    auto ahead = kIsLight ? list_after(0) : Tile<uint32_t, kCount>{};
    TILEOPS_NO_UNROLL
    for (int done = 0; done < loose.count;) {
      const uint32_t ordinal = loose[done];
      const auto steps = (kIsLight ? ahead : list_after(done)) - first_row;
      const auto row_at = [&](int i) {
        return origin + uint64_t{tileops::minimum(steps[i], list_.limit - 1)} * list_.stride;
      };
      const auto rows = load_packs<Value, kPack>(type, row_at, Mask<kCount>::full(true));
      done += tileops::minimum(left_after(done), kCount);
      if constexpr (kIsLight) ahead = list_after(done);
      auto factors = Tile<Value, kCount>::full(1);
      if constexpr (kWeighs) {
        const Value* weights = settled(static_cast<const Value*>(list_.weights) + head +
                                       uint64_t{ordinal} * list_.heads);
        factors = tileops::gather(weights, tileops::cast<uint32_t>(ahead_by) * list_.heads);
      }
      TILEOPS_UNROLL
      for (int i = 0; i < kCount; ++i) {
        if (steps[i] >= list_.limit) continue;
        totals_.add(kWeighs ? rows[i] * factors[i] : rows[i], steps[i]);
        ++count_;
      }
    }
  }

  TILEOPS_DEVICE bool add_rows_one_by_one(Point point, const Loose<Number>& loose) {
    const Messages& messages = call_.messages;
    bool is_sound = true;
    TILEOPS_NO_UNROLL
    for (int i = 0; i < loose.count; ++i) {
      const auto row = static_cast<uint64_t>(call_.groups.order[loose[i]]);
      point.step = static_cast<int64_t>(row - point.outer * layout_.length());
      is_sound &= in_bounds(point.step, layout_.length());
      const int64_t source = is_sound ? messages.source_offset(point.step) : kNoBin;
      if (source == kNoBin) continue;
      ++count_;
      const int64_t offset = layout_.offset(kValues, point) + source;
      const bool is_constant = kMayWeigh && messages.gate.constant.data != nullptr;
      Value value = (is_constant ? messages.gate.constant : call_.values)
                        .template load<Value>(is_constant ? 0 : offset);
      if constexpr (kMayWeigh) {
        const int64_t weight = layout_.offset(kWeight, point);
        if (messages.weight.data != nullptr) value *= messages.weight.load<Value>(weight);
        if (messages.gate.exists() && !messages.gate.admits<Value>(offset, target_offset(), weight))
          continue;
      }
      totals_.add({value}, point.step);
    }
    return is_sound;
  }

  const Scatter& call_;
  const Layout& layout_;
  Totals<Collector, kPack> totals_;
  const RowList& list_;
  Number group_;
  Number first_column_;
  Number count_ = 0;
};

}  // namespace torch_tileops::gpu
