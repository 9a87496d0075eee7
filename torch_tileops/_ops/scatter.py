"""Reducing and counting entries by bin."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from .._arguments import NUMBERS, Number, OutOfRange, Reduce, ReduceInto, require
from .._calls import DimSize, Index, caller, constant_beside
from .._library import ops
from .._plan import Plan
from .._torch_internals import without_python_wrapper
from .messages import message_operands

_scatter: Callable[..., Tensor] = caller("scatter")
_plain_scatter = without_python_wrapper(ops._plain_scatter.default)
_scatter_messages: Callable[..., Tensor] = caller("scatter_messages")
_for_entries: Callable[..., Tensor] = caller("_for_entries")
_INTO_A_COPY = caller("scatter_reduce"), caller("scatter_reduce_messages")
_IN_PLACE = caller("scatter_reduce_"), caller("scatter_reduce_messages_")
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
    weight: Tensor | float | None = None,
    out_of_range: OutOfRange = "raise",
    deterministic: bool | None = None,
    exact: bool = False,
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
        weight: Scales each entry of a 1-D index. It is a number, ``[E]``, or also has the first
            axes of ``src`` after ``dim``, any of them as 1. With either of the two, the entries are
            never stored.
        out_of_range: ``"raise"`` an ``IndexError``, or ``"skip"`` the element. A GPU raises at the
            host's next blocking read, such as ``item`` or ``cpu``, or at :func:`synchronize`.
        deterministic: Whether the result and its gradients have the same bits on every run.
            ``None`` follows :func:`torch.use_deterministic_algorithms`.
        exact: Whether a float sum or mean, and the sums in its gradients, are rounded only once.
            Their bits then depend on neither the order of the entries nor the device.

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
        and (src_index is None and weight is None and exact is False)
        and out_of_range == "raise"
        and not is_dynamo_compiling()
        and abs(dim) + abs(dim_size) < 2**62
    ):
        return _plain_scatter(src, index, dim, dim_size, reduce)

    options = dim, dim_size, reduce, fill_value, dtype, out_of_range, deterministic
    if src_index is None and weight is None:
        return _scatter(src, index, *options, exact)
    messages, is_transposed = message_operands(src, index, dim, src_index, weight), False
    return _scatter_messages(src, index, *messages, *options, is_transposed, exact)


def _reduce_into(
    reduce_entries: Callable[..., Any],
    reduce_messages: Callable[..., Any],
    input: Tensor,
    dim: int,
    index: Index,
    src: Tensor | Number,
    src_index: Index | None,
    weight: Tensor | float | None,
    *options: Any,
    exact: bool,
) -> Any:
    if not isinstance(src, Tensor):
        require("input", input, Tensor, "a tensor")
        require("src", src, NUMBERS, "a tensor or a number")
        src = constant_beside(input, "src", src, input.dtype)
    if src.dim() == 0 and src_index is None:
        src = _for_entries(input, dim, index, src, exact)
    if src_index is None and weight is None:
        return reduce_entries(input, dim, index, src, *options, exact)
    messages = message_operands(src, index, dim, src_index, weight)
    return reduce_messages(input, src, index, *messages, dim, *options, exact)


def scatter_reduce(
    input: Tensor,
    dim: int,
    index: Index,
    src: Tensor | Number,
    reduce: ReduceInto,
    *,
    include_self: bool = True,
    src_index: Index | None = None,
    weight: Tensor | float | None = None,
    out_of_range: OutOfRange = "raise",
    deterministic: bool | None = None,
    exact: bool = False,
) -> Tensor:
    """Reduces ``src`` into a copy of ``input``, as :func:`torch.scatter_reduce` does.

    It takes every index form of :func:`scatter`, but does not broadcast: an index of ``src``'s rank
    may be smaller than ``src``. Empty bins keep ``input``. With ``include_self``, ``input`` is one
    more value in each bin, and ``reduce`` may also be ``"sub"`` or, for floats, ``"div"``.

    A number or a 0-d ``src`` is what every entry brings. ``src_index``, ``weight`` and ``exact``
    are those of :func:`scatter`.

    Example:
        >>> index = torch.tensor([0, 0, 2], dtype=torch.uint8)
        >>> scatter_reduce(torch.tensor([9, 9, 9]), 0, index, torch.tensor([1, 2, 4]), "sub")
        tensor([6, 9, 5])
    """
    options = reduce, include_self, out_of_range, deterministic
    result: Tensor = _reduce_into(
        *_INTO_A_COPY, input, dim, index, src, src_index, weight, *options, exact=exact
    )
    return result


def scatter_reduce_(
    input: Tensor,
    dim: int,
    index: Index,
    src: Tensor | Number,
    reduce: ReduceInto,
    *,
    include_self: bool = True,
    src_index: Index | None = None,
    weight: Tensor | float | None = None,
    out_of_range: OutOfRange = "raise",
    deterministic: bool | None = None,
    exact: bool = False,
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
        and (src_index is None and weight is None and exact is False and src.dim() > 0)
        and (include_self is True and deterministic is None and out_of_range == "raise")
        and not is_dynamo_compiling()
        and abs(dim) < 2**62
    ):
        _plain_in_place(input, dim, index, src, reduce)
    else:
        options = reduce, include_self, out_of_range, deterministic
        _reduce_into(*_IN_PLACE, input, dim, index, src, src_index, weight, *options, exact=exact)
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
