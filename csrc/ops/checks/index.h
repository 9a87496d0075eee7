// An index in any of its forms, and the checks that do not depend on the op.
#pragma once

#include <string>

#include "ops/checks/sizes.h"

namespace torch_tileops::ops {

// A tensor, a tuple or a plan. Like a TensorList, it only points to its tensors.
struct IndexRef {
  TensorList parts;  // One, unless it is a tuple.
  bool is_tuple = false;
  TensorList plan = {};        // Empty, [order, offsets], or a shaped plan; see ops.h.
  const char* name = "index";  // For errors.

  bool is_plan() const { return !plan.empty(); }
  bool is_shaped_plan() const { return plan.size() == 3 && plan[2].dim() > 0; }
  // The `dim_size` of its plan.
  Shape plan_bins() const;
  // How many groups a plan of it has. A plain index has one per bin for each of its last rows.
  SymInt groups(SymIntArrayRef bins) const;
  // "index", or "index[1]" in a tuple.
  std::string name_of_part(size_t part) const;
  // The shape to which the parts broadcast.
  Shape shape() const;
};

// As in PyTorch, an empty plain index may be of any type: `torch.tensor([])` is a float.
void check_index(const IndexRef& index);
// Passes unless the index is a plan of other sizes, or a damaged one.
void check_plan_fits(const IndexRef& index, SymIntArrayRef bins, const SymInt& length);

void check_on_device_of(std::string_view name, const Tensor& tensor, std::string_view other_name,
                        const Tensor& other);
void check_on_device_of(std::string_view name, const Tensor& tensor, const IndexRef& index);

}  // namespace torch_tileops::ops
