"""The softmax of each element among those of its bin.

Under autocast the operators give float32 on a GPU, where torch_scatter keeps the type of ``src``.
"""

from torch import Tensor

from ...._library import ops
from ..._recording import is_recording, is_scripting
from .. import _stock
from .._bins import bins_of_index
from .._checks import check_floats
from .._public import public
from .._reductions import editable


@public
def scatter_softmax(
    src: Tensor, index: Tensor, dim: int = -1, dim_size: int | None = None
) -> Tensor:
    """Each element's share of its bin. A bin that holds only -inf gives 0."""
    bins = bins_of_index(src, index, dim, None, dim_size)
    check_floats(src)
    if is_scripting() or is_recording():
        return _stock.softmax(src, bins)
    return editable(ops.scatter_softmax(src, bins.parts, bins.dim, bins.sizes), src.dtype)


@public
def scatter_log_softmax(
    src: Tensor, index: Tensor, dim: int = -1, eps: float = 1e-12, dim_size: int | None = None
) -> Tensor:
    """The logarithm of :func:`scatter_softmax`. It is stable without ``eps``, and ignores it."""
    bins = bins_of_index(src, index, dim, None, dim_size)
    check_floats(src)
    if is_scripting() or is_recording():
        return _stock.log_softmax(src, bins)
    return editable(ops.scatter_log_softmax(src, bins.parts, bins.dim, bins.sizes), src.dtype)
