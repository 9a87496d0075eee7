"""The standard deviation of each bin."""

from torch import Tensor

from ...._library import ops
from ..._recording import is_recording, is_scripting
from .. import _stock
from .._bins import Bins, bins_of_index
from .._checks import check_tensors
from .._public import public
from .._reductions import count_entries, editable, store


@public
def scatter_std(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    unbiased: bool = True,
) -> Tensor:
    """Each bin's standard deviation, or 0 if it has fewer than two entries.

    ``out`` adds to the sum of squared deviations, and gets the result.
    """
    check_tensors(src, "index", index, None)
    values = src if src.is_floating_point() else src * 1.0
    bins = bins_of_index(values, index, dim, out, dim_size)
    correction = 1 if unbiased else 0
    if out is None:
        return _std(values, bins, correction)
    # A variance may leave the range of a type that holds its root.
    divisor = (count_entries(src, bins) - correction).clamp_min(1)
    variance = _variance(values.double(), bins, correction) + out.double() / divisor
    is_flat = variance == 0  # where the root's slope is infinite
    return store(variance.masked_fill(is_flat, 1).sqrt().masked_fill(is_flat, 0), out)


def _std(src: Tensor, bins: Bins, correction: int) -> Tensor:
    if is_scripting() or is_recording():
        return _stock.std(src, bins, correction)
    src = editable(src, src.dtype)
    std: Tensor = ops.scatter_std(src, bins.parts, bins.dim, bins.sizes, False, correction)
    return std


def _variance(src: Tensor, bins: Bins, correction: int) -> Tensor:
    if is_scripting() or is_recording():
        return _stock.std(src, bins, correction) ** 2
    src = editable(src, src.dtype)
    variance: Tensor = ops.scatter_var(src, bins.parts, bins.dim, bins.sizes, False, correction)
    return variance
