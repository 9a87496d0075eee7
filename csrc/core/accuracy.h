// What keeps a float32 sum within 1e-5 of the sum of its terms' magnitudes.
//
// An addition may be off by 2^-24 of its result, so a term may pass through 167 of them. No float32
// cell therefore takes more than max_float_additions() before its sum goes on in float64. The rest
// is left for the short trees that merge cells.
//
// Where threads share a cell, nobody can count its additions. There, one entry in kEntriesPerSpill,
// drawn at random, spills its cell: it moves the sum to a float64. The chance that a cell lasts for
// max_float_additions() is then below 3e-4, and it falls by half with every eleven more.
#pragma once

#include <cmath>

#include "core/calls.h"

namespace torch_tileops {

inline constexpr int kMaxFloatAdditions = 128;
inline constexpr int kEntriesPerSpill = 16;

// An addition that rounds at most 4e-6 of its term away does no harm, however many came before.
TILEOPS_HOST_DEVICE bool is_harmless(float sum, float term) {
  return std::abs(sum + term - sum - term) <= 0x1p-18F * std::abs(term);
}

// A narrow float is rounded so coarsely that more additions do not show.
inline int max_float_additions(const Scatter& call) {
  return is_narrow_float(call.target.type) ? 32 * kMaxFloatAdditions : kMaxFloatAdditions;
}

}  // namespace torch_tileops
