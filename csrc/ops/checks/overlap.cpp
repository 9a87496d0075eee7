#include "ops/checks/overlap.h"

#include <tileops/arithmetic.h>

#include <algorithm>
#include <numeric>

namespace torch_tileops::ops {
namespace {

using tileops::div_ceil;
using tileops::div_floor;

// Two elements meet if some multiples of the strides add up to the distance between the tensors.
// That is a knapsack problem, but among the strides of real views each choice all but fixes the
// next.
class StrideSums {
 public:
  // Allows `stride` times anything in lowest..highest.
  void add(int64_t stride, int64_t lowest, int64_t highest) {
    base_ += stride * lowest;
    if (stride == 0 || lowest == highest) return;
    auto* term = std::find_if(terms_.begin(), terms_.end(),
                              [stride](const Term& other) { return other.stride <= stride; });
    if (term == terms_.end() || term->stride != stride) term = terms_.insert(term, {stride, 0});
    term->most += highest - lowest;
  }

  // Also true if the search gives up.
  bool can_fall_in(int64_t lowest, int64_t highest) {
    return search(0, lowest - base_, highest - base_);
  }

 private:
  struct Term {
    int64_t stride;
    int64_t most;
  };

  bool search(size_t first, int64_t lowest, int64_t highest) {
    if (first == terms_.size()) return lowest <= 0 && highest >= 0;
    if (--steps_left_ < 0) return true;
    const auto [stride, most] = terms_[first];
    int64_t reach = 0;
    int64_t grain = stride;
    for (const Term& later : c10::ArrayRef<Term>(terms_).slice(first + 1)) {
      reach += later.stride * later.most;
      grain = std::gcd(grain, later.stride);
    }
    if (div_ceil(lowest, grain) > div_floor(highest, grain)) return false;
    const int64_t last = std::min(most, div_floor(highest, stride));
    for (int64_t n = std::max<int64_t>(0, div_ceil(lowest - reach, stride)); n <= last; ++n) {
      if (search(first + 1, lowest - n * stride, highest - n * stride)) return true;
    }
    return false;
  }

  c10::SmallVector<Term, 8> terms_;  // largest stride first
  int64_t base_ = 0;
  int64_t steps_left_ = int64_t{1} << 20;
};

bool overlap(const at::Tensor& a, const at::Tensor& b) {
  if (a.numel() == 0 || b.numel() == 0) return false;
  StrideSums sums;
  for (int64_t axis = 0; axis < a.dim(); ++axis) {
    sums.add(a.stride(axis) * a.element_size(), 0, a.size(axis) - 1);
  }
  for (int64_t axis = 0; axis < b.dim(); ++axis) {
    sums.add(b.stride(axis) * b.element_size(), 1 - b.size(axis), 0);
  }
  const int64_t distance = reinterpret_cast<std::intptr_t>(b.const_data_ptr()) -
                           reinterpret_cast<std::intptr_t>(a.const_data_ptr());
  return sums.can_fall_in(distance - (a.element_size() - 1), distance + (b.element_size() - 1));
}

}  // namespace

bool overlaps_itself(const at::Tensor& tensor) {
  if (tensor.numel() == 0 || tensor.is_non_overlapping_and_dense()) return false;
  // Of two different elements, one is ahead on the first axis on which they differ.
  for (int64_t first = 0; first < tensor.dim(); ++first) {
    if (tensor.size(first) == 1) continue;
    StrideSums sums;
    for (int64_t axis = first; axis < tensor.dim(); ++axis) {
      const int64_t last = tensor.size(axis) - 1;
      sums.add(tensor.stride(axis), axis == first ? 1 : -last, last);
    }
    if (sums.can_fall_in(0, 0)) return true;
  }
  return false;
}

void check_no_self_overlap(const char* name, const at::Tensor& written) {
  TORCH_CHECK_VALUE(!overlaps_itself(written), name, " is written in place, so its elements must ",
                    "not overlap, but it has shape ", written.sizes(), " and strides ",
                    written.strides(), "; clone it first");
}

void check_no_overlap(const char* name, const at::Tensor& written, const std::string& other_name,
                      const at::Tensor& other) {
  TORCH_CHECK_VALUE(!overlap(written, other), name, " is written in place, so it must not overlap ",
                    other_name, ", but they share memory; clone one of them first");
}

}  // namespace torch_tileops::ops
