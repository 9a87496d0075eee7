#include "core/reducers.h"
#include "gpu/runtime/limits.h"
#include "gpu/scatter/vector/vector.h"

namespace torch_tileops::gpu {

std::optional<VectorShape> fit_vector(const Scatter& call) {
  const Layout& layout = call.layout;
  if (!sums_floats(call) || !is_float(call.values.type) || width_of(call.target.type) == 8 ||
      !layout.fits_32_bits() || Numbers::need_64_bits(layout.cells()) || layout.inner.rank() != 1 ||
      layout.axes[layout.inner.begin].moves_index()) {
    return std::nullopt;
  }
  const int64_t inner = layout.inner.size.value();
  VectorShape shape = {
      fit_cells(call, sizeof(float), tileops::div_ceil<int64_t>(inner, kValuePack))};
  if (inner % kValuePack != 0) shape.is_direct = shape.finishes_packs = false;
  return shape;
}

}  // namespace torch_tileops::gpu
