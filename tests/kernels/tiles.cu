// Applies tile arithmetic and masked accesses to a test's data.
#include "run.h"

namespace {

using namespace tileops;  // NOLINT(google-build-using-namespace)

// Writes one row of `results` per operation.
template <class T>
__global__ void integers_kernel(const T* left, const T* right, T* results, int count) {
  const auto places = Tile<int, 2>::iota() + 2 * global_thread();
  const auto inside = places < count;
  const auto a = gather(left, places, inside);
  const auto b = gather(right, places, inside);
  const auto divisor = select(b == 0, 1, b);
  const Tile<T, 2> rows[] = {
      a + b,
      a - b,
      a * b,
      a / divisor,
      div_trunc(a, divisor),
      div_floor(a, divisor),
      div_ceil(a, divisor),
      rem(a, divisor),
      mod(a, divisor),
      mul_hi(a, b),
      shift_left(a, b),
      shift_right(a, b),
      shift_right_logical(a, b),
      minimum(a, b),
      maximum(a, b),
      (a & b) ^ (a | 5),
      cast<T>(a < b),
      cast<T>(a <= b),
      cast<T>(a > b),
      cast<T>(a >= b),
      cast<T>(!(a != b)),
      100 - a,
      mod(a, 7),
      div_ceil(100, divisor),
      shift_left(a, 256),
      cast<T>(a > -1),
      cast<T>(300 > a),
  };
  for (const auto& row : rows) {
    scatter(results, places, row, inside);
    results += count;
  }
}

// The outer product of a column and a row, then `2 / x` and `x ** 1.5` of it.
__global__ void floats_kernel(const float* values, float* results) {
  const auto column = gather(values, Tile<int, 2, 1>::iota());
  const auto row = gather(values + 2, Tile<std::uint8_t, 3>::iota());
  const auto product = broadcast_to<2, 3>(column) * broadcast_to<2, 3>(row);
  const auto places = Tile<int, 2, 3>::iota();
  scatter(results, places, product);
  scatter(results + 6, places, 2 / product);
  scatter(results + 12, places, pow(product, 1.5F));
  scatter(results + 18, places, map([](float x, int n) { return x * n; }, product, places));
}

// Each thread reads a 2 x 3 tile, and adds it to the same tile of `sums`.
__global__ void tile_space_kernel(ArrayView<const float, 2> source, ArrayView<float, 2> sums,
                                  const std::int8_t* tile_index, bool overlaps, float* tiles) {
  const int thread = global_thread();
  const std::int64_t index[] = {tile_index[2 * thread], tile_index[2 * thread + 1]};
  const auto tile_of = [&](const auto& array) {
    return overlaps ? array.template tile_at<2, 3>(index, {1, 2})
                    : array.template tile_at<2, 3>(index);
  };
  const auto tile = load(tile_of(source), -1.0F);
  store(pointers_to(tiles + 6 * thread, Tile<int, 2, 3>::iota()), tile);
  atomic_add(tile_of(sums), tile, MemoryOrder::kRelaxed);
}

}  // namespace

TEST_ENTRY run_integers(int type, const void* left, const void* right, void* results, int count) {
  return with_integer_or(type, [&](auto element) {
    using T = decltype(element);
    return run(integers_kernel<T>, div_ceil(count, 2 * 256), 256, static_cast<const T*>(left),
               static_cast<const T*>(right), static_cast<T*>(results), count);
  });
}

TEST_ENTRY run_floats(const float* values, float* results) {
  return run(floats_kernel, 1, 1, values, results);
}

// `source` is row-major and `sums` is column-major.
TEST_ENTRY run_tile_space(int height, int width, const float* source, float* sums, int count,
                          const std::int8_t* tile_index, int overlaps, float* tiles) {
  return run(
      tile_space_kernel, 1, count, ArrayView<const float, 2>{source, {height, width}, {width, 1}},
      ArrayView<float, 2>{sums, {height, width}, {1, height}}, tile_index, overlaps != 0, tiles);
}
