// Tile space. Tiles at one site are combined in the cache first, since an atomic costs as much as
// dozens of vector additions.
#include <algorithm>
#include <atomic>

#include "cpu/atomics/apply.h"
#include "cpu/atomics/atomics.h"
#include "cpu/primitives/runs.h"
#include "cpu/primitives/simd.h"

namespace torch_tileops::cpu {
namespace {

using tileops::div_ceil;

// A patch is as much of a tile as is combined at once, in the L1 cache.
constexpr int64_t kPatchCells = 4096;
constexpr int kLinesAhead = 3;

struct SitedTile {
  int64_t site, tile;

  bool operator<(const SitedTile& other) const {
    return site != other.site ? site < other.site : tile < other.tile;
  }
};

// Some columns of some lines of a tile.
struct Patch {
  Range lines, columns;
};

struct Patches {
  int64_t width, height, per_line, count;

  explicit Patches(const TileSpace& space)
      : width(std::min(space.line_length(), kPatchCells)),
        height(kPatchCells / width),
        per_line(div_ceil(space.line_length(), width)),
        count(per_line * div_ceil(space.lines.value(), height)) {}

  Patch at(const TileSpace& space, int64_t number) const {
    return {piece(space.lines.value(), height, number / per_line),
            piece(space.line_length(), width, number % per_line)};
  }
};

// Neighbouring elements share one compare-and-swap on the aligned unit that they fill. A swap
// stalls the CPU, so what the swaps will write is worked out beforehand, in a vector loop.
template <class Bits, class Word, class Function>
void apply_line(Bits* target, int64_t stride, const Word* cells, int64_t count, Function updated) {
  constexpr int kPerUnit = sizeof(WidestUnit) / sizeof(Bits);
  constexpr int kUnitsAtOnce = 32;
  const auto apply_one = [&](int64_t i) {
    update_atomically(target + i * stride, [&](Word bits) { return updated(bits, cells[i]); });
  };
  for (int64_t i = 0; i < count;) {
    auto* units = reinterpret_cast<WidestUnit*>(target + i * stride);
    const auto taken = static_cast<int>(std::min<int64_t>((count - i) / kPerUnit, kUnitsAtOnce));
    if (stride != 1 || taken == 0 ||
        reinterpret_cast<std::uintptr_t>(units) % sizeof(*units) != 0) {
      apply_one(i++);
      continue;
    }
    Bits before[kUnitsAtOnce * kPerUnit], after[kUnitsAtOnce * kPerUnit];
    guess_units(units, taken, before);
    for (int k = 0; k < taken * kPerUnit; ++k) after[k] = updated(before[k], cells[i + k]);
    for (int unit = 0; unit < taken; ++unit, i += kPerUnit) {
      if (swap_unit(units + unit, before + unit * kPerUnit, after + unit * kPerUnit)) continue;
#pragma GCC unroll 1
      for (int k = 0; k < kPerUnit; ++k) apply_one(i + k);
    }
  }
}

template <class Bits, class Word>
class TileWorker {
 public:
  TileWorker(const TileAtomic& call, const Algebra<Word>& algebra)
      : call_(call), space_(call.space), algebra_(algebra) {}

  // `streak` holds the tiles of one site.
  void update(const SitedTile* streak, int64_t count, const Patch& patch) {
    const int64_t width = patch.columns.size();
    std::fill_n(cells_, patch.lines.size() * width, algebra_.identity());
    for (int64_t line = 0; line < patch.lines.size(); ++line) {
      line_offsets_[line] = space_.line_offset(patch.lines.begin + line) +
                            patch.columns.begin * space_.last_axis().value_stride;
    }
    for (int64_t i = 0; i < count; ++i) add_tile(streak[i].tile, patch);
    // An atomic stalls the CPU until its cache line arrives. A tile's lines often share a cache
    // set, so only a few can be asked for ahead.
    for (int64_t line = -kLinesAhead; line < patch.lines.size(); ++line) {
      if (line + kLinesAhead < patch.lines.size() && space_.target_stride() == 1) {
        const Stretch next = inside_target(streak->site, patch, line + kLinesAhead);
        prefetch(next.elements, next.count * sizeof(Bits));
      }
      if (line < 0) continue;
      const Stretch stretch = inside_target(streak->site, patch, line);
      apply_cells(stretch.elements, stretch.cells, stretch.count);
    }
  }

 private:
  struct Stretch {
    Bits* elements;
    const Word* cells;
    int64_t count;
  };

  Stretch inside_target(int64_t site, const Patch& patch, int64_t line) const {
    const Line inside = space_.line_at(site, patch.lines.begin + line);
    const int64_t begin = std::max(inside.begin, patch.columns.begin);
    const int64_t end = std::min(inside.end, patch.columns.end);
    if (begin >= end) return {};
    return {
        static_cast<Bits*>(call_.target) + inside.target_offset + begin * space_.target_stride(),
        cells_ + line * patch.columns.size() + begin - patch.columns.begin, end - begin};
  }

