#include "ops/checks/index.h"

#include "core/layout.h"
#include "ops/checks/types.h"

namespace torch_tileops::ops {

std::string IndexRef::name_of_part(size_t part) const {
  return is_tuple ? std::string(name) + '[' + std::to_string(part) + ']' : name;
}

Shape IndexRef::shape() const {
  Shape shape;
  for (size_t part = 0; part < parts.size(); ++part) {
    std::optional<Shape> wider = broadcast(shape, parts[part].sym_sizes());
    TORCH_CHECK_VALUE(wider.has_value(), "the parts of ", name, " must broadcast together, but ",
                      name, "[", part, "] has shape ", parts[part].sym_sizes(),
                      " and those before it ", SymIntArrayRef(shape));
    shape = std::move(*wider);
  }
  return shape;
}

Shape IndexRef::plan_bins() const {
  TORCH_CHECK_VALUE(plan.size() >= 2, "plan must be [order, offsets]");
  return is_shaped_plan() ? to_shape(plan[2].sym_sizes().slice(1)) : Shape{plan[1].sym_numel() - 1};
}

SymInt IndexRef::groups(SymIntArrayRef bins) const {
  const SymIntArrayRef sizes = parts[0].sym_sizes();
  return product(bins) *
         (is_tuple || sizes.empty() ? 1 : product(sizes.slice(0, sizes.size() - 1)));
}

void check_index(const IndexRef& index) {
  const size_t count = index.parts.size();
  TORCH_CHECK_VALUE(
      count >= 1 && count <= (index.is_tuple ? kMaxParts : 1), index.name, " must have ",
      index.is_tuple ? c10::str("1 to ", kMaxParts, " parts") : "one part unless it is a tuple",
      ", but has ", count);
  for (size_t part = 0; part < count; ++part) {
    const at::ScalarType type = index.parts[part].scalar_type();
    if (is_among(type, Types::kIntegers)) continue;
    if (!index.is_tuple && is_among(type, Types::kValues) && is_known_empty(index.parts[0])) return;
    check_type(index.name_of_part(part), type, Types::kIntegers);
  }
  if (count > 1) check_on_device_of(index.name_of_part(0), index.parts[0], index);
}

void check_plan_fits(const IndexRef& index, SymIntArrayRef bins, const SymInt& length) {
  if (!index.is_plan()) return;
  const TensorList plan = index.plan;
  const char* name = index.name;
  TORCH_CHECK_VALUE(index.is_shaped_plan() ||
                        (plan.size() == 2 && index.parts.size() == 1 && index.parts[0].dim() == 1),
                    "the plan for ", name,
                    " must be [order, offsets], beside an index with one axis");
  for (const Tensor& numbers : plan.slice(0, 2)) {
    const at::ScalarType type = numbers.scalar_type();
    TORCH_CHECK_VALUE((type == at::kInt || type == at::kLong) && numbers.dim() == 1 &&
                          numbers.is_contiguous_or_false(),
                      "the plan for ", name, " is damaged: its order and offsets must be 1-D, ",
                      "contiguous, and int32 or int64");
    check_on_device_of("its index", index.parts[0], "all of a plan", numbers);
  }
  const SymInt entries = product(index.shape()), ordered = plan[0].sym_size(0);
  TORCH_CHECK_VALUE(expect(ordered.sym_eq(entries)), "the plan for ", name,
                    " is damaged: its index has ", entries, " entries, but its order ", ordered);
  TORCH_CHECK_VALUE(index.is_shaped_plan() || expect(ordered.sym_eq(length)), "the plan for ", name,
                    " has ", ordered, " entries, but the call has ", length);
  const Shape own = index.plan_bins();
  TORCH_CHECK_VALUE(expect_equal(own, bins), "the plan for ", name, " has dim_size ",
                    c10::Join(" x ", own), ", but the call has ", c10::Join(" x ", bins), " bins");
  TORCH_CHECK_VALUE(expect(plan[1].sym_size(0).sym_eq(index.groups(bins) + 1)), "the plan for ",
                    name, " is damaged: its offsets do not fit its dim_size");
}

void check_on_device_of(std::string_view name, const Tensor& tensor, std::string_view other_name,
                        const Tensor& other) {
  TORCH_CHECK_VALUE(other.device() == tensor.device(), other_name, " must be on the device of ",
                    name, " (", tensor.device(), "), but is on ", other.device());
}

void check_on_device_of(std::string_view name, const Tensor& tensor, const IndexRef& index) {
  for (size_t part = 0; part < index.parts.size(); ++part) {
    if (index.parts[part].device() == tensor.device()) continue;
    check_on_device_of(name, tensor, index.name_of_part(part), index.parts[part]);
  }
}

}  // namespace torch_tileops::ops
