// Tile space. Tiles at one site are combined in the cache first, since an atomic costs as much as
// dozens of vector additions.
#include <algorithm>

#include "cpu/atomics/apply.h"
#include "cpu/atomics/atomics.h"
#include "cpu/atomics/turn.h"
#include "cpu/primitives/jobs.h"
#include "cpu/primitives/simd.h"
#include "cpu/sort/sort.h"

namespace torch_tileops::cpu {
namespace {

using tileops::div_ceil;

// A patch is as much of a tile as is combined at once, in the L1 cache.
constexpr int64_t kPatchCells = 4096;
// Small tiles of neighbouring sites share cache lines, which one worker should keep to itself.
constexpr int64_t kStretchCells = 16384;
constexpr int kLinesAhead = 8;
constexpr int kTilesAhead = 4;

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

// Its first and last line hold its extremes on every axis.
bool is_wholly_inside(const TileSpace& space, int64_t site) {
  const Line first = space.line_at(site, 0), last = space.line_at(site, space.lines.value() - 1);
  return std::min(first.end - first.begin, last.end - last.begin) == space.line_length();
}

// From a tile's start to that of its `line`.
int64_t offset_in_target(const TileSpace& space, int64_t line) {
  int64_t offset = 0;
  for (int axis = space.rank() - 2; axis >= 0; --axis) {
    const auto within = space.axes[axis].extent.divide(line);
    line = within.quotient;
    offset += within.remainder * space.layout.parts[axis].target_stride;
  }
  return offset;
}

// Neighbouring elements share one compare-and-swap on the aligned unit that they fill. A swap
// stalls the CPU, so what the swaps will write is worked out beforehand, in a vector loop.
template <class Bits, class Word, class Function>
void swap_line(Bits* target, int64_t stride, const Word* cells, int64_t count, Function updated) {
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
  // `is_alone` says that nobody else writes this worker's elements meanwhile.
  TileWorker(const TileAtomic& call, const Algebra<Word>& algebra, const KeyedPositions& tiles,
             bool is_alone)
      : call_(call), space_(call.space), algebra_(algebra), tiles_(tiles), is_alone_(is_alone) {}

  // `streak` has the ordinals of one site's tiles.
  void update(Range streak, const Patch& patch) {
    if (patch.lines.begin != patch_.lines.begin || patch.columns.begin != patch_.columns.begin)
      turn_to(patch);
    const int64_t site = tiles_.keys[streak.begin], lines = patch.lines.size();
    const int64_t width = patch.columns.size();
    const Stretch first = inside_target(site, 0);
    const bool is_whole = is_wholly_inside(space_, site);
    const auto stretch_of = [&](int64_t line) {
      return is_whole ? Stretch{first.elements + in_target_[line], cells_ + line * width, width}
                      : inside_target(site, line);
    };
    // A tile's lines often share a cache set, so only a few can be asked for ahead.
    const auto fetch = [&](int64_t line) {
      if (line >= lines || space_.target_stride() != 1) return;
      const Stretch next = stretch_of(line);
      prefetch(next.elements, next.count * sizeof(Bits));
    };
    for (int line = 0; line < kLinesAhead; ++line) fetch(line);
    std::fill_n(cells_, lines * width, algebra_.identity());
    add_tiles(streak);
    for (int64_t line = 0; line < lines; ++line) {
      fetch(line + kLinesAhead);
      const Stretch stretch = stretch_of(line);
      apply_cells(stretch.elements, stretch.cells, stretch.count);
    }
  }

 private:
  struct Stretch {
    Bits* elements;
    const Word* cells;
    int64_t count;
  };

  void turn_to(const Patch& patch) {
    patch_ = patch;
    const int64_t stride = space_.last_axis().value_stride;
    is_one_line_ = true;
    for (int64_t line = 0; line < patch.lines.size(); ++line) {
      const int64_t number = patch.lines.begin + line;
      in_tile_[line] = space_.line_offset(number) + patch.columns.begin * stride;
      in_target_[line] =
          offset_in_target(space_, number) - offset_in_target(space_, patch.lines.begin);
      is_one_line_ &= in_tile_[line] == in_tile_[0] + line * patch.columns.size() * stride;
    }
  }

  Stretch inside_target(int64_t site, int64_t line) const {
    const Line inside = space_.line_at(site, patch_.lines.begin + line);
    const int64_t begin = std::max(inside.begin, patch_.columns.begin);
    const int64_t end = std::min(inside.end, patch_.columns.end);
    if (begin >= end) return {};
    return {
        static_cast<Bits*>(call_.target) + inside.target_offset + begin * space_.target_stride(),
        cells_ + line * patch_.columns.size() + begin - patch_.columns.begin, end - begin};
  }

  TILEOPS_SHARED const Bits* tile_at(int64_t ordinal) const {
    return static_cast<const Bits*>(call_.tiles) + space_.tile_offset(tiles_.positions[ordinal]);
  }

  void add_tiles(Range streak) {
    const int64_t stride = space_.last_axis().value_stride;
    int64_t lines = patch_.lines.size(), width = patch_.columns.size();
    if (is_one_line_) width *= std::exchange(lines, 1);
    const auto add_lines = [=](auto rule, auto cell_at) {
      for (int64_t ordinal = streak.begin; ordinal < streak.end; ++ordinal) {
        prefetch(tile_at(std::min(ordinal + kTilesAhead, tiles_.count - 1)) + in_tile_[0],
                 std::min<int64_t>(width * sizeof(Bits), kPrefetchedRowBytes));
        const Bits* values = tile_at(ordinal);
        for (int64_t line = 0; line < lines; ++line) {
          Word* __restrict cells = cells_ + line * width;
          const Bits* from = values + in_tile_[line];
          for (int64_t i = 0; i < width; ++i) cells[i] = rule(cells[i], cell_at(from, i));
        }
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
        vectorized_along(width, [=] {
          add_lines(rule, [](const Bits* from, int64_t i) { return Word{from[i]}; });
        });
      }
    });
  }

