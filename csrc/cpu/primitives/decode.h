// Turns a run of any index type into the one form that the inner loops take.
#pragma once

#include "cpu/primitives/row_io.h"
#include "cpu/primitives/simd.h"

namespace torch_tileops::cpu {

// Whether every index of a run is in range.
bool is_in_range(const Layout& layout, Run run);

// Each entry's local bin: its bin, counted from the start of `window`. Strays, which are entries
// outside the window or with a bad index, get `spare`, which is at least the window's size. Returns
// whether there was a bad index.
bool decode_local_bins(const Layout& layout, Run run, Range window, uint32_t spare,
                       uint32_t* local_bins);

// Lists in `entries` the positions of the flags that are 1, and returns how many there are. Both
// arrays hold kMaxRun elements.
int list_flagged(std::uint8_t* flags, int count, std::uint16_t* entries);

// Moves the local bins that are not `spare` to the front, lists in `entries` where they stood, and
// returns how many there are. Both arrays hold kMaxRun elements.
int drop_strays(uint32_t* local_bins, int count, uint32_t spare, std::uint16_t* entries);

// Each entry's distance from bin 0 in the target, or kNoBin. Returns whether there was a bad one.
bool decode_target_offsets(const Layout& layout, Run run, int64_t* offsets);

}  // namespace torch_tileops::cpu
