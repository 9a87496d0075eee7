// The stock ops that read their first argument through an index.
#include "ops/checks/types.h"
#include "ops/overrides/gains.h"
#include "ops/overrides/offers.h"

namespace torch_tileops::ops::overrides {
namespace {

struct LookUp {
  Stock stock;
  int64_t dim;
  c10::SmallVector<Tensor, 2> index;
  at::DimVector shape;
  int64_t width;
};

Offer offer_look_up(const StockCall& call, LookUp look_up) {
  const Tensor& input = call.tensor(0);
  if (!is_among(input.scalar_type(), Types::kValues) || input.scalar_type() == at::kComplexHalf)
    return Verdict::kType;
  if (!call.fits_out(look_up.shape)) return Verdict::kUnusual;
  const int64_t elements = c10::multiply_integers(look_up.shape);
  // Along the first axis, the CPU's stock gather copies whole rows.
  const bool copies_rows = look_up.stock == Stock::kGather && look_up.dim == 0 && !call.is_on_gpu();
  const Stock rival = copies_rows ? Stock::kIndexSelect : look_up.stock;
  if (!gains(call, {rival, elements, look_up.width, input.numel()})) return Verdict::kNoGain;
  return [&call, &input, look_up = std::move(look_up)] {
    const IndexRef index = {look_up.index, /*is_tuple=*/look_up.stock != Stock::kGather};
    const Tensor table = index.is_tuple ? input : corner_of(input, look_up.shape, look_up.dim);
    const Shapes shapes = gather_shapes(table, index, look_up.dim);
    return with_runner(call, shapes, index, look_up.stock == Stock::kIndex, [&](Runner& runner) {
      const Tensor result = call.result(look_up.shape);
      // Kernels write a contiguous result.
      const Tensor dense = result.is_contiguous() ? result : result.new_empty(look_up.shape);
      runner.gather(dense, table, 0);
      return dense.is_same(result) ? result : result.copy_(dense);
    });
  };
}

}  // namespace

Offer gather(const StockCall& call) {
  const Tensor &input = call.tensor(0), &index = call.tensor(2);
  const int64_t dim = axis_of(input, call.integer(1));
  if (dim < 0 || !covers(input, index.sizes(), dim)) return Verdict::kUnusual;
  return offer_look_up(
      call,
      {Stock::kGather, dim, {index}, at::DimVector(index.sizes()), width_sharing(index, dim)});
}

Offer index_select(const StockCall& call) {
  const Tensor &input = call.tensor(0), &index = call.tensor(2);
  const int64_t dim = axis_of(input, call.integer(1));
  if (dim < 0 || index.dim() != 1) return Verdict::kUnusual;
  at::DimVector shape(input.sizes());
  shape[dim] = index.numel();
  return offer_look_up(call, {Stock::kIndexSelect, dim, {index}, shape, width_after(input, dim)});
}

Offer index(const StockCall& call) {
  const Tensor& input = call.tensor(0);
  const Subscript subscript(input, call.arguments[1]);
  if (subscript.verdict != Verdict::kTaken) return subscript.verdict;
  // The stock result has its axes in the memory order of the operands.
  const auto falls = [](const Tensor& tensor) {
    int64_t least = std::numeric_limits<int64_t>::max();
    for (int64_t axis = 0; axis < tensor.dim(); ++axis) {
      if (tensor.size(axis) == 1 || tensor.stride(axis) == 0) continue;
      if (tensor.stride(axis) >= least) return false;
      least = tensor.stride(axis);
    }
    return true;
  };
  if (!falls(input) || !std::ranges::all_of(subscript.parts, falls)) return Verdict::kUnusual;
  return offer_look_up(call, {Stock::kIndex, subscript.dim, subscript.parts,
                              at::DimVector(subscript.entries), subscript.width});
}

// With a wide index, the stock op comes to index_select.
Offer embedding(const StockCall& call) {
  const Tensor &table = call.tensor(0), &index = call.tensor(1);
  if (!call.needs_no_gain) return Verdict::kNoReduction;
  if (table.dim() != 2) return Verdict::kUnusual;
  at::DimVector shape(index.sizes());
  shape.push_back(table.size(1));
  return offer_look_up(call, {Stock::kIndexSelect, 0, {index}, shape, table.size(1)});
}

}  // namespace torch_tileops::ops::overrides
