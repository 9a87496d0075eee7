// Where the tiles of a call lie in its target.
#pragma once

#include "core/layout.h"

namespace torch_tileops {

struct TileAxis {
  int64_t target_size = 0;
  int64_t step = 1;
  int64_t overhang = 0;  // How many negative tile indices still reach the target.
  Divisor extent;
  int64_t value_stride = 0;
};

// A tile's elements along its last axis.
struct Line {
  int64_t target_offset;  // Of element 0, which may lie outside.
  int64_t begin, end;     // The elements that lie inside.
};

// A site is a tile index at which a tile reaches the target at all. Sites are numbered row-major.
struct TileSpace {
  Layout layout;  // It walks over the tiles. A part's size is its number of sites.
  const bool* mask = nullptr;
  TileAxis axes[kMaxParts];
  Divisor lines;  // per tile

  TILEOPS_HOST_DEVICE int rank() const { return layout.part_count; }
  TILEOPS_HOST_DEVICE int64_t tiles() const { return layout.length(); }
  TILEOPS_HOST_DEVICE int64_t sites() const { return layout.bins.value(); }
  TILEOPS_HOST_DEVICE const TileAxis& last_axis() const { return axes[rank() - 1]; }
  TILEOPS_HOST_DEVICE int64_t line_length() const { return last_axis().extent.value(); }
  TILEOPS_HOST_DEVICE int64_t volume() const { return lines.value() * line_length(); }
  TILEOPS_HOST_DEVICE int64_t target_stride() const {
    return layout.parts[rank() - 1].target_stride;
  }

  // kNoBin if the tile is masked off or wholly outside.
  TILEOPS_HOST_DEVICE int64_t site_of(int64_t tile) const {
    const Point point = {0, tile, 0};
    if (mask != nullptr && !mask[layout.offset(kMask, point)]) return kNoBin;
    int64_t site = 0;
    TILEOPS_NO_UNROLL
    for (int axis = 0; axis < rank(); ++axis) {
      const auto shifted = static_cast<int64_t>(static_cast<uint64_t>(axes[axis].overhang) +
                                                layout.index_at(axis, point));
      if (!in_bounds(shifted, layout.parts[axis].size.value())) return kNoBin;
      site = site * layout.parts[axis].size.value() + shifted;
    }
    return site;
  }

  TILEOPS_HOST_DEVICE Line line_at(int64_t site, int64_t line) const {
    if (site == kNoBin) return {};
    const int64_t start = take_corner(site, rank() - 1);
    int64_t offset = start * target_stride();
    TILEOPS_NO_UNROLL
    for (int axis = rank() - 2; axis >= 0; --axis) {
      const auto within = axes[axis].extent.divide(line);
      line = within.quotient;
      const int64_t coordinate = take_corner(site, axis) + within.remainder;
      if (!in_bounds(coordinate, axes[axis].target_size)) return {};
      offset += coordinate * layout.parts[axis].target_stride;
    }
    return {offset, tileops::maximum<int64_t>(-start, 0),
            tileops::minimum(last_axis().target_size - start, line_length())};
  }

  // In the values, from one tile's start to that of its `line`.
  TILEOPS_HOST_DEVICE int64_t line_offset(int64_t line) const {
    int64_t offset = 0;
    TILEOPS_NO_UNROLL
    for (int axis = rank() - 2; axis >= 0; --axis) {
      const auto within = axes[axis].extent.divide(line);
      line = within.quotient;
      offset += within.remainder * axes[axis].value_stride;
    }
    return offset;
  }

  TILEOPS_HOST_DEVICE int64_t tile_offset(int64_t tile) const {
    return layout.offset(kValues, layout.walk, tile);
  }

  // Sites get colours such that tiles at different sites of one colour never overlap.
  int64_t colours() const {
    int64_t count = 1;
    for (int axis = 0; axis < rank(); ++axis) count *= colours_along(axis);
    return count;
  }

  TILEOPS_HOST_DEVICE int64_t colour_of(int64_t site) const {
    int64_t colour = 0;
    TILEOPS_NO_UNROLL
    for (int axis = rank() - 1; axis >= 0; --axis) {
      const auto split = layout.parts[axis].size.divide(site);
      site = split.quotient;
      colour = colour * colours_along(axis) + split.remainder % colours_along(axis);
    }
    return colour;
  }

 private:
  TILEOPS_HOST_DEVICE int64_t colours_along(int axis) const { return axes[axis].overhang + 1; }

  // Returns where the site's tile begins along `axis`, and divides that axis out of `site`. Axes
  // must be taken from the last to the first.
  TILEOPS_HOST_DEVICE int64_t take_corner(int64_t& site, int axis) const {
    const auto split = layout.parts[axis].size.divide(site);
    site = split.quotient;
    return (split.remainder - axes[axis].overhang) * axes[axis].step;
  }
};

}  // namespace torch_tileops
