// A hash table finds where each key first appears. A key's number is then the count of first
// appearances before its own, so no result depends on the table.
#include "gpu/binning/binning.h"
#include "gpu/primitives/block.cuh"
#include "gpu/primitives/walk.cuh"
#include "gpu/runtime/launch.cuh"

namespace torch_tileops::gpu {
namespace {

enum KeyPhase : std::uint8_t { kClearKeys, kSample, kInsert, kMark, kScanSpans, kNumber };

// One key in so many goes in first. The threads that hold a crowded key then find it there, and do
// not all queue for its slot.
constexpr int kKeysPerSample = 256;

// For the entries of one wave.
template <class Number>
struct Marks {
  uint64_t are_first;
  Number before;  // The first appearances in its span before them.
};

// `call.index` holds each entry's slot, then where its key first appears, and then its number.
template <class Bits, class Number>
struct KeyTable {
  Factorize call;
  Number* slots;  // The lowest position of a key so far, or kLost. At least half stay empty.
  uint64_t last_slot;
  Marks<Number>* marks;
  Number* before_span;  // A portion's entries are a span.
  Divisor span;

  TILEOPS_DEVICE Number& index(int64_t position) const {
    return static_cast<Number*>(call.index.data)[position];
  }

  TILEOPS_DEVICE Number insert(int64_t position) const {
    using namespace tileops;
    constexpr MemoryOrder kRelaxed = MemoryOrder::kRelaxed;
    const auto own = static_cast<Number>(position);
    TILEOPS_NO_UNROLL
    for (uint64_t slot = call.hash<Bits>(position) & last_slot;; slot = (slot + 1) & last_slot) {
      Number held = atomic_load(slots + slot, kRelaxed);
      if (held == kLost<Number>) held = atomic_cas(slots + slot, held, own, kRelaxed);
      if (held == kLost<Number>) return static_cast<Number>(slot);
      if (!call.are_equal<Bits>(position, held)) continue;
      if (own < held) atomic_min(slots + slot, own, kRelaxed);
      return static_cast<Number>(slot);
    }
  }

  TILEOPS_DEVICE void mark(int number) const {
    using namespace tileops;
    const Range own = piece(call.length, span.value(), number);
    Number total = 0;
    TILEOPS_NO_UNROLL
    for (int64_t begin = own.begin; begin < own.end; begin += block_dim_x()) {
      const int64_t position = begin + thread_idx_x();
      const bool exists = position < own.end;
      const bool is_first =
          exists && (index(position) = slots[index(position)]) == static_cast<Number>(position);
      const uint64_t are_first = wave_ballot(is_first);
      const Scanned<Number> scanned = scan_counts<Number>(is_first);
      if (exists && lane_id() == 0)
        marks[position / wave_size()] = {are_first, total + scanned.before};
      total += scanned.total;
    }
    if (thread_idx_x() == 0) before_span[number] = total;
  }

  TILEOPS_DEVICE void scan_spans(int spans) const {
    const Number total = scan_counts_in_place(before_span, spans);
    if (tileops::thread_idx_x() == 0) *call.count = static_cast<int64_t>(total);
  }

  TILEOPS_DEVICE void number(int64_t position) const {
    const Number first = index(position);
    const Marks<Number> near = marks[first / tileops::wave_size()];
    const uint64_t earlier = (uint64_t{1} << first % tileops::wave_size()) - 1;
    const Number own = before_span[span.divide(first).quotient] + near.before +
                       __builtin_popcountll(near.are_first & earlier);
    index(position) = own;
    if (first == static_cast<Number>(position)) call.keep<Bits>(position, own);
  }
};

template <class Bits, class Number>
__global__ void TILEOPS_LAUNCH_BOUNDS(Launcher::kLoopThreads, Launcher::kResidentBlocks)
    factorize_kernel(Phases phases, const TILEOPS_GRID_CONSTANT KeyTable<Bits, Number> table) {
  const Factorize& call = table.call;
  phases.run([&](int phase, Portion portion) {
    if (phase == kClearKeys) {
      for_each_item(portion, table.last_slot + 1,
                    [&](int64_t slot) { table.slots[slot] = kLost<Number>; });
    }
    if (phase == kSample || phase == kInsert) {
      const int64_t each = phase == kSample ? kKeysPerSample : 1;
      for_each_item(portion, call.length / each, [&](int64_t item) {
        const int64_t position = item * each + (Factorize::mixed(call.seed + item) & (each - 1));
        table.index(position) = table.insert(position);
      });
    }
    if (phase == kMark) table.mark(portion.number);
    if (phase == kScanSpans && portion.number == 0) table.scan_spans(portion.count);
    if (phase == kNumber) {
      for_each_item(portion, call.length, [&](int64_t position) { table.number(position); });
      const int64_t used = *call.count * call.columns;
      for_each_item(portion, call.size * call.columns - used,
                    [&](int64_t i) { static_cast<Bits*>(call.unique)[used + i] = 0; });
    }
  });
}

template <class Bits, class Number>
void factorize_as(const Factorize& call, Context& context) {
  using tileops::div_ceil;
  constexpr int64_t kThreads = Launcher::kLoopThreads, kBlocksPerProcessor = 8;
  const Launcher launcher(context);
  const DeviceLimits& limits = launcher.limits();
  const int64_t most = kBlocksPerProcessor * limits.processors;
  const int64_t blocks = std::min(div_ceil(std::max(call.length, call.size), kThreads), most);
  const int64_t slots = ceil_power_of_two(2 * call.length);
  const KeyTable<Bits, Number> table = {
      call,
      context.allocate<Number>(slots),
      static_cast<uint64_t>(slots - 1),
      context.allocate<Marks<Number>>(div_ceil<int64_t>(call.length, limits.wave_size)),
      context.allocate<Number>(blocks),
      Divisor(div_ceil(call.length, blocks * kThreads) * kThreads)};
  launcher.run_phases(kNumber + 1, /*is_brief=*/blocks < most / 2, factorize_kernel<Bits, Number>,
                      blocks, kThreads, kMaxWavesPerBlock * sizeof(Number), table);
}

}  // namespace

void factorize(const Factorize& call, Context& context) {
  with_bits_of_width(call.width, [&](auto bits) {
    call.index.is_wide ? factorize_as<decltype(bits), uint64_t>(call, context)
                       : factorize_as<decltype(bits), uint32_t>(call, context);
  });
}

}  // namespace torch_tileops::gpu
