#include "cpu/decode.h"

#include <limits>

namespace torch_tileops::cpu {
namespace {

// Calls visit(bits, stride) with a pointer to the run's first element of `part`.
template <class Visit>
auto with_part(const Layout& layout, int part, Run run, Visit visit) {
  const Buffer& values = layout.parts[part].values;
  const int64_t offset = layout.offset(kIndex + part, run.first);
  return with_bits_of_width(width_of(values.type), [&](auto bits) {
    return visit(values.as<const decltype(bits)>() + offset,
                 layout.step_axis().stride[kIndex + part]);
  });
}

template <class T>
T highest_of(const T* data, int64_t stride, int count) {
  const auto loop = [=](int64_t step) {
    T highest = 0;
    for (int i = 0; i < count; ++i) highest = std::max(highest, data[i * step]);
    return highest;
  };
  return stride == 1 ? vectorized([=] { return loop(1); }) : loop(stride);
}

// sums[i] = finish(the sum over the parts of index times weight), where a bad index makes the sum
// all ones. Returns whether there was one.
template <class Word, class Finish>
bool weigh_parts(const Layout& layout, Run run, const int64_t* weights, Word* sums, Finish finish) {
  constexpr Word kLost = ~Word{0};
  for (int part = 0; part < layout.part_count; ++part) {
    with_part(layout, part, run, [&](const auto* bits, int64_t stride) {
      using Common = std::common_type_t<Word, std::decay_t<decltype(*bits)>>;
      const auto limit = static_cast<Common>(layout.parts[part].bits_limit);
      const auto weight = static_cast<Word>(weights[part]);
      const bool is_first = part == 0;
      for_each_strided(bits, stride, run.count, [=](int i, Common index) {
        const Word sum = is_first ? 0 : sums[i];
        const Word lost = (index >= limit) | (sum == kLost) ? kLost : 0;
        sums[i] = (sum + static_cast<Word>(index) * weight) | lost;
      });
    });
  }
  return vectorized([=] {
    Word highest = 0;
    for (int i = 0; i < run.count; ++i) {
      highest = std::max(highest, sums[i]);
      finish(i, sums[i]);
    }
    return highest == kLost;
  });
}

template <class Word>
bool decode_rows_in(const Layout& layout, Run run, Range window, uint32_t spare, uint32_t* rows) {
  int64_t weights[kMaxParts];
  int64_t weight = 1;
  for (int part = layout.part_count - 1; part >= 0; --part) {
    weights[part] = weight;
    weight *= layout.parts[part].size.value();
  }
  const auto first = static_cast<Word>(window.begin);
  Word bins[kMaxRun];
  return weigh_parts(layout, run, weights, bins, [=](int i, Word bin) {
    rows[i] = static_cast<uint32_t>(std::min<Word>(bin - first, spare));
  });
}

}  // namespace

bool is_in_range(const Layout& layout, Run run) {
  for (int part = 0; part < layout.part_count; ++part) {
    const uint64_t highest = with_part(layout, part, run, [&](const auto* bits, int64_t stride) {
      return uint64_t{highest_of(bits, stride, run.count)};
    });
    if (highest >= layout.parts[part].bits_limit) return false;
  }
  return true;
}

bool decode_rows(const Layout& layout, Run run, Range window, uint32_t spare, uint32_t* rows) {
  return layout.bins.value() <= std::numeric_limits<std::int32_t>::max()
             ? decode_rows_in<uint32_t>(layout, run, window, spare, rows)
             : decode_rows_in<uint64_t>(layout, run, window, spare, rows);
}

bool decode_target_offsets(const Layout& layout, Run run, int64_t* offsets) {
  int64_t weights[kMaxParts];
  for (int part = 0; part < layout.part_count; ++part) {
    weights[part] = layout.parts[part].target_stride;
  }
  return weigh_parts(layout, run, weights, reinterpret_cast<uint64_t*>(offsets),
                     [](int, uint64_t) {});
}

}  // namespace torch_tileops::cpu