  void apply_cells(Bits* first, const Word* cells, int64_t count) const {
    const auto apply_line = [=, stride = space_.target_stride()](auto updated) {
      if (!is_alone_) return swap_line(first, stride, cells, count, updated);
      TILEOPS_INDEPENDENT
      for (int64_t i = 0; stride == 1 && i < count; ++i) first[i] = updated(first[i], cells[i]);
      for (int64_t i = 0; stride != 1 && i < count; ++i)
        first[i * stride] = updated(first[i * stride], cells[i]);
    };
    if (algebra_.cells_are_bits()) {
      return algebra_.with_rule([&](auto rule) {
        if constexpr (decltype(rule)::kRule != Rule::kHighest)
          apply_line([=](Word a, Word b) { return rule(a, b); });
      });
    }
    apply_line([algebra = algebra_](Word bits, Word cell) { return algebra.updated(bits, cell); });
  }

  const TileAtomic& call_;
  const TileSpace& space_;
  Algebra<Word> algebra_;
  const KeyedPositions& tiles_;
  bool is_alone_;
  Word cells_[kPatchCells];
  Patch patch_ = {{-1, -1}, {-1, -1}};
  // Where each of its lines begins: in a tile, and in the target from its first line on.
  int64_t in_tile_[kPatchCells], in_target_[kPatchCells];
  bool is_one_line_ = false;  // Whether one stride connects all of it in a tile.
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

// Leaves out the tiles that have no site.
KeyedPositions sort_by_site(const TileSpace& space, Context& context) {
  KeyedPositions tiles(space.tiles(), space.sites(), context);
  const int workers = workers_for(tiles.count, context);
  context.parallel(workers, [&](int number) {
    const Range own = share(tiles.count, workers, number);
    for (int64_t tile = own.begin; tile < own.end; ++tile) tiles.put(tile, space.site_of(tile));
  });
  sort_by_key(tiles, context);
  tiles.count = count_below(tiles.keys, tiles.count, space.sites());
  return tiles;
}

}  // namespace

Outcome tile_atomic(const TileAtomic& call, Context& context) {
  const TileSpace& space = call.space;
  const KeyedPositions tiles = sort_by_site(space, context);
  const Numbers sites = tiles.keys;
  const int64_t count = tiles.count;

  // Workers take turns at stretches of the sorted tiles. A worker takes all tiles of each site
  // whose first tile lies in its stretch.
  const Patches patches(space);
  const int64_t stretch = div_ceil(kStretchCells, space.volume());
  const bool sites_overlap = space.colours() > 1;
  const int workers =
      call.is_ordered && sites_overlap ? 1 : workers_for(count * space.volume(), context);
  const Turn turn(call.is_private && (workers == 1 || !sites_overlap));
  Jobs jobs(div_ceil(count, stretch) * patches.count, workers);
  with_algebra(call.operation, [&](auto algebra) {
    with_bits_of(algebra, [&](auto bits) {
      context.parallel(workers, [&](int number) {
        TileWorker<decltype(bits), decltype(algebra.identity())> worker(call, algebra, tiles,
                                                                        turn.is_alone());
        jobs.work(number, [&](int64_t job) {
          const Range own = piece(count, stretch, job / patches.count);
          for (int64_t first = own.begin; first < own.end; ++first) {
            if (first > 0 && sites[first - 1] == sites[first]) continue;
            int64_t end = first + 1;
            while (end < count && sites[end] == sites[first]) ++end;
            worker.update({first, end}, patches.at(space, job % patches.count));
          }
        });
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