  void add_tile(int64_t tile, const Patch& patch) {
    const Bits* values = static_cast<const Bits*>(call_.tiles) + space_.tile_offset(tile);
    const int64_t stride = space_.last_axis().value_stride;
    const int64_t width = patch.columns.size();
    const auto add_lines = [=](auto rule, auto cell_at) {
      for (int64_t line = 0; line < patch.lines.size(); ++line) {
        Word* __restrict cells = cells_ + line * width;
        const Bits* from = values + line_offsets_[line];
        for (int64_t i = 0; i < width; ++i) cells[i] = rule(cells[i], cell_at(from, i));
      }
    };
    algebra_.with_rule([&](auto rule) {
      constexpr Rule kRule = decltype(rule)::kRule;
      if constexpr (kRule == Rule::kHighest || kRule == Rule::kFloatSum) {
        if (!algebra_.cells_are_bits()) {
          return add_lines(rule, [stride, algebra = algebra_](const Bits* from, int64_t i) {
            return algebra.encode(Word{from[i * stride]});
          });
        }
      }
      if constexpr (kRule != Rule::kHighest) {
        if (stride != 1)
          return add_lines(rule,
                           [=](const Bits* from, int64_t i) { return Word{from[i * stride]}; });
        vectorized(
            [=] { add_lines(rule, [](const Bits* from, int64_t i) { return Word{from[i]}; }); });
      }
    });
  }

  void apply_cells(Bits* first, const Word* cells, int64_t count) const {
    const int64_t stride = space_.target_stride();
    if (algebra_.cells_are_bits()) {
      return algebra_.with_rule([&](auto rule) {
        if constexpr (decltype(rule)::kRule != Rule::kHighest)
          apply_line(first, stride, cells, count, [=](Word a, Word b) { return rule(a, b); });
      });
    }
    apply_line(first, stride, cells, count,
               [algebra = algebra_](Word bits, Word cell) { return algebra.updated(bits, cell); });
  }

  const TileAtomic& call_;
  const TileSpace& space_;
  Algebra<Word> algebra_;
  Word cells_[kPatchCells];
  int64_t line_offsets_[kPatchCells];
};

template <class Element>
void gather_tile(const TileGather& call, int64_t tile) {
  const TileSpace& space = call.space;
  const int64_t site = space.site_of(tile);
  const int64_t length = space.line_length();
  const int64_t stride = space.target_stride();
  const auto* target = static_cast<const Element*>(call.target);
  auto* out = static_cast<Element*>(call.tiles) + tile * space.volume();
  for (int64_t number = 0; number < space.lines.value(); ++number, out += length) {
    const Line line = space.line_at(site, number);
    if (line.end - line.begin < length)
      std::fill_n(out, length, first_bytes_as<Element>(call.fill));
    for (int64_t i = line.begin; i < line.end; ++i)
      out[i] = target[line.target_offset + i * stride];
  }
}

}  // namespace

Outcome tile_atomic(const TileAtomic& call, Context& context) {
  const TileSpace& space = call.space;
  auto* sited = context.allocate<SitedTile>(space.tiles());
  int64_t count = 0;
  for (int64_t tile = 0; tile < space.tiles(); ++tile) {
    const int64_t site = space.site_of(tile);
    if (site != kNoBin) sited[count++] = {site, tile};
  }
  std::sort(sited, sited + count);

  // Workers take turns at stretches of the sorted tiles. A worker takes all tiles of each site
  // whose first tile lies in its stretch.
  const Patches patches(space);
  const int64_t stretch = div_ceil(kPatchCells, space.volume());
  const int64_t jobs = div_ceil(count, stretch) * patches.count;
  const bool could_race = call.is_ordered && space.colours() > 1;
  std::atomic<int64_t> next_job = 0;
  with_algebra(call.operation, [&](auto algebra) {
    with_bits_of(algebra, [&](auto bits) {
      context.parallel(could_race ? 1 : workers_for(count * space.volume(), context), [&](int) {
        TileWorker<decltype(bits), decltype(algebra.identity())> worker(call, algebra);
        for (int64_t job = next_job++; job < jobs; job = next_job++) {
          const Range tiles = piece(count, stretch, job / patches.count);
          for (int64_t first = tiles.begin; first < tiles.end; ++first) {
            if (first > 0 && sited[first - 1].site == sited[first].site) continue;
            int64_t end = first + 1;
            while (end < count && sited[end].site == sited[first].site) ++end;
            worker.update(sited + first, end - first, patches.at(space, job % patches.count));
          }
        }
      });
    });
  });
  return {"grouped"};
}

Outcome tile_gather(const TileGather& call, Context& context) {
  const int workers = workers_for(call.space.tiles() * call.space.volume(), context);
  context.parallel(workers, [&](int number) {
    const Range tiles = share(call.space.tiles(), workers, number);
    with_element_of_width(call.width, [&](auto element) {
      for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
        gather_tile<decltype(element)>(call, tile);
      }
    });
  });
  return {"gather"};
}

}  // namespace torch_tileops::cpu
