// A team of threads takes a short group. If a block has a longer one, it cuts all its entries into
// pieces of equal length, whatever their bins, so that no skew leaves one team with most of the
// work.
#include "core/accuracy.h"
#include "gpu/runtime/launch.cuh"
#include "gpu/scatter/finish/pack_end.cuh"
#include "gpu/scatter/owner/own_groups.cuh"

namespace torch_tileops::gpu {
namespace {

// What this kernel needs of a Scatter. All of that would be kilobytes, and a short kernel feels
// each line of its parameters that it has to fetch.
struct ShortCall {
  struct Strides {
    int64_t plane, line, column;  // The inner axes are lines of columns.
    uint32_t row;                 // To the next step of the values, or the next bin of the target.
  };

  ShortIndex index;
  int64_t index_plane_stride;
  Buffer values;
  Strides in_values, in_target;
  Divisor line;
  int64_t columns;
  uint32_t bins;
  Outputs outputs;
  int64_t position_of_plane, position_of_step;
  Culprit culprit;

  ShortCall(const Scatter& call, const Layout& rows) : values(call.values), outputs(call) {
    const Axis none = {};
    const Axis& plane = rows.outer.rank() > 0 ? rows.axes[rows.outer.begin] : none;
    const Axis& lines = rows.inner.rank() > 1 ? rows.axes[rows.inner.begin] : none;
    const Axis& column = rows.inner.rank() > 0 ? rows.axes[rows.inner.end - 1] : none;
    const int64_t* step = rows.step_axis().stride;
    const IndexPart& part = rows.parts[0];
    const auto strides = [&](Operand operand, int64_t row) {
      return Strides{plane.stride[operand], lines.stride[operand], column.stride[operand],
                     static_cast<uint32_t>(row)};
    };
    const auto first =
        reinterpret_cast<std::uintptr_t>(part.values.data) / width_of(part.values.type);
    index = {part.values, static_cast<uint32_t>(rows.length()), static_cast<uint32_t>(step[kIndex]),
             static_cast<uint32_t>(part.bits_limit),
             step[kIndex] == 1 && (first | plane.stride[kIndex]) % kValuePack == 0};
    index_plane_stride = plane.stride[kIndex];
    in_values = strides(kValues, step[kValues]);
    in_target = strides(kTarget, part.target_stride);
    line = column.size;
    columns = rows.inner.size.value();
    bins = static_cast<uint32_t>(rows.bins.value());
    position_of_plane = plane.stride[kPosition];
    position_of_step = step[kPosition];
    culprit = rows.culprit;
  }

  TILEOPS_DEVICE int64_t offset(const Strides& strides, int64_t plane, int64_t column) const {
    const auto split = line.divide(column);
    return plane * strides.plane + split.quotient * strides.line + split.remainder * strides.column;
  }

  // Looks through this thread's entries again.
  TILEOPS_DEVICE void report_bad(const ShortIndex& own, int64_t plane, ErrorSink errors) const {
    TILEOPS_NO_UNROLL
    for (uint32_t turn = 0, step; (step = OwnGroups::step_of(turn)) < own.length; ++turn) {
      const auto value = own.values.load<int64_t>(step * own.stride);
      if (in_bounds(value, bins)) continue;
      const int64_t position = plane * position_of_plane + step * position_of_step;
      return report(errors, [&] { return BadIndex{value, position, bins, -1, culprit}; });
    }
  }
};

// A thread's columns of the block's work. Shared memory holds a state for each local bin, and after
// those one for each piece, for the end of a group that began in the piece before.
template <class Collector, int kPack>
class Band {
 public:
  using Value = typename Collector::Value;
  using State = typename Collector::State;
  using States = Tile<State, kPack>;

  // `origin` leads to this thread's columns of step 0, and `stride` is in bytes.
  struct Rows {
    DType type;
    const char* origin;
    uint32_t stride;

    TILEOPS_DEVICE const char* at(uint32_t step) const { return origin + uint64_t{step} * stride; }
  };

  TILEOPS_DEVICE Band(const OwnerShape& shape, const OwnGroups& groups, const Collector& collector,
                      Rows rows)
      : shape_(shape), groups_(groups), collector_(collector), rows_(rows) {}

