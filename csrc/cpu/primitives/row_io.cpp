#include "cpu/primitives/row_io.h"

#include "cpu/primitives/simd.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace torch_tileops::cpu {
namespace {

// Converts as many whole vectors as fit, where a compiler would not find the instruction for it.
template <class To, class From>
int convert_vectors(To* /*to*/, const From* /*from*/, int /*width*/) {
  return 0;
}

#if defined(__x86_64__)

__attribute__((target("f16c"))) int convert_vectors(float* to, const Float16* from, int width) {
  for (int i = 0; i + 8 <= width; i += 8)
    _mm256_storeu_ps(to + i,
                     _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from + i))));
  return width / 8 * 8;
}

__attribute__((target("f16c"))) int convert_vectors(Float16* to, const float* from, int width) {
  for (int i = 0; i + 8 <= width; i += 8) {
    const __m128i halves = _mm256_cvtps_ph(_mm256_loadu_ps(from + i), _MM_FROUND_TO_NEAREST_INT);
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to + i), halves);
  }
  return width / 8 * 8;
}

#endif

template <class To, class From>
TILEOPS_SHARED void copy_converted(To* to, int64_t to_stride, const From* from, int64_t from_stride,
                                   int width) {
  if (to_stride == 1 && from_stride == 1) {
    const int done = uses_avx2() ? convert_vectors(to, from, width) : 0;
    return vectorized_along(width, [=] {
      for (int i = done; i < width; ++i) to[i] = convert<To>(from[i]);
    });
  }
  for (int i = 0; i < width; ++i) to[i * to_stride] = convert<To>(from[i * from_stride]);
}

// Calls visit(first value, its number among all, width, stride) for each row. Rows that one stride
// connects are joined.
template <class Value, class Visit>
void for_each_row_of(const Buffer& values, ValueRows rows, Visit visit) {
  if (rows.is_dense()) rows = {rows.offset, 1, 0, rows.count * rows.width, 1};
  if (rows.width == 1) rows = {rows.offset, 1, 0, rows.count, rows.stride};
  values.typed_for<Value>([&](auto typed) {
    if constexpr (sizeof(*typed.data) <= sizeof(Value)) {
      for (int64_t row = 0; row < rows.count; ++row)
        visit(typed.data + rows.offset + row * rows.stride, row * rows.width, rows.width,
              rows.row_stride);
    }
  });
}

}  // namespace

template <class Value>
void convert_values(const Buffer& values, ValueRows rows, Value* to) {
  for_each_row_of<Value>(values, rows,
                         [=](const auto* in, int64_t first, int width, int64_t stride) {
                           constexpr int kWidthWorthACall = 8;
                           if (stride == 1 && width >= kWidthWorthACall)
                             return copy_converted(to + first, 1, in, 1, width);
                           for (int i = 0; i < width; ++i)
                             to[first + i] = convert<Value>(in[i * stride]);
                         });
}

template <class Value>
void encode_values(const Buffer& values, ValueRows rows, Extreme<Value> reducer,
                   tileops::BitsOf<Value>* cells) {
  for_each_row_of<Value>(
      values, rows, [=](const auto* in, int64_t first, int width, int64_t stride) {
        const auto encode = [=, out = cells + first](const auto* from, int64_t gap) {
          for (int i = 0; i < width; ++i) out[i] = reducer.encode(convert<Value>(from[i * gap]));
        };
        if (stride != 1) return encode(in, stride);
        if constexpr (std::is_same_v<decltype(in), const Float16*>) {
          float widened[kMaxPiece];
          copy_converted(widened, 1, in, 1, width);
          vectorized([=, &widened] { encode(widened, 1); });
        } else {
          vectorized_along(width, [=] { encode(in, 1); });
        }
      });
}

template <class Value>
void convert_row(const Buffer& from, int64_t offset, int64_t stride, int width, Value* to) {
  from.typed_for<Value>(
      [&](auto typed) { copy_converted(to, 1, typed.data + offset, stride, width); });
}

template <class Value>
void write_row(const Value* from, const Buffer& to, int64_t offset, int64_t stride, int width) {
  to.typed_for<Value>([&](auto typed) {
    using Element = std::remove_pointer_t<decltype(typed.data)>;
    if constexpr (std::is_integral_v<Element> == std::is_integral_v<Value>)
      copy_converted(typed.data + offset, stride, from, 1, width);
  });
}

void clear(const Buffer& buffer, int64_t count, Context& context) {
  const int workers = workers_for(count, context);
  context.parallel(workers, [&](int number) {
    const Range own = share(count * width_of(buffer.type), workers, number);
    std::fill_n(buffer.as<char>() + own.begin, own.size(), 0);
  });
}

template void convert_values(const Buffer&, ValueRows, float*);
template void convert_values(const Buffer&, ValueRows, double*);
template void convert_values(const Buffer&, ValueRows, std::int32_t*);
template void convert_values(const Buffer&, ValueRows, int64_t*);
template void encode_values(const Buffer&, ValueRows, Extreme<float>, uint32_t*);
template void encode_values(const Buffer&, ValueRows, Extreme<double>, uint64_t*);
template void encode_values(const Buffer&, ValueRows, Extreme<std::int32_t>, uint32_t*);
template void encode_values(const Buffer&, ValueRows, Extreme<int64_t>, uint64_t*);
template void convert_row(const Buffer&, int64_t, int64_t, int, float*);
template void convert_row(const Buffer&, int64_t, int64_t, int, double*);
template void convert_row(const Buffer&, int64_t, int64_t, int, int64_t*);
template void write_row(const float*, const Buffer&, int64_t, int64_t, int);
template void write_row(const double*, const Buffer&, int64_t, int64_t, int);
template void write_row(const int64_t*, const Buffer&, int64_t, int64_t, int);

}  // namespace torch_tileops::cpu
