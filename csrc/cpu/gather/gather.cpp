#include "cpu/gather/gather.h"

#include <atomic>
#include <vector>

#include "cpu/primitives/short_planes.h"

namespace torch_tileops::cpu {
namespace {

template <class Element>
void copy_run(const Gather& call, const Layout& layout, const Columns& columns, Run run,
              const int64_t* offsets) {
  const auto fill = first_bytes_as<Element>(call.fill);
  const auto* target = static_cast<const Element*>(call.target) + layout.offset(kTarget, run.first);
  auto* values = static_cast<Element*>(call.values) + layout.offset(kValues, run.first);
  const int64_t stride = layout.step_axis().stride[kValues];
  if (columns.width == 1) {
    for (int i = 0; i < run.count; ++i) {
      values[i * stride] = offsets[i] == kNoBin ? fill : target[offsets[i]];
    }
    return;
  }
  // The result is contiguous, so its rows are.
  const int64_t width = columns.width;
  const int64_t row_stride = columns.row_stride(kTarget);
  vectorized([=] {
    for (int i = 0; i < run.count; ++i) {
      Element* __restrict row = values + i * stride;
      const bool is_filled = offsets[i] == kNoBin;
      const Element* from = is_filled ? &fill : target + offsets[i];
      if (!is_filled && row_stride == 1) {
        for (int64_t k = 0; k < width; ++k) row[k] = from[k];
      } else {
        for (int64_t k = 0; k < width; ++k) row[k] = from[is_filled ? 0 : k * row_stride];
      }
    }
  });
}

template <class Element>
void copy_won(const Gather& call, const Columns& columns, Run run, const int64_t* offsets) {
  if constexpr (std::is_integral_v<Element>) {
    const Layout& layout = call.layout;
    const int64_t origin = layout.offset(kTarget, run.first);
    const int64_t row_stride = columns.row_stride(kTarget);
    auto* row = static_cast<Element*>(call.values) + layout.offset(kValues, run.first);
    for (int i = 0; i < run.count; ++i, row += layout.step_axis().stride[kValues]) {
      if (offsets[i] == kNoBin) {
        std::fill_n(row, columns.width, 0);
        continue;
      }
      const Element* from = static_cast<const Element*>(call.target) + origin + offsets[i];
      const int64_t* winners = call.winners + origin + offsets[i];
      const auto copy = [=, width = columns.width, step = run.first.step + i](int64_t stride) {
        for (int64_t k = 0; k < width; ++k) {
          row[k] = from[k * stride] & (winners[k * stride] == step ? ~Element{0} : 0);
        }
      };
      row_stride == 1 ? vectorized([=] { copy(1); }) : copy(row_stride);
    }
  }
}

bool gather_rows(const Gather& call, Range rows) {
  const Layout& layout = call.layout;
  const Columns columns(layout);
  // Neighbouring columns share cache lines, so runs are short enough for those to stay cached.
  const int64_t longest = columns.count > 1 ? kMaxRun / 8 : kMaxRun;
  bool met_bad_index = false;
  int64_t offsets[kMaxRun];
  for_each_plane(layout, rows, [&](int64_t outer, Range steps) {
    for_each_run(layout, steps, longest, [&](int64_t step, int count) {
      for (int64_t column = 0; column < columns.count; ++column) {
        const Run run = {{outer, step, column * columns.width}, count};
        met_bad_index |= decode_target_offsets(layout, run, offsets);
        with_element_of_width(call.width, [&](auto element) {
          using Element = decltype(element);
          call.winners != nullptr ? copy_won<Element>(call, columns, run, offsets)
                                  : copy_run<Element>(call, layout, columns, run, offsets);
        });
      }
    });
  });
  return met_bad_index;
}

bool gather_short_planes(const Gather& call, const Layout& across, Range planes) {
  const Columns columns(across);
  return for_each_step_of(across, planes, [&](Run run, const int64_t* offsets) {
    with_element_of_width(call.width, [&](auto element) {
      copy_run<decltype(element)>(call, across, columns, run, offsets);
    });
  });
}

void keep_first(std::optional<BadIndex>& first, const BadIndex& found) {
  if (!first || found.position < first->position) first = found;
}

}  // namespace

Outcome gather(const Gather& call, Context& context) {
  const auto across = call.winners == nullptr ? across_planes(call.layout) : std::nullopt;
  const int64_t total = across ? across->length() : row_count(call.layout);
  const int workers = workers_for(call.layout.entries(), context);
  std::atomic<bool> met_bad_index = false;
  context.parallel(workers, [&](int number) {
    const Range own = share(total, workers, number);
    if (across ? gather_short_planes(call, *across, own) : gather_rows(call, own))
      met_bad_index = true;
  });
  return {across ? "cpu/gather/short_planes" : "cpu/gather", met_bad_index};
}

std::optional<BadIndex> check(const Layout& layout, Context& context) {
  const int workers = workers_for(layout.length(), context);
  std::vector<std::optional<BadIndex>> found(workers);
  context.parallel(workers, [&](int number) {
    const Range steps = share(layout.length(), workers, number);
    for_each_run(layout, steps, kMaxRun, [&](int64_t step, int count) {
      const Point first = {0, step, 0};
      const bool is_later =
          found[number] && found[number]->position < layout.offset(kPosition, first);
      if (is_later || is_in_range(layout, {first, count})) return;
      while (layout.bin_at({0, step, 0}) != kNoBin) ++step;
      keep_first(found[number], layout.bad_index_at({0, step, 0}));
    });
  });
  std::optional<BadIndex> first;
  for (const auto& bad_index : found) {
    if (bad_index) keep_first(first, *bad_index);
  }
  return first;
}

}  // namespace torch_tileops::cpu