  TILEOPS_DEVICE void reduce_pieces() {
    const uint32_t size = groups_.size();
    const uint32_t each = (size + teams() - 1) >> __builtin_popcount(teams() - 1);
    const uint32_t length = tileops::minimum<uint32_t>(
        tileops::maximum<uint32_t>(each, kShortestPiece), kMaxFloatAdditions);
    piece_shift_ = 32 - __builtin_clz(length - 1);
    TILEOPS_NO_UNROLL
    for (uint32_t piece = own_team(); piece << piece_shift_ < size; piece += teams()) {
      const uint32_t begin = piece << piece_shift_;
      const uint32_t end = tileops::minimum(begin + (1 << piece_shift_), size);
      uint32_t bin = groups_.list()[begin].bin();
      uint32_t slot = groups_.begin_of(bin) < begin ? shape_.window_bins + piece : bin;
      States states = States::full(Collector::identity());
      TILEOPS_NO_UNROLL
      for (uint32_t first = begin; first < end; first += kInFlight) {
        const auto entries =
            reinterpret_cast<const Aligned<OwnGroups::Entry, kInFlight>*>(groups_.list() + first)
                ->tile;
        const auto rows = load_packs<Value, kPack>(
            rows_.type, [&](int i) { return rows_.at(entries[i].step()); },
            Mask<kInFlight>::full(true));
        TILEOPS_UNROLL
        for (int i = 0; i < kInFlight; ++i) {
          if (entries[i].bin() != bin) {
            states_in(slot) = {states};
            states = States::full(Collector::identity());
            slot = bin = entries[i].bin();
          }
          add(states, rows[i], entries[i].step());
        }
      }
      if (bin != OwnGroups::Entry{OwnGroups::kNoEntry}.bin()) states_in(slot) = {states};
    }
  }

  // `origin` leads to this thread's columns of the first of the `bins`.
  TILEOPS_DEVICE void write_bins(const Outputs& outputs, int64_t origin, uint32_t stride,
                                 uint32_t bins) const {
    TILEOPS_NO_UNROLL
    for (uint32_t bin = own_team(); bin < bins; bin += teams()) {
      const uint32_t begin = groups_.begin_of(bin), end = groups_.end_of(bin);
      const bool has_pieces = piece_shift_ > 0 && begin < end;
      const States states =
          has_pieces ? merge_pieces(bin, begin >> piece_shift_, (end - 1) >> piece_shift_)
                     : reduce_short_group(bin, end - begin);
      outputs.write(collector_, origin + bin * stride, states, end - begin);
    }
  }

 private:
  static constexpr int kInFlight = sizeof(States) > 16 || sizeof(Value) > 4 ? kShortestPiece / 2
                                                                            : kShortestPiece;

  TILEOPS_DEVICE uint32_t teams() const { return shape_.threads >> shape_.team_shift; }
  TILEOPS_DEVICE uint32_t own_team() const { return tileops::thread_idx_x() >> shape_.team_shift; }

  TILEOPS_DEVICE Aligned<State, kPack>& states_in(uint32_t slot) const {
    const uint32_t member = tileops::thread_idx_x() & ((1 << shape_.team_shift) - 1);
    auto* all = reinterpret_cast<Aligned<State, kPack>*>(tileops::dynamic_shared_memory());
    return all[slot << shape_.team_shift | member];
  }

  TILEOPS_DEVICE void add(States& states, const Tile<Value, kPack>& row, uint32_t step) const {
    const auto add_one = [&](State state, Value value) {
      return Collector::merge(state, collector_.of(value, step));
    };
    states = tileops::map(add_one, states, row);
  }

  TILEOPS_DEVICE States reduce_short_group(uint32_t bin, int count) const {
    constexpr int kAtOnce = kShortestPiece / 2;
    States states = States::full(Collector::identity());
    TILEOPS_NO_UNROLL
    for (int first = 0; first < count; first += kAtOnce) {
      const auto exists = Tile<int, kAtOnce>::iota() < count - first;
      const auto steps =
          tileops::gather(groups_.short_list(bin) + first, Tile<int, kAtOnce>::iota());
      const auto rows = load_packs<Value, kPack>(
          rows_.type, [&](int i) { return rows_.at(exists[i] ? steps[i] : steps[0]); },
          Mask<kAtOnce>::full(true));
      TILEOPS_UNROLL
      for (int i = 0; i < kAtOnce; ++i) {
        if (exists[i]) add(states, rows[i], steps[i]);
      }
    }
    return states;
  }

