// Atomics on tiles, and their gather. A thread takes a few neighbouring elements of a tile. Where
// the tiles are sorted by site, it combines those of one site before it goes to memory.
#include "gpu/atomics/apply.cuh"
#include "gpu/atomics/atomics.h"
#include "gpu/runtime/launch.cuh"
#include "gpu/sort/sort.h"

namespace torch_tileops::gpu {
namespace {

constexpr int kTilePack = 4;
constexpr int kPacksInFlight = 4;
// The sorted tiles that one thread takes. Fewer cost more atomics, and more cost more serial loads.
constexpr int kTilesPerChunk = 32;
constexpr int64_t kMaxAtomicsPerSite = 8;  // per launch, for updates that loop

template <class T>
using TilePack = Tile<T, kTilePack>;

template <class T>
struct alignas(sizeof(T) < 4 ? kTilePack * sizeof(T) : 16) AlignedPack {
  TilePack<T> elements;
};

template <class T>
TILEOPS_DEVICE bool is_one_access(const T* first, int64_t stride, const TilePack<bool>& mask) {
  return stride == 1 && mask[0] && mask[kTilePack - 1] &&
         reinterpret_cast<std::uintptr_t>(first) % alignof(AlignedPack<T>) == 0;
}

template <class T>
TILEOPS_DEVICE TilePack<T> load_strided(const T* first, int64_t stride, const TilePack<bool>& mask,
                                        T other) {
  if (is_one_access(first, stride, mask)) {
    const AlignedPack<T> loaded = *reinterpret_cast<const AlignedPack<T>*>(first);
    return loaded.elements;
  }
  return tileops::gather(first, TilePack<int64_t>::iota() * stride, mask, other);
}

// How threads are numbered: by pack within a line, by line, and by tile or chunk of tiles. A thread
// that has several lines starts in the first `lines` of them.
struct PackGrid {
  Divisor per_line, lines;
  int64_t per_tile;

  explicit PackGrid(const TileSpace& space, int64_t lines_each = 1)
      : per_line(tileops::div_ceil<int64_t>(space.line_length(), kTilePack)),
        lines(tileops::div_ceil(space.lines.value(), lines_each)),
        per_tile(per_line.value() * lines.value()) {}
};

struct PackAt {
  int64_t tile, line, column;

  TILEOPS_DEVICE PackAt(const PackGrid& packs, int64_t item) {
    const auto in_line = packs.per_line.divide(item);
    const auto in_tile = packs.lines.divide(in_line.quotient);
    tile = in_tile.quotient;
    line = in_tile.remainder;
    column = in_line.remainder * kTilePack;
  }

