"""Reductions and look-ups by offsets: segment ``s`` is ``indptr[..., s]:indptr[..., s + 1]``."""

import torch
from torch import Tensor

from .._recording import is_recording, is_scripting
from ._bins import bins_of_indptr, largest_offset, resized, segments_to_reduce
from ._checks import can_compare_sizes, check_out_shape, check_segment_reduce, segment_dim
from ._public import public
from ._reductions import accumulate, extreme, gather_bins, store
from .utils import broadcast


@public
def segment_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None, reduce: str = "sum"
) -> Tensor:
    """Reduces the segments of ``src`` along axis ``indptr.dim() - 1``.

    Args:
        src: The values. Those outside every segment are left out.
        indptr: Offsets of any integer width. Its other axes broadcast to the first axes of ``src``.
        out: Gets the result. What it held takes no part.
        reduce: ``"sum"``, ``"add"``, ``"mean"``, ``"min"`` or ``"max"``.
    """
    check_segment_reduce(reduce)
    return store(accumulate(src, segments_to_reduce(src, indptr, out), None, reduce, "trunc"), out)


@public
def segment_sum_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """Each segment's sum."""
    return segment_csr(src, indptr, out, "sum")


@public
def segment_mean_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """Each segment's mean. Integers round towards zero."""
    return segment_csr(src, indptr, out, "mean")


@public
def segment_min_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Each segment's minimum and its first position, as in :func:`scatter_min`."""
    return _extreme(src, indptr, out, "min")


@public
def segment_max_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """:func:`segment_min_csr` for the maximum."""
    return _extreme(src, indptr, out, "max")


segment_add_csr = segment_sum_csr


@public
def gather_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """Repeats each slice of ``src`` over its segment. Entries outside them keep ``out``, or are 0.

    Without ``out`` the length is the largest offset, and reading that waits for the GPU.
    """
    dim = segment_dim(src, "indptr", indptr, out)
    if can_compare_sizes():
        segments = max(indptr.size(dim) - 1, 0)
        if src.size(dim) != segments:
            raise ValueError(
                f"src must have one slice per segment of indptr ({segments}) along axis {dim}, but "
                f"has shape {list(src.shape)}"
            )
    if out is None:
        return gather_bins(src, bins_of_indptr(src, indptr, dim, largest_offset(indptr)))
    check_out_shape(out, resized(src, dim, out.size(dim)))
    span = out
    if not is_scripting():
        span, indptr = _span(out, indptr, dim)
    bins = bins_of_indptr(src, indptr, dim, span.size(dim))
    index = bins.parts[0]
    is_inside = broadcast((index >= 0) & (index < bins.sizes[0]), span, dim)
    store(torch.where(is_inside, gather_bins(src, bins), span), span)
    return out


def _span(out: Tensor, indptr: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    """The part of ``out`` that the segments cover, and their offsets within it.

    It is all of ``out`` on a GPU, which would have to be waited for, and in a graph.
    """
    if not indptr.is_cpu or is_recording() or torch.compiler.is_compiling():
        return out, indptr
    end = min(largest_offset(indptr), out.size(dim))
    start = max(end - largest_offset(end - indptr.long()), 0)
    return out.narrow(dim, start, end - start), indptr.long() - start


def _extreme(src: Tensor, indptr: Tensor, out: Tensor | None, reduce: str) -> tuple[Tensor, Tensor]:
    values, arg = extreme(src, segments_to_reduce(src, indptr, out), None, reduce)
    return store(values, out), arg