  TILEOPS_DEVICE States merge_pieces(uint32_t bin, uint32_t first_piece,
                                     uint32_t last_piece) const {
    const States own = states_in(bin).tile;
    if (first_piece == last_piece) return own;
    auto merged = tileops::map([](State state) { return Merged<Collector>{state}; }, own);
    TILEOPS_NO_UNROLL
    for (uint32_t piece = first_piece + 1; piece <= last_piece; piece += kMergedAtOnce) {
      States more = states_in(shape_.window_bins + piece).tile;
      TILEOPS_UNROLL
      for (int i = 1; i < kMergedAtOnce; ++i) {
        if (piece + i > last_piece) continue;
        const auto merge = [](State a, State b) { return Collector::merge(a, b); };
        more = tileops::map(merge, more, states_in(shape_.window_bins + piece + i).tile);
      }
      TILEOPS_UNROLL
      for (int column = 0; column < kPack; ++column) merged[column].add(more[column]);
    }
    return tileops::map([](auto each) { return static_cast<State>(each.state); }, merged);
  }

  static constexpr int kMergedAtOnce = sizeof(States) > 32 ? 1 : sizeof(States) > 8 ? 4 : 8;

  const OwnerShape& shape_;
  const OwnGroups& groups_;
  const Collector& collector_;
  Rows rows_;
  int piece_shift_ = 0;  // log2 of a piece's length, or 0 if all groups are short
};

// Blocks are numbered [plane, window, band].
template <class Collector, int kPack>
__global__ void __launch_bounds__(kMaxBlockThreads)
    owner_kernel(const TILEOPS_GRID_CONSTANT ShortCall call,
                 const TILEOPS_GRID_CONSTANT OwnerShape shape, Collector collector,
                 ErrorSink errors) {
  const auto [job, band] = shape.bands.divide(tileops::block_idx_x());
  const auto [plane, window] = shape.windows.divide(job);
  const uint32_t first_bin = static_cast<uint32_t>(window) * shape.window_bins;
  const int64_t member = tileops::thread_idx_x() & ((1 << shape.team_shift) - 1);
  const int64_t column = (band << shape.team_shift | member) * kPack;
  ShortIndex index = call.index;
  index.values.data =
      index.values.as<char>() + plane * call.index_plane_stride * width_of(index.values.type);

  const char* values = call.values.as<const char>() +
                       call.offset(call.in_values, plane, column) * width_of(call.values.type);
  const OwnGroups groups(shape, first_bin);

  // All of the above may overlap with the kernel before.
  follow_kernel_before();
  const OwnGroups::Found found = groups.find(index);
  if (found.met_bad_index && (window | band) == 0) call.report_bad(index, plane, errors);
  const DType type = call.values.type;
  Band<Collector, kPack> work(shape, groups, collector,
                              {type, values, call.in_values.row * width_of(type)});
  if (!found.are_all_short) {
    groups.list_all(index, found.own);
    if (column < call.columns) work.reduce_pieces();
    tileops::sync_block();
  }
  if (column >= call.columns) return;
  const int64_t target =
      call.offset(call.in_target, plane, column) + first_bin * call.in_target.row;
  work.write_bins(call.outputs, target, call.in_target.row,
                  tileops::minimum<uint32_t>(shape.window_bins, call.bins - first_bin));
}

}  // namespace

void reduce_by_owners(const Scatter& call, const OwnerShape& shape, Context& context) {
  const Layout rows = by_rows(call.layout);
  const Launcher launcher(context);
  with_collector(call, [&](auto collector) {
    using Collector = decltype(collector);
    auto kernel = owner_kernel<Collector, 1>;
    if constexpr (kReadsPacks<Collector>) {
      if (shape.pack == kValuePack) kernel = owner_kernel<Collector, kValuePack>;
    }
    launcher.early().run(kernel, shape.blocks(rows), shape.threads, shape.shared_bytes,
                         ShortCall(call, rows), shape, collector,
                         launcher.errors(call.report_bad_index));
  });
}

}  // namespace torch_tileops::gpu
