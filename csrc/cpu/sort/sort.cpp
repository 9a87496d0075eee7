#include "cpu/sort/sort.h"

#include <numeric>

namespace torch_tileops::cpu {
namespace {

// The cursors stay in the L1 cache, and are no more than the positions.
constexpr int kFewestDigitBits = 4, kMostDigitBits = 11;

template <class Number>
void sort_as(KeyedPositions& pairs, Context& context) {
  const int64_t count = pairs.count;
  auto* keys = static_cast<Number*>(pairs.keys.data);
  auto* positions = context.allocate<Number>(3 * count);
  Number *next_keys = positions + count, *next_positions = next_keys + count;
  std::iota(positions, positions + count, 0);

  const int bits = std::is_sorted(keys, keys + count) ? 0 : key_bits(pairs.highest_key);
  const int widest = std::clamp(key_bits(count), kFewestDigitBits, kMostDigitBits);
  for (int shift = 0; shift < bits;) {
    const int width = tileops::div_ceil(bits - shift, tileops::div_ceil(bits - shift, widest));
    const int64_t digits = int64_t{1} << width;
    sort_by_digit(
        count, digits, context,
        [=](Range range, auto visit) {
          for (int64_t i = range.begin; i < range.end; ++i)
            visit(i, keys[i] >> shift & (digits - 1));
        },
        [](int64_t, int64_t) {},
        [=](int64_t ordinal, int64_t from) {
          next_keys[ordinal] = keys[from];
          next_positions[ordinal] = positions[from];
        });
    std::swap(keys, next_keys);
    std::swap(positions, next_positions);
    shift += width;
  }
  pairs.keys.data = keys;
  pairs.positions = {positions, pairs.keys.is_wide};
}

}  // namespace

void sort_by_key(KeyedPositions& pairs, Context& context) {
  pairs.keys.is_wide ? sort_as<int64_t>(pairs, context) : sort_as<std::int32_t>(pairs, context);
}

}  // namespace torch_tileops::cpu
