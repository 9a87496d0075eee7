// A radix sort. In each pass, every block counts the digits of its span, learns from
// the others' counts where its entries go, and moves them. Unlike the vendors' sorts, it can stop
// without the host when the keys turn out to be in order, as those of many graphs are.
#include "gpu/runtime/launch.cuh"
#include "gpu/sort/batches.cuh"
#include "gpu/sort/sort.h"

namespace torch_tileops::gpu {
namespace {

using tileops::div_ceil;

constexpr int kMaxThreads = 1 << kMaxDigitBits;
constexpr int kMinRounds = 4;  // Fewer blocks wait less for each other.
constexpr int kRoundsWorthMostThreads = 12;
constexpr int64_t kMaxBriefCount = int64_t{1} << 20;
// A team's blocks pool their counts, so that no block has to read those of all the others.
constexpr int kTeam = 16;

template <class Number>
struct Sort {
  Number* keys[2];  // The passes go back and forth.
  Number* positions[2];
  // Each is a list of histograms, with a number per digit:
  Number* batch_counts;  // per batch, of the entries before it in its span
  Number* span_counts;   // per span
  Number* span_cursors;  // per span, where its first entries go
  Number* team_counts;   // per pass and team
  Number* is_unsorted;   // One flag, right after the team counts and cleared with them.
  SortBatches<Number> batches;
  int batches_per_span, teams, passes, digit_bits;

