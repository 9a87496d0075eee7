"""Turns torch_scatter's ``index`` and ``indptr`` into what the operators take."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..._arguments import integer
from ..._library import ops
from .._recording import is_recording, is_scripting, is_tracing
from ._checks import check_out_shape, check_tensors, segment_dim, wrap_dim
from .utils import aligned, aligned_shape


class Bins(NamedTuple):
    """Which bin each entry along ``dim`` belongs to, in the operators' terms.

    In a recorded graph the index is int64 and has the rank of the entries, and there is no plan.
    """

    parts: list[Tensor]
    dim: int
    sizes: list[int]
    out_of_range: str
    plan: list[Tensor] | None


def resized(src: Tensor, dim: int, size: int) -> list[int]:
    shape = list(src.shape)
    shape[dim] = size
    return shape


def bins_of_index(
    src: Tensor,
    index: Tensor,
    dim: int,
    out: Tensor | None,
    dim_size: int | None,
    is_sum: bool = False,
) -> Bins:
    """The ``out`` of a sum may be larger than ``src`` on every axis, as in ``scatter_add_``."""
    check_tensors(src, "index", index, out)
    if not is_scripting():
        dim = integer("dim", dim)
        dim_size = None if dim_size is None else _as_size(dim_size)
    dim = wrap_dim(dim, src)
    fitted = fit_index(index, list(src.shape), dim)
    if out is not None:
        size = out.size(dim)
        if not is_sum:
            check_out_shape(out, resized(src, dim, size))
        elif not (is_scripting() or is_recording()):
            fitted = _fit_to_larger_out(fitted, src, dim, out)
    elif dim_size is not None:
        size = dim_size
    else:
        size = _infer_size(index)
    return Bins([fitted], dim, [size], "raise", None)


def _infer_size(index: Tensor) -> int:
    """The largest index plus one, or 0 if there is none."""
    if is_scripting() or is_recording():
        return _recorded_largest(index.long() + 1)
    size: int = ops.infer_dim_size(index)
    return size


def largest_offset(indptr: Tensor) -> int:
    if is_scripting() or is_recording():
        return _recorded_largest(indptr.long())
    return max(_infer_size(indptr) - 1, 0)


def bins_of_indptr(src: Tensor, indptr: Tensor, dim: int, length: int) -> Bins:
    """The segments of ``length`` entries. Entries outside all of them are left out."""
    if is_scripting() or is_recording():
        return _recorded_segments(src, indptr, dim, length)
    if indptr.size(dim) == 0:
        indptr = indptr.new_zeros(resized(indptr, dim, 1))
    sizes = [indptr.size(dim) - 1]
    if _are_ones(list(indptr.shape[:dim])):
        index, order, offsets = ops.plan_from_offsets(indptr.flatten(), length)
        return Bins([index], dim, sizes, "skip", [order, offsets])
    batch = list(src.shape[:dim])
    _check_expands("indptr", indptr, list(indptr.shape[:dim]), batch)
    index = _index_of_batched(indptr, length).expand(batch + [length])  # noqa: RUF005 (TorchScript)
    return Bins([index], dim, sizes, "skip", None)


def segments_to_reduce(src: Tensor, indptr: Tensor, out: Tensor | None) -> Bins:
    dim = segment_dim(src, "indptr", indptr, out)
    bins = bins_of_indptr(src, indptr, dim, src.size(dim))
    check_out_shape(out, resized(src, dim, bins.sizes[0]))
    return bins


def fit_index(index: Tensor, shape: list[int], dim: int) -> Tensor:
    """A view of ``index`` for entries of ``shape``, of the lowest rank that the operators take.

    The fewer axes it has, the fewer counts a mean and its gradient need.
    """
    if is_scripting() or is_recording():
        index = aligned(_recorded_numbers("index", index), len(shape), dim)
        return index.expand(resized(index, dim, shape[dim]))
    sizes = aligned_shape(index, len(shape), dim)
    # A compiler cannot compare sizes that depend on data, so there `expand` checks them.
    if not torch.compiler.is_compiling():
        if index.dim() == 1 and sizes[dim] == shape[dim]:
            return index
        _check_expands("index", index, sizes, shape)
    first, end = 0, len(shape)
    if _are_ones(sizes[dim + 1 :]):
        first, end = dim if _are_ones(sizes[:dim]) else 0, dim + 1
    return index.view(sizes[first:end]).expand(shape[first:end])


def _as_size(dim_size: Any) -> int:
    if isinstance(dim_size, Tensor) and is_recording():
        return _recorded_size(dim_size.reshape([]))
    size: int = integer("dim_size", dim_size)
    return size


def _fit_to_larger_out(index: Tensor, src: Tensor, dim: int, out: Tensor) -> Tensor:
    shape = resized(src, dim, out.size(dim))
    if list(out.shape) == shape:
        return index
    if any(has < needs for has, needs in zip(out.shape, shape, strict=True)):
        raise ValueError(f"out must have shape {shape} or more, but has shape {list(out.shape)}")
    return aligned(index, src.dim(), dim).expand_as(src)


def _are_ones(sizes: list[int]) -> bool:
    return all(size == 1 for size in sizes)


def _check_expands(name: str, index: Tensor, sizes: list[int], shape: list[int]) -> None:
    for axis, size in enumerate(sizes):
        if size != shape[axis] and size != 1:
            raise ValueError(
                f"{name} must have size {shape[axis]} or 1 for axis {axis} of src, but has shape "
                f"{list(index.shape)}"
            )


def _index_of_batched(indptr: Tensor, length: int) -> Tensor:
    """Each entry's segment within its row of ``indptr``, or a number out of range if it has none.

    The rows, laid end to end, are one list of offsets with a spare segment after each row.
    """
    rows = indptr.flatten(0, -2)
    count, width = rows.size(0), rows.size(1)
    row = torch.arange(count, device=rows.device).unsqueeze(1)
    # The look-up checks each offset against its own row's length, which the sum would hide.
    positions = torch.arange(length + 1, device=rows.device)
    offsets = ops.gather(positions, 0, [rows], True) + row * length
    offsets = torch.cat([offsets.flatten(), offsets.new_full([1], count * length)])
    index: Tensor = ops.plan_from_offsets(offsets, count * length)[0]
    index = index.view(count, length) - (row * width).to(index.dtype)
    return index.view(resized(indptr, -1, length))


def _recorded_size(size: Tensor) -> int:
    if not is_scripting():
        # A trace holds sizes as tensors, and an export as symbols. `int` would freeze either.
        free: Any = size if is_tracing() else size.item()
        return free  # type: ignore[no-any-return]
    return int(size)


def _recorded_largest(numbers: Tensor) -> int:
    """0 if there are none."""
    return _recorded_size(torch.cat([numbers.reshape(-1), numbers.new_zeros([1])]).max())


def _recorded_numbers(name: str, index: Tensor) -> Tensor:
    if index.is_floating_point() or index.is_complex() or index.dtype == torch.bool:
        raise TypeError(f"{name} must be of an integer type, but is {index.dtype}")
    return index.long()


def _recorded_segments(src: Tensor, indptr: Tensor, dim: int, length: int) -> Bins:
    """An entry's segment is one less than the number of offsets at or before it."""
    offsets = _recorded_numbers("indptr", indptr)
    # Offsets that decrease are moved out of range, where the sum below refuses them.
    previous = torch.cat([offsets[..., :1], offsets[..., :-1]], dim)
    places = offsets + (offsets < previous).long() * (length + 1)
    marks = offsets.new_zeros(resized(offsets, dim, length + 1))
    marks = marks.scatter_add(dim, places, torch.ones_like(places))
    index = marks.cumsum(dim)[..., :-1] - 1
    segments = offsets[..., 1:].size(dim)
    return Bins([aligned(index, src.dim(), dim)], dim, [segments], "skip", None)