  // Which of its elements lie in begin..end of their line.
  TILEOPS_DEVICE TilePack<bool> within(int64_t begin, int64_t end) const {
    const auto columns = TilePack<int64_t>::iota() + column;
    return (columns >= begin) & (columns < end);
  }
};

template <class Word>
TILEOPS_DEVICE bool try_float_add(const Algebra<Word>& algebra, void* target, int64_t offset,
                                  int64_t stride, const TilePack<Word>& cells,
                                  const TilePack<bool>& mask) {
  if (sizeof(Word) != 4 || algebra.rule() != Rule::kFloatSum) return false;
  const auto add_as = [&](auto type) {
    using T = decltype(type);
    T* first = static_cast<T*>(target) + offset;
    const auto values = tileops::map(
        [](Word cell) { return T(bit_cast<float>(static_cast<uint32_t>(cell))); }, cells);
    if constexpr (std::is_same_v<T, float>) {  // Its instruction would flush subnormals.
      if (any(tileops::map([](float x) { return tileops::detail::is_tiny(x); }, values)))
        return false;
    }
    if (is_one_access(first, stride, mask) && tileops::vendor::try_add_four(first, values.elements))
      return true;
    // The GPU has the instruction for all elements of a type or for none, so none is added twice.
    bool is_done = !std::is_same_v<T, float>;
    TILEOPS_UNROLL
    for (int i = 0; i < kTilePack; ++i)
      is_done =
          is_done && (!mask[i] || tileops::vendor::try_add_half(first + i * stride, values[i]));
    return is_done;
  };
  const DType type = algebra.operation().type;
  if (type == DType::kFloat32) return add_as(float{});
  return with_narrow_float(type, add_as);
}

template <class Word>
TILEOPS_DEVICE void apply_pack(const TileAtomic& call, const Algebra<Word>& algebra, int64_t site,
                               const PackAt& at, const TilePack<Word>& cells) {
  const Line line = call.space.line_at(site, at.line);
  const TilePack<bool> inside = at.within(line.begin, line.end);
  const int64_t stride = call.space.target_stride();
  const int64_t offset = line.target_offset + at.column * stride;
  if (try_float_add(algebra, call.target, offset, stride, cells, inside)) return;
  apply(algebra, call.target, TilePack<int64_t>::iota() * stride + offset, cells, inside);
}

using Starts = Tile<int64_t, kPacksInFlight>;

// Loads one pack from each of the lines that begin at `starts`, as cells. A negative start is
// skipped.
template <class Word>
TILEOPS_DEVICE auto load_cells(const TileAtomic& call, const Algebra<Word>& algebra,
                               const PackAt& at, const Starts& starts) {
  const int64_t stride = call.space.last_axis().value_stride;
  const TilePack<bool> exists = at.within(0, call.space.line_length());
  const auto bits = with_bits_in<Word>(call.operation.width(), [&](auto type) {
    using Bits = decltype(type);
    const Bits* column = static_cast<const Bits*>(call.tiles) + at.column * stride;
    const auto load = [&](int64_t start) {
      return start < 0 ? TilePack<Bits>{} : load_strided(column + start, stride, exists, Bits{0});
    };
    return tileops::map([](const TilePack<Bits>& pack) { return tileops::cast<Word>(pack); },
                        tileops::map(load, starts));
  });
  return tileops::map([&](const TilePack<Word>& pack) { return algebra.encode(pack); }, bits);
}

template <class Word>
__global__ void TILEOPS_LAUNCH_BOUNDS(Launcher::kLoopThreads, sizeof(Word) == 4 ? 3 : 2)
    tiles_kernel(int64_t first_block, const TILEOPS_GRID_CONSTANT TileAtomic call,
                 Algebra<Word> algebra, PackGrid packs) {
  const TileSpace& space = call.space;
  PackAt at(packs, own_item(first_block));
  if (at.tile >= space.tiles()) return;
  const int64_t site = space.site_of(at.tile), origin = space.tile_offset(at.tile);
  const int64_t gap = packs.lines.value(), lines = space.lines.value();
  auto cells = load_cells(
      call, algebra, at, Starts::generate([&](int i) {
        return at.line + i * gap < lines ? origin + space.line_offset(at.line + i * gap) : -1;
      }));
  TILEOPS_NO_UNROLL
  for (; at.line < lines; at.line += gap, rotate(cells))
    apply_pack(call, algebra, site, at, cells[0]);
}

__global__ void __launch_bounds__(Launcher::kLoopThreads)
    key_tiles_kernel(const TILEOPS_GRID_CONSTANT TileSpace space, KeyedPositions pairs) {
  for_each_item(pairs.count, [&](int64_t tile) { pairs.put(tile, space.site_of(tile)); });
}

// A tail is the total of a chunk's tiles at its last site; the last chunk has none. Tails are
// reduced like tiles once more, so that a site meets only one atomic on each level, however crowded
// it is.
template <class Word>
struct Tails {
  TilePack<Word>* cells = nullptr;  // [chunk, pack]
  int64_t count = 0;
  int64_t stride = kTilesPerChunk;  // How many tiles each stands for.
};

// For a fixed order, a chunk takes all tiles of the sites that begin in it, and a launch takes only
// sites of one `colour`. Each element then meets one atomic a launch.
template <class Word>
__global__ void __launch_bounds__(Launcher::kLoopThreads)
    sorted_tiles_kernel(const TILEOPS_GRID_CONSTANT TileAtomic call, Algebra<Word> algebra,
                        PackGrid packs, KeyedPositions sorted, int64_t colour, Tails<Word> tails) {
  const int64_t chunks = (sorted.count + kTilesPerChunk - 1) / kTilesPerChunk;
  for_each_item(chunks * packs.per_tile, [&](int64_t item) {
    const PackAt at(packs, item);
    const int64_t end = tileops::minimum((at.tile + 1) * kTilesPerChunk, sorted.count);
    const int64_t reach = call.is_ordered ? sorted.count : end;
    for (int64_t next = at.tile * kTilesPerChunk; next < end;) {
      const int64_t site = sorted.keys[next];
      if (site == sorted.highest_key) return;
      if (call.is_ordered && ((next > 0 && sorted.keys[next - 1] == site) ||
                              (colour >= 0 && call.space.colour_of(site) != colour))) {
        ++next;
        continue;
      }
      auto total = TilePack<Word>::full(algebra.identity());
      const int64_t line_offset = call.space.line_offset(at.line);
      do {
        const auto tiles = Starts::generate([&](int i) {
          const int64_t ahead = tileops::minimum(next + i, reach - 1);
          const int64_t tile = sorted.positions[ahead];
          return next + i < reach && sorted.keys[ahead] == site ? tile : -1;
        });
        const auto start_in = [&](int64_t tile) {
          return tile < 0 ? tile : call.space.tile_offset(tile) + line_offset;
        };
        const auto cells = load_cells(call, algebra, at, tileops::map(start_in, tiles));
        TILEOPS_UNROLL
        for (int i = 0; i < kPacksInFlight; ++i) {
          if (tiles[i] >= 0) total = algebra(total, cells[i]);
          next += tiles[i] >= 0;
        }
      } while (next < reach && sorted.keys[next] == site);
      if (next == end && at.tile < tails.count) {
        tails.cells[item] = total;
      } else {
        apply_pack(call, algebra, site, at, total);
      }
    }
  });
}

template <class Word>
__global__ void __launch_bounds__(Launcher::kLoopThreads)
    tails_kernel(const TILEOPS_GRID_CONSTANT TileAtomic call, Algebra<Word> algebra, PackGrid packs,
                 KeyedPositions sorted, Tails<Word> below, Tails<Word> tails) {
  const int64_t chunks = (below.count + kTilesPerChunk - 1) / kTilesPerChunk;
  const auto site_of = [&](int64_t tail) { return sorted.keys[(tail + 1) * below.stride - 1]; };
  for_each_item(chunks * packs.per_tile, [&](int64_t item) {
    const PackAt at(packs, item);
    const Range own = piece<int64_t>(below.count, kTilesPerChunk, at.tile);
    const TilePack<Word>* cells = below.cells + (item - at.tile * packs.per_tile);
    auto total = TilePack<Word>::full(algebra.identity());
    for (int64_t tail = own.begin; tail < own.end; ++tail) {
      const int64_t site = site_of(tail);
      if (site == sorted.highest_key) return;
      total = algebra(total, cells[tail * packs.per_tile]);
      const bool is_last = tail + 1 == own.end;
      if (!is_last && site_of(tail + 1) == site) continue;
      if (is_last && at.tile < tails.count) {
        tails.cells[item] = total;
      } else {
        apply_pack(call, algebra, site, at, total);
      }
      total = total.full(algebra.identity());
    }
  });
}

template <class Element>
__global__ void __launch_bounds__(Launcher::kLoopThreads)
    gather_tiles_kernel(const TILEOPS_GRID_CONSTANT TileGather call, PackGrid packs) {
  const TileSpace& space = call.space;
  for_each_item(space.tiles() * packs.per_tile, [&](int64_t item) {
    const PackAt at(packs, item);
    const Line line = space.line_at(space.site_of(at.tile), at.line);
    const int64_t stride = space.target_stride();
    const TilePack<Element> pack = load_strided(
        static_cast<const Element*>(call.target) + line.target_offset + at.column * stride, stride,
        at.within(line.begin, line.end), first_bytes_as<Element>(call.fill));
    Element* first = static_cast<Element*>(call.tiles) + at.tile * space.volume() +
                     at.line * space.line_length() + at.column;
    const TilePack<bool> exists = at.within(0, space.line_length());
    if (is_one_access(first, 1, exists)) {
      *reinterpret_cast<AlignedPack<Element>*>(first) = {pack};
    } else {
      tileops::scatter(first, TilePack<int>::iota(), pack, exists);
    }
  });
}

template <class Word>
void launch_tiles(const Algebra<Word>& algebra, const TileAtomic& call, bool sorts,
                  Context& context) {
  const Launcher launcher(context);
  const TileSpace& space = call.space;
  const PackGrid packs(space, sorts ? 1 : kPacksInFlight);
  if (!sorts) {
    return launcher.run_blocks(
        tileops::div_ceil<int64_t>(space.tiles() * packs.per_tile, Launcher::kLoopThreads),
        tiles_kernel<Word>, Launcher::kLoopThreads, 0, call, algebra, packs);
  }
  KeyedPositions pairs(space.tiles(), space.sites(), context);
  launcher.run_over(pairs.count, key_tiles_kernel, space, pairs);
  sort_by_key(pairs, context);
  const auto items_for = [&](int64_t count) {
    return tileops::div_ceil<int64_t>(count, kTilesPerChunk) * packs.per_tile;
  };
  // All levels are allocated before the target changes. The last is empty.
  std::vector<Tails<Word>> levels(1);
  const bool has_tails = fails_in_crowds(call.operation) && !call.is_ordered;
  for (int64_t count = pairs.count; has_tails && count > kMaxAtomicsPerSite * kTilesPerChunk;) {
    Tails<Word>& tails = levels.back();
    count = tails.count = (count - 1) / kTilesPerChunk;
    tails.cells = context.allocate<TilePack<Word>>(count * packs.per_tile);
    levels.push_back({nullptr, 0, tails.stride * kTilesPerChunk});
  }
  const int64_t colours = call.is_ordered ? space.colours() : 1;
  for (int64_t colour = 0; colour < colours; ++colour) {
    launcher.run_over(items_for(pairs.count), sorted_tiles_kernel<Word>, call, algebra, packs,
                      pairs, colours > 1 ? colour : -1, levels[0]);
  }
  for (std::size_t level = 1; level < levels.size(); ++level) {
    launcher.run_over(items_for(levels[level - 1].count), tails_kernel<Word>, call, algebra, packs,
                      pairs, levels[level - 1], levels[level]);
  }
}

}  // namespace

void update_tiles(const TileAtomic& call, bool sorts, Context& context) {
  with_algebra(call.operation, [&](auto algebra) { launch_tiles(algebra, call, sorts, context); });
}

void gather_tiles(const TileGather& call, Context& context) {
  const PackGrid packs(call.space);
  with_element_of_width(call.width, [&](auto element) {
    Launcher(context).run_over(call.space.tiles() * packs.per_tile,
                               gather_tiles_kernel<decltype(element)>, call, packs);
  });
}

}  // namespace torch_tileops::gpu