  TILEOPS_DEVICE SortPass<Number> pass(int number) const {
    const int from = number % 2;
    return {keys[from],          number == 0 ? nullptr : positions[from],
            keys[1 - from],      positions[1 - from],
            number * digit_bits, 1 << digit_bits};
  }
  TILEOPS_DEVICE bool has_digit() const { return tileops::thread_idx_x() >> digit_bits == 0; }
  TILEOPS_DEVICE Number* own_digit(Number* histograms, int number) const {
    return histograms + (static_cast<Number>(number) << digit_bits) + tileops::thread_idx_x();
  }
};

template <class Number>
TILEOPS_DEVICE void count_digits(const Sort<Number>& sort, int number, int span) {
  using namespace tileops;
  constexpr MemoryOrder kRelaxed = MemoryOrder::kRelaxed;
  const SortPass<Number> pass = sort.pass(number);
  const int first = span * sort.batches_per_span;
  auto* counts = reinterpret_cast<Number*>(dynamic_shared_memory());
  Number count = counts[thread_idx_x()] = 0;
  bool may_be_sorted = number == 0;
  TILEOPS_NO_UNROLL
  for (int batch = first; batch < minimum(first + sort.batches_per_span, sort.batches.count);
       ++batch) {
    const auto keys = sort.batches.load(pass.keys, batch);
    if (may_be_sorted) {
      const SortBatches<Number> followers = {sort.batches.entries - 1, sort.batches.count,
                                             sort.batches.rounds};
      may_be_sorted = wave_ballot(any(keys > followers.load(pass.keys + 1, batch))) == 0;
    }
    if (sort.has_digit()) *sort.own_digit(sort.batch_counts, batch) = count;
    sync_block();
    sort.batches.for_each_round([&](int i) {
      atomic_add(counts + pass.digit_of(keys[i]), 1, kRelaxed, MemoryScope::kBlock);
    });
    sync_block();
    count = counts[thread_idx_x()];
  }
  if (number == 0 && !may_be_sorted && lane_id() == 0 &&
      atomic_load(sort.is_unsorted, kRelaxed) == 0)
    atomic_store(sort.is_unsorted, 1, kRelaxed);
  if (!sort.has_digit()) return;
  *sort.own_digit(sort.span_counts, span) = count;
  atomic_add(sort.own_digit(sort.team_counts, number * sort.teams + span / kTeam), count, kRelaxed);
}

template <class Number>
TILEOPS_DEVICE void find_cursors(const Sort<Number>& sort, int number, int span) {
  using namespace tileops;
  const int own_team = span / kTeam;
  const auto members = Tile<int, kTeam>::iota();
  const auto read = [&](Number* counts, int first, int count) {
    return gather(settled(sort.own_digit(counts, first)), members * (1 << sort.digit_bits),
                  members < (sort.has_digit() ? count : 0));
  };
  Number before = 0, total = 0;
  const auto of_spans = read(sort.span_counts, own_team * kTeam, span % kTeam);
  TILEOPS_NO_UNROLL
  for (int first = 0; first < sort.teams; first += kTeam) {
    const auto of_teams = read(sort.team_counts, number * sort.teams + first, sort.teams - first);
    TILEOPS_UNROLL
    for (int i = 0; i < kTeam; ++i) {
      total += of_teams[i];
      before += first + i < own_team ? of_teams[i] : 0;
    }
  }
  for (const Number count : of_spans.elements) before += count;
  auto* scratch = reinterpret_cast<Number*>(dynamic_shared_memory());
  before += block_scan(
                total, [](Number a, Number b) { return a + b; }, Number{0}, scratch)
                .before;
  if (sort.has_digit()) *sort.own_digit(sort.span_cursors, span) = before;
}

template <class Number>
TILEOPS_DEVICE void move_entries(const Sort<Number>& sort, int number, Portion portion) {
  const SortPass<Number> pass = sort.pass(number);
  BatchSorter<Number>(pass, sort.batches).move_batches(portion, [&](int batch) -> Number {
    if (!sort.has_digit()) return 0;
    return *sort.own_digit(sort.span_cursors, batch / sort.batches_per_span) +
           *sort.own_digit(sort.batch_counts, batch);
  });
}

template <class Number>
TILEOPS_DEVICE void keep_order(const Sort<Number>& sort, Portion portion) {
  const int result = sort.passes % 2;
  TILEOPS_NO_UNROLL
  for (int batch = portion.number; batch < sort.batches.count; batch += portion.count) {
    if (result != 0)
      sort.batches.store(sort.keys[1], batch, sort.batches.load(sort.keys[0], batch));
    sort.batches.store(sort.positions[result], batch, sort.batches.positions(batch));
  }
}

// A block that moves only the batch that it counted need not wait for the others' cursors.
TILEOPS_HOST_DEVICE int phases_per_pass(int batches_per_span) {
  return batches_per_span > 1 ? 3 : 2;
}

template <class Number>
__global__ void TILEOPS_LAUNCH_BOUNDS(kMaxThreads, 1)
    sort_kernel(Phases phases, const TILEOPS_GRID_CONSTANT Sort<Number> sort) {
  phases.run([&](int phase, Portion portion) {
    if (phase == 0) {
      return for_each_item(portion, sort.is_unsorted + 1 - sort.team_counts,
                           [&](int64_t i) { sort.team_counts[i] = 0; });
    }
    if (phase > 1 && *sort.is_unsorted == 0) return phase == 2 ? keep_order(sort, portion) : void();
    const int each = phases_per_pass(sort.batches_per_span);
    const int pass = (phase - 1) / each, stage = (phase - 1) % each;
    if (stage == 0) count_digits(sort, pass, portion.number);
    if (stage == 1) find_cursors(sort, pass, portion.number);
    if (stage == each - 1) move_entries(sort, pass, portion);
  });
}

// A block needs a thread for each digit, and gains from more only if there is much to do.
template <class Number>
int choose_threads(int64_t count, int64_t highest_key, const DeviceLimits& limits) {
  constexpr int kFewer = kMaxThreads / 2;
  if (BatchSorter<Number>::shared_bytes(kRoundsWorthMostThreads, kMaxThreads, limits.wave_size) >
      limits.shared_bytes)
    return kFewer;
  const bool saves_a_pass = sort_passes(highest_key) < sort_passes(highest_key, kMaxDigitBits - 1);
  return saves_a_pass || count > int64_t{kRoundsWorthMostThreads} * kFewer * limits.processors
             ? kMaxThreads
             : kFewer;
}

// Each processor gets one block, with the longest batches that fit, since those write the longest
// contiguous pieces.
template <class Number>
void cut_into_batches(Sort<Number>& sort, int64_t count, int threads, const DeviceLimits& limits) {
  int most = SortBatches<Number>::kMaxRounds;
  while (BatchSorter<Number>::shared_bytes(most, threads, limits.wave_size) > limits.shared_bytes)
    --most;
  const int64_t all = div_ceil<int64_t>(count, threads);
  const int64_t of_span =
      std::max(div_ceil<int64_t>(all, limits.processors), std::min<int64_t>(all, kMinRounds));
  sort.batches_per_span = static_cast<int>(div_ceil<int64_t>(of_span, most));
  const int64_t rounds = div_ceil<int64_t>(of_span, sort.batches_per_span);
  sort.batches = {static_cast<Number>(count), static_cast<int>(div_ceil(all, rounds)),
                  static_cast<int>(rounds)};
}

template <class Number>
void sort_as(KeyedPositions& pairs, Context& context) {
  const Launcher launcher(context);
  const DeviceLimits& limits = launcher.limits();
  const int threads = choose_threads<Number>(pairs.count, pairs.highest_key, limits);

  Sort<Number> sort = {};
  cut_into_batches(sort, pairs.count, threads, limits);
  const int spans = div_ceil(sort.batches.count, sort.batches_per_span);
  sort.teams = div_ceil(spans, kTeam);
  sort.passes = sort_passes(pairs.highest_key, __builtin_ctz(threads));
  sort.digit_bits = div_ceil(key_bits(pairs.highest_key), sort.passes);

  sort.keys[0] = static_cast<Number*>(pairs.keys.data);
  sort.keys[1] = context.allocate<Number>(pairs.count);
  sort.positions[0] = sort.passes > 1 ? context.allocate<Number>(pairs.count) : nullptr;
  sort.positions[1] = context.allocate<Number>(pairs.count);
  const int64_t digits = int64_t{1} << sort.digit_bits;
  const int64_t pooled = digits * sort.passes * sort.teams;
  sort.batch_counts =
      context.allocate<Number>(digits * (sort.batches.count + 2 * spans) + pooled + 1);
  sort.span_counts = sort.batch_counts + digits * sort.batches.count;
  sort.span_cursors = sort.span_counts + digits * spans;
  sort.team_counts = sort.span_cursors + digits * spans;
  sort.is_unsorted = sort.team_counts + pooled;

  launcher.run_phases(
      1 + phases_per_pass(sort.batches_per_span) * sort.passes, pairs.count <= kMaxBriefCount,
      sort_kernel<Number>, spans, threads,
      BatchSorter<Number>::shared_bytes(sort.batches.rounds, threads, limits.wave_size), sort);
  pairs.keys.data = sort.keys[sort.passes % 2];
  pairs.positions = {sort.positions[sort.passes % 2], pairs.keys.is_wide};
}

}  // namespace

void sort_by_key(KeyedPositions& pairs, Context& context) {
  pairs.keys.is_wide ? sort_as<uint64_t>(pairs, context) : sort_as<uint32_t>(pairs, context);
}

}  // namespace torch_tileops::gpu
