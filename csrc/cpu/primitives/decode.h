// Turns a run of any index type into the one form that the inner loops take.
#pragma once

#include "cpu/primitives/row_io.h"
#include "cpu/primitives/simd.h"

namespace torch_tileops::cpu {

// Whether every index of a run is in range.
bool is_in_range(const Layout& layout, Run run);

// Each entry's bin as a row of the `window`. Entries outside it, and those with a bad index, get
// row `spare`, which is at least the window's size. Returns whether there was a bad one.
bool decode_rows(const Layout& layout, Run run, Range window, uint32_t spare, uint32_t* rows);

// Moves the rows that are not `spare` to the front, lists where they stood, and returns how many
// there are. Both arrays hold kMaxRun elements.
int drop_strays(uint32_t* rows, int count, uint32_t spare, std::uint16_t* entries);

// Each entry's distance from bin 0 in the target, or kNoBin. Returns whether there was a bad one.
bool decode_target_offsets(const Layout& layout, Run run, int64_t* offsets);

}  // namespace torch_tileops::cpu
