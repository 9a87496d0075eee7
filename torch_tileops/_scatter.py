"""Scatter, gather and counting. docs/reference.md has the rules that they share."""

import torch
from torch import Tensor

from ._arguments import Index, Number, Size, dim_sizes, index_parts, integer, number, require
from ._library import ops

_scatter = ops.scatter.default
_scatter_reduce = ops.scatter_reduce.default
_scatter_reduce_in_place = ops.scatter_reduce_.default
_gather = ops.gather.default
_bincount = ops.bincount.default

_REDUCE = "a string such as 'sum', 'mean', 'prod', 'amax' or 'amin'"
_OUT_OF_RANGE = "'raise' or 'skip'"


def scatter(
    src: Tensor,
    index: Index,
    dim: int = 0,
    dim_size: Size = None,
    reduce: str = "sum",
    *,
    fill_value: Number | None = None,
    dtype: torch.dtype | None = None,
    out_of_range: str = "raise",
) -> Tensor:
    """Reduces ``src`` into the bins that ``index`` names along ``dim``.

    Args:
        src: The values.
        index: An integer tensor of any width: 1-D (a bin per slice), of rank ``dim + 1`` (a bin per
            trailing slice) or of ``src``'s rank (a bin per element; the two broadcast). Or a tuple
            of tensors, for bins with several axes.
        dim: The axis of ``src`` that the bins replace; for a tuple, the first of them.
        dim_size: The number of bins, one per part of a tuple. ``None`` takes the largest index plus
            one, and waits for the GPU.
        reduce: ``"sum"``, ``"mean"``, ``"prod"``, ``"amax"`` or ``"amin"``.
        fill_value: What empty bins hold: by default 0, and 1 for ``"prod"``.
        dtype: A wider type for the result.
        out_of_range: ``"raise"`` an ``IndexError`` (on a GPU later, see :func:`synchronize`), or
            ``"skip"`` the element.

    Example:
        >>> index = torch.tensor([2, 0, 2], dtype=torch.int8)
        >>> scatter(torch.tensor([1.0, 2.0, 4.0]), index)
        tensor([2., 0., 5.])
    """
    require("src", src, Tensor, "a tensor")
    require("reduce", reduce, str, _REDUCE)
    require("out_of_range", out_of_range, str, _OUT_OF_RANGE)
    if dtype is not None:
        require("dtype", dtype, torch.dtype, "a torch.dtype")
    if fill_value is not None:
        fill_value = number("fill_value", fill_value)
    parts, is_tuple = index_parts(index)
    dim, sizes = integer("dim", dim), dim_sizes(dim_size, parts)
    result: Tensor = _scatter(
        src, parts, dim, sizes, reduce, is_tuple, fill_value, dtype, out_of_range
    )
    return result


def _reduce_arguments(
    input: Tensor,
    dim: int,
    index: Index,
    src: Tensor,
    reduce: str,
    include_self: bool,
    out_of_range: str,
) -> tuple[object, ...]:
    require("input", input, Tensor, "a tensor")
    require("src", src, Tensor, "a tensor")
    require("reduce", reduce, str, _REDUCE)
    require("include_self", include_self, bool, "a bool")
    require("out_of_range", out_of_range, str, _OUT_OF_RANGE)
    parts, is_tuple = index_parts(index)
    return input, integer("dim", dim), parts, src, reduce, is_tuple, include_self, out_of_range


def scatter_reduce(
    input: Tensor,
    dim: int,
    index: Index,
    src: Tensor,
    reduce: str,
    *,
    include_self: bool = True,
    out_of_range: str = "raise",
) -> Tensor:
    """Reduces ``src`` into a copy of ``input``, as :func:`torch.scatter_reduce` does.

    It takes every index form of :func:`scatter`, but does not broadcast: an index of ``src``'s rank
    may be smaller than ``src``. Empty bins keep ``input``. With ``include_self``, ``input`` is one
    more value in each bin, and ``reduce`` may also be ``"sub"`` or, for floats, ``"div"``.

    Example:
        >>> index = torch.tensor([0, 0, 2], dtype=torch.uint8)
        >>> scatter_reduce(torch.tensor([9, 9, 9]), 0, index, torch.tensor([1, 2, 4]), "sub")
        tensor([6, 9, 5])
    """
    result: Tensor = _scatter_reduce(
        *_reduce_arguments(input, dim, index, src, reduce, include_self, out_of_range)
    )
    return result


def scatter_reduce_(
    input: Tensor,
    dim: int,
    index: Index,
    src: Tensor,
    reduce: str,
    *,
    include_self: bool = True,
    out_of_range: str = "raise",
) -> Tensor:
    """:func:`scatter_reduce` in place. Returns ``input``.

    ``input`` must not overlap itself, ``src`` or ``index``. It is not atomic against other streams.
    """
    _scatter_reduce_in_place(
        *_reduce_arguments(input, dim, index, src, reduce, include_self, out_of_range)
    )
    return input


def gather(
    input: Tensor, dim: int, index: Index, *, fill_value: Number = 0, out_of_range: str = "raise"
) -> Tensor:
    """Reads the bins of ``input`` that ``index`` names: the reverse of :func:`scatter`.

    An index of ``input``'s rank works as in :func:`torch.gather`, a 1-D one as in
    :func:`torch.index_select`, and a tuple as in ``input[index]``. Entries that are left out get
    ``fill_value``.

    Example:
        >>> index = torch.tensor([1, -1, 0], dtype=torch.int8)
        >>> gather(torch.tensor([5, 7]), 0, index, fill_value=9, out_of_range="skip")
        tensor([7, 9, 5])
    """
    require("input", input, Tensor, "a tensor")
    require("out_of_range", out_of_range, str, _OUT_OF_RANGE)
    parts, is_tuple = index_parts(index)
    dim, fill_value = integer("dim", dim), number("fill_value", fill_value)
    result: Tensor = _gather(input, dim, parts, is_tuple, fill_value, out_of_range)
    return result


def bincount(index: Index, dim_size: Size = None, *, out_of_range: str = "raise") -> Tensor:
    """Counts the elements of ``index``, of any shape, per bin, as int64.

    A tuple gives a table with one axis per part, such as a confusion matrix.

    Example:
        >>> bincount(torch.tensor([0, 3, 3], dtype=torch.uint8))
        tensor([1, 0, 0, 2])
    """
    require("out_of_range", out_of_range, str, _OUT_OF_RANGE)
    parts, _ = index_parts(index)
    result: Tensor = _bincount(parts, dim_sizes(dim_size, parts), out_of_range)
    return result


def synchronize(device: torch.device | str | int | None = None) -> None:
    """Waits for a GPU, and raises the ``IndexError`` of its first uncollected bad index, once.

    ``None`` stands for every GPU that these ops have run on. On the CPU there is nothing to do.
    Inside compiled code it may run ahead of other calls, so call it after a compiled function.
    """
    if isinstance(device, int):
        device = torch.device("cuda", device)
    elif isinstance(device, str):
        try:
            device = torch.device(device)
        except RuntimeError:
            raise ValueError(f"device must be like 'cuda:0' or 'cpu', but is {device!r}") from None
    elif device is not None:
        require("device", device, torch.device, "a torch.device, a string, an int or None")
    ops.synchronize.default(device)
