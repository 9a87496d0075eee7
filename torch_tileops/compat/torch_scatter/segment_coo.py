"""Reductions and look-ups along the last axis of an index. It need not be sorted."""

from torch import Tensor

from ._bins import Bins, bins_of_index, fit_index, resized
from ._checks import check_out_shape, check_segment_reduce, segment_dim
from ._public import public
from ._reductions import accumulate, extreme, gather_bins, store


@public
def segment_coo(
    src: Tensor,
    index: Tensor,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    """:func:`scatter` along axis ``index.dim() - 1``, for any ``reduce`` but ``"mul"``."""
    check_segment_reduce(reduce)
    bins = _segments(src, index, out, dim_size)
    # torch_scatter's own kernels differ in this way.
    return accumulate(src, bins, out, reduce, "floor" if src.is_cuda else "trunc")


@public
def segment_sum_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    """Each segment's sum."""
    return segment_coo(src, index, out, dim_size, "sum")


@public
def segment_mean_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    """Each segment's mean. Integers round towards zero on the CPU, and down on a GPU."""
    return segment_coo(src, index, out, dim_size, "mean")


@public
def segment_min_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    """Each segment's minimum and its first position, as in :func:`scatter_min`."""
    return extreme(src, _segments(src, index, out, dim_size), out, "min")


@public
def segment_max_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    """:func:`segment_min_coo` for the maximum."""
    return extreme(src, _segments(src, index, out, dim_size), out, "max")


segment_add_coo = segment_sum_coo


@public
def gather_coo(src: Tensor, index: Tensor, out: Tensor | None = None) -> Tensor:
    """The slices of ``src`` that ``index`` names along its last axis. It overwrites ``out``."""
    dim = segment_dim(src, "index", index, out)
    shape = resized(src, dim, index.size(dim))
    check_out_shape(out, shape)
    bins = Bins([fit_index(index, shape, dim)], dim, [src.size(dim)], "raise", None)
    return store(gather_bins(src, bins), out)


def _segments(src: Tensor, index: Tensor, out: Tensor | None, dim_size: int | None) -> Bins:
    return bins_of_index(src, index, segment_dim(src, "index", index, out), out, dim_size)
