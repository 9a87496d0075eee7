"""Reducing and counting entries by bin."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from .._arguments import Number, OutOfRange, Reduce, ReduceInto
from .._calls import DimSize, Index, caller, is_distributed
from .._library import ops
from .._plan import Plan
from .._torch_internals import without_python_wrapper

_scatter: Callable[..., Tensor] = caller("scatter")
_plain_scatter = without_python_wrapper(ops._plain_scatter.default)
_scatter_messages: Callable[..., Tensor] = caller("scatter_messages")
_steps_of_own_slices = caller("_own_slices")
_scatter_reduce: Callable[..., Tensor] = caller("scatter_reduce")
_scatter_reduce_in_place = caller("scatter_reduce_")
_plain_in_place = without_python_wrapper(ops._plain_scatter_reduce_.default)
_bincount: Callable[..., Tensor] = caller("bincount")
_count_plan: Callable[..., Tensor] = caller("_count_plan")


def scatter(
    src: Tensor,
    index: Index,
    dim: int = 0,
    dim_size: DimSize = None,
    reduce: Reduce = "sum",
    *,
    fill_value: Number | None = None,
    dtype: torch.dtype | None = None,
    src_index: Index | None = None,
    weight: Tensor | None = None,
    out_of_range: OutOfRange = "raise",
    deterministic: bool | None = None,
) -> Tensor:
    """Reduces ``src`` into the bins that ``index`` names along ``dim``.

    Args:
        src: The values.
        index: An integer tensor of any width: 1-D (a bin per slice), of rank ``dim + 1`` (a bin per
            trailing slice) or of ``src``'s rank (a bin per element; the two broadcast). Or a tuple
            of tensors, for bins with several axes. Or a :class:`Plan`.
        dim: The axis of ``src`` that the bins replace; for a tuple, the first of them.
        dim_size: The number of bins, one per part of a tuple. ``None`` takes the largest index plus
            one, and waits for the GPU.
        reduce: ``"sum"``, ``"mean"``, ``"prod"``, ``"amax"`` or ``"amin"``.
        fill_value: What empty bins hold: by default 0, and 1 for ``"prod"``.
        dtype: A wider type for the result.
        src_index: Makes entry ``e`` of a 1-D index bring ``src.select(dim, src_index[e])``. It is
            1-D, a tuple of 1-D parts, or a plan.
        weight: Scales each entry of a 1-D index. It is ``[E]``, or also has the first axes of
            ``src`` after ``dim``. With either of the two, the entries are never stored.
        out_of_range: ``"raise"`` an ``IndexError``, or ``"skip"`` the element. A GPU raises at the
            host's next blocking read, such as ``item`` or ``cpu``, or at :func:`synchronize`.
        deterministic: Whether the result and its gradients have the same bits on every run.
            ``None`` follows :func:`torch.use_deterministic_algorithms`.

    Example:
        >>> index = torch.tensor([2, 0, 2], dtype=torch.int8)
        >>> scatter(torch.tensor([1.0, 2.0, 4.0]), index)
        tensor([2., 0., 5.])
    """
    # A small call spends most of its time on its arguments, so the commonest form skips that.
    if (
        type(index) is type(src) is Tensor
        and type(dim) is type(dim_size) is int
        and type(reduce) is str
        and (fill_value is None and dtype is None and deterministic is None)
        and (src_index is None and weight is None)
        and out_of_range == "raise"
        and not is_dynamo_compiling()
        and abs(dim) + abs(dim_size) < 2**62
    ):
        return _plain_scatter(src, index, dim, dim_size, reduce)

    options = dim, dim_size, reduce, fill_value, dtype, out_of_range, deterministic
    if src_index is None and weight is None:
        return _scatter(src, index, *options)
    if src_index is None:
        src_index = _own_slices(src, index, dim)
    return _scatter_messages(src, index, src_index, weight, *options)


class _OwnSlices(Plan):
    def _check_if_changed(self) -> None:
        """Nobody else holds its tensors."""


def _own_slices(src: Tensor, index: Index, dim: int) -> Plan:
    """The `src_index` by which each entry brings the slice at its own position."""
    part: Any = index.index if isinstance(index, Plan) else index
    part = part[0] if isinstance(part, (tuple, list)) and part else part
    steps = _steps_of_own_slices(src, part, dim)
    if is_distributed(part):  # DTensors do not mix with plain tensors.
        steps = part.from_local(steps, part.device_mesh, run_check=False)
    positions = steps[:-1]
    return _OwnSlices(positions, positions, steps)


def scatter_reduce(
    input: Tensor,
    dim: int,
    index: Index,
    src: Tensor,
    reduce: ReduceInto,
    *,
    include_self: bool = True,
    out_of_range: OutOfRange = "raise",
    deterministic: bool | None = None,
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
    return _scatter_reduce(
        input, dim, index, src, reduce, include_self, out_of_range, deterministic
    )


def scatter_reduce_(
    input: Tensor,
    dim: int,
    index: Index,
    src: Tensor,
    reduce: ReduceInto,
    *,
    include_self: bool = True,
    out_of_range: OutOfRange = "raise",
    deterministic: bool | None = None,
) -> Tensor:
    """:func:`scatter_reduce` in place. Returns ``input``.

    ``input`` must not overlap itself, ``src`` or ``index``. It is not atomic against other streams.

    Example:
        >>> totals = torch.zeros(3)
        >>> scatter_reduce_(totals, 0, torch.tensor([2, 2]), torch.tensor([1.0, 4.0]), "sum")
        tensor([0., 0., 5.])
    """
    # As in scatter, the commonest form skips the work on its arguments.
    if (
        type(index) is type(src) is type(input) is Tensor
        and (type(dim) is int and type(reduce) is str)
        and (include_self is True and deterministic is None and out_of_range == "raise")
        and not is_dynamo_compiling()
        and abs(dim) < 2**62
    ):
        _plain_in_place(input, dim, index, src, reduce)
    else:
        options = include_self, out_of_range, deterministic
        _scatter_reduce_in_place(input, dim, index, src, reduce, *options)
    return input


def bincount(
    index: Index, dim_size: DimSize = None, *, out_of_range: OutOfRange = "raise"
) -> Tensor:
    """Counts the elements of ``index``, of any shape, per bin, as int64.

    A tuple gives a table with one axis per part, such as a confusion matrix.

    Example:
        >>> bincount(torch.tensor([0, 3, 3], dtype=torch.uint8))
        tensor([1, 0, 0, 2])
    """
    count = _count_plan if isinstance(index, Plan) else _bincount
    return count(index, dim_size, out_of_range)
