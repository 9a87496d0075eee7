#include "ops/runtime/describe.h"

#include <c10/util/safe_numerics.h>

#include <algorithm>

#include "ops/checks/types.h"

namespace torch_tileops::ops {
namespace {

struct RawAxis {
  int64_t size = 1;
  bool is_reduced = false;
  int64_t stride[kOperands] = {};
};

using RawAxes = c10::SmallVector<RawAxis, 6>;

// 0 wherever the tensor broadcasts.
int64_t stride_of(const Tensor* tensor, int64_t axis) {
  if (tensor == nullptr || axis < 0 || axis >= tensor->dim()) return 0;
  return tensor->sizes()[axis] == 1 ? 0 : tensor->strides()[axis];
}

int64_t index_stride(const Shapes& shapes, const Tensor& part, int64_t entry_axis) {
  return stride_of(&part, entry_axis - (shapes.index_end - part.dim()));
}

int64_t index_size(const Shapes& shapes, TensorList index, int64_t entry_axis) {
  int64_t size = 1;
  for (const Tensor& part : index) {
    const int64_t axis = entry_axis - (shapes.index_end - part.dim());
    if (axis >= 0 && axis < part.dim() && part.sizes()[axis] != 1) size = part.sizes()[axis];
  }
  return size;
}

bool moves_index(const Shapes& shapes, TensorList index, int64_t entry_axis) {
  return std::any_of(index.begin(), index.end(), [&](const Tensor& part) {
    return index_stride(shapes, part, entry_axis) != 0;
  });
}

int64_t checked_product(int64_t a, int64_t b) {
  int64_t product = 0;
  TORCH_CHECK_VALUE(!c10::mul_overflows(a, b, &product),
                    "index and dim_size must describe fewer than 2^63 elements");
  return product;
}

void follow_messages(RawAxis& raw, int64_t axis, int64_t dim, const Operands& operands) {
  const MessageOperands& messages = *operands.messages;
  const int64_t source_axis = axis < dim ? axis : axis - 1 + std::ssize(messages.source_index);
  raw.stride[kValues] =
      axis == dim ? 0 : (operands.splits_complex ? 2 : 1) * stride_of(operands.values, source_axis);
  const Tensor& weight = messages.gate.size() > 2 ? messages.gate[2] : messages.weight;
  raw.stride[kWeight] = weight.defined() ? stride_of(&weight, axis - dim) : 0;
}

RawAxes raw_axes(const Shapes& shapes, TensorList index, const Operands& operands) {
  const int64_t reals = operands.splits_complex ? 2 : 1;
  RawAxes axes;
  if (operands.splits_complex) axes.push_back({2, false, {/*kValues=*/1, /*kTarget=*/1}});
  int64_t position_stride = 1;
  for (int64_t axis = std::ssize(shapes.entries) - 1; axis >= 0; --axis) {
    RawAxis raw = {shapes.entries[axis].expect_int(), shapes.is_reduced(axis)};
    raw.stride[kValues] = reals * stride_of(operands.values, axis);
    if (!raw.is_reduced) {
      const int64_t binned_axis =
          axis < shapes.dim ? axis : axis - shapes.entry_axes + std::ssize(index);
      raw.stride[kTarget] = reals * stride_of(operands.target, binned_axis);
    }
    if (operands.result != nullptr) raw.stride[kResult] = stride_of(operands.result, axis);
    if (operands.messages != nullptr) follow_messages(raw, axis, shapes.dim, operands);
    for (size_t part = 0; part < index.size(); ++part) {
      raw.stride[kIndex + part] = index_stride(shapes, index[part], axis);
    }
    if (moves_index(shapes, index, axis)) raw.stride[kPosition] = position_stride;
    position_stride = checked_product(position_stride, index_size(shapes, index, axis));
    if (raw.size != 1) axes.push_back(raw);
  }
  std::reverse(axes.begin(), axes.end());
  return axes;
}

// Whether `a` has the smaller stride, in the first operand that has two different ones.
bool moves_faster(const RawAxis& a, const RawAxis& b) {
  for (int operand = 0; operand < kOperands; ++operand) {
    if (operand != kValues && operand < kIndex) continue;
    const int64_t x = a.stride[operand];
    const int64_t y = b.stride[operand];
    if (x != 0 && y != 0 && x != y) return x < y;
  }
  return false;
}

// An insertion sort, since broadcasting makes moves_faster no strict order.
void sort_slowest_first(RawAxes& axes) {
  for (size_t i = 1; i < axes.size(); ++i) {
    for (size_t j = i; j > 0 && moves_faster(axes[j - 1], axes[j]); --j) {
      std::swap(axes[j - 1], axes[j]);
    }
  }
}

bool continues(const Axis& slow, const RawAxis& fast) {
  for (int operand = 0; operand < kOperands; ++operand) {
    if (slow.stride[operand] != fast.stride[operand] * fast.size) return false;
  }
  return true;
}

// Appends the axes of `raw` that are reduced, or those that are not, merging what it can.
AxisRange add_range(Layout& layout, int begin, c10::ArrayRef<RawAxis> raw, bool reduced) {
  int end = begin;
  int64_t total = 1;
  for (const RawAxis& axis : raw) {
    if (axis.is_reduced != reduced) continue;
    total = checked_product(total, axis.size);
    const bool merges = end > begin && continues(layout.axes[end - 1], axis);
    if (!merges) ++end;
    TORCH_CHECK_VALUE(end <= kMaxAxes, "the operands must have at most ", kMaxAxes,
                      " axes that do not merge in memory; make them contiguous");
    Axis& last = layout.axes[end - 1];
    last.size = Divisor(axis.size * (merges ? last.size.value() : 1));
    std::copy_n(axis.stride, kOperands, last.stride);
  }
  return {begin, end, Divisor(total)};
}

void add_parts(Layout& layout, const Shapes& shapes, TensorList index, const Operands& operands) {
  layout.part_count = static_cast<int>(index.size());
  int64_t bins = 1;
  for (int number = 0; number < layout.part_count; ++number) {
    const int64_t size = shapes.bins[number].expect_int();
    layout.parts[number] = IndexPart::of(
        buffer_of(index[number]), size,
        (operands.splits_complex ? 2 : 1) * stride_of(operands.target, shapes.dim + number));
    bins = checked_product(bins, size);
  }
  layout.bins = Divisor(bins);
}

Layout lay_out(RawAxes axes, const Shapes& shapes, TensorList index, const Operands& operands) {
  const auto is_reduced = [](const RawAxis& axis) { return axis.is_reduced; };
  if (!operands.keeps_order) sort_slowest_first(axes);
  if (std::none_of(axes.begin(), axes.end(), is_reduced)) axes.insert(axes.begin(), {1, true});
  const size_t first_inner = axes.rend() - std::find_if(axes.rbegin(), axes.rend(), is_reduced);
  const c10::ArrayRef<RawAxis> sorted(axes);

  Layout layout;
  layout.outer = add_range(layout, 0, sorted.slice(0, first_inner), false);
  layout.walk = add_range(layout, layout.outer.end, sorted, true);
  layout.inner = add_range(layout, layout.walk.end, sorted.slice(first_inner), false);
  checked_product(layout.length(),
                  checked_product(layout.outer.size.value(), layout.inner.size.value()));
  add_parts(layout, shapes, index, operands);
  return layout;
}

// An operand of the entries, and how many more axes follow theirs in it.
struct EntryOperand {
  int operand;
  const Tensor& tensor;
  int64_t trailing_axes = 0;
};

Layout walk_coordinates(const Shape& entries, const Shape& sizes, const Tensor& target,
                        TensorList index, std::initializer_list<EntryOperand> operands) {
  const int64_t rank = std::ssize(entries);
  RawAxes axes;
  for (int64_t axis = 0; axis < rank; ++axis) {
    RawAxis raw = {entries[axis].expect_int(), /*is_reduced=*/true};
    const auto follow = [&](const EntryOperand& entry) {
      if (!entry.tensor.defined()) return;
      raw.stride[entry.operand] =
          stride_of(&entry.tensor, axis - rank + entry.tensor.dim() - entry.trailing_axes);
    };
    std::ranges::for_each(operands, follow);
    for (int part = 0; part < std::ssize(index); ++part) follow({kIndex + part, index[part]});
    if (raw.size != 1) axes.push_back(raw);
  }
  if (axes.empty()) axes.push_back({1, true});
  Layout layout;
  layout.walk = add_range(layout, 0, axes, true);
  layout.inner = {layout.walk.end, layout.walk.end};
  add_parts(layout, {entries, sizes}, index, {nullptr, &target});
  return layout;
}

}  // namespace

Layout describe_coordinates(const Shape& entries, const Tensor& target, TensorList index,
                            const Tensor& values, const Tensor& expected, const Tensor& mask) {
  const Shape sizes(target.sym_sizes().begin(), target.sym_sizes().end());
  return walk_coordinates(entries, sizes, target, index,
                          {{kValues, values}, {kExpected, expected}, {kMask, mask}});
}

TileSpace describe_tiles(const Tiling& tiling, const Tensor& target, TensorList tile_index,
                         const Tensor& tiles, const Tensor& mask) {
  TileSpace space;
  Shape sites;
  int64_t lines = 1;
  const int64_t rank = target.dim();
  for (int64_t axis = 0; axis < rank; ++axis) {
    const int64_t extent = tiling.tile[axis].expect_int();
    const int64_t step = tiling.step[axis].expect_int();
    space.axes[axis] = {target.size(axis), step, (extent - 1) / step, Divisor(extent),
                        tiles.stride(axis - rank)};
    sites.push_back(space.axes[axis].overhang + (target.size(axis) - 1) / step + 1);
    if (axis + 1 < rank) lines *= extent;
  }
  space.lines = Divisor(lines);
  space.mask = mask.defined() ? mask.const_data_ptr<bool>() : nullptr;
  space.layout = walk_coordinates(tiling.batch, sites, target, tile_index,
                                  {{kValues, tiles, rank}, {kMask, mask}});
  return space;
}

Layout describe(const Shapes& shapes, TensorList index, const Operands& operands) {
  return lay_out(raw_axes(shapes, index, operands), shapes, index, operands);
}

Messages describe_messages(const Shapes& shapes, const Operands& operands) {
  const MessageOperands& given = *operands.messages;
  const Tensor& source = *operands.values;
  Messages messages;
  for (const Tensor& part : given.source_index) {
    const int64_t axis = shapes.dim + messages.part_count;
    messages.parts[messages.part_count++] = {
        buffer_of(part), part.stride(0), source.size(axis),
        (operands.splits_complex ? 2 : 1) * stride_of(&source, axis)};
  }
  const auto gate_at = [&](size_t i) {
    return i < given.gate.size() ? buffer_of(given.gate[i]) : Buffer{};
  };
  if (given.weight.defined()) messages.weight = buffer_of(given.weight);
  messages.gate = {gate_at(0), gate_at(1), gate_at(2), given.is_transposed, given.rectifies};
  if (given.constant.defined()) messages.gate.constant = buffer_of(given.constant);
  return messages;
}

Layout describe_index(const Shapes& shapes, TensorList index) {
  Shapes own = shapes;
  for (int64_t axis = 0; axis < std::ssize(own.entries); ++axis) {
    const int64_t size = index_size(shapes, index, axis);
    own.entries[axis] = moves_index(shapes, index, axis) ? size : std::min<int64_t>(size, 1);
  }
  RawAxes axes = raw_axes(own, index, {});
  for (RawAxis& axis : axes) axis.is_reduced = true;
  return lay_out(std::move(axes), own, index, {});
}

Buffer buffer_of(const Tensor& tensor) {
  return {const_cast<void*>(tensor.const_data_ptr()), kernel_type(tensor.scalar_type())};
}

Numbers numbers_of(const Tensor& tensor) {
  return {const_cast<void*>(tensor.const_data_ptr()), tensor.scalar_type() == at::kLong};
}

}  // namespace torch_tileops::ops
