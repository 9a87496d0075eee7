"""Scatter, gather and counting. docs/reference.md has the rules that they share."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from .._arguments import (
    OUT_OF_RANGE,
    Number,
    OutOfRange,
    Reduce,
    ReduceInto,
    flag,
    integer,
    number,
    require,
)
from .._calls import call, is_distributed
from .._index import DimSize, Index, dim_sizes, split_index
from .._library import ops

_scatter: Callable[..., Tensor] = ops.scatter.default
_plain_scatter: Callable[..., Tensor] = ops._plain_scatter.default._op
_scatter_reduce = ops.scatter_reduce.default
_scatter_reduce_in_place = ops.scatter_reduce_.default
_scatter_messages: Callable[..., Tensor] = ops.scatter_messages.default
_gather = ops.gather.default
_plain_gather: Callable[..., Tensor] = ops._plain_gather.default._op
_bincount = ops.bincount.default

_REDUCE = "a string such as 'sum', 'mean', 'prod', 'amax' or 'amin'"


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

    require("src", src, Tensor, "a tensor")
    require("reduce", reduce, str, _REDUCE)
    require("out_of_range", out_of_range, str, OUT_OF_RANGE)
    if dtype is not None:
        require("dtype", dtype, torch.dtype, "a torch.dtype")
    if fill_value is not None:
        fill_value = number("fill_value", fill_value)
    parts, is_tuple, plan = split_index(index)
    dim, sizes = integer("dim", dim), dim_sizes(dim_size, parts, plan)
    options = fill_value, dtype, out_of_range, flag("deterministic", deterministic), plan
    if src_index is None and weight is None:
        return call(_scatter, src, parts, dim, sizes, reduce, is_tuple, *options)

    if weight is not None:
        require("weight", weight, Tensor, "a tensor")
    if src_index is None:
        sources, src_plan = _own_slices(src, dim, parts[0])
    else:
        sources, _, src_plan = split_index(src_index, "src_index")
    return call(
        _scatter_messages, src, parts, sources, weight, dim, sizes, reduce, *options, src_plan
    )


def _own_slices(src: Tensor, dim: int, index: Tensor) -> tuple[list[Tensor], list[Tensor]]:
    """The `src_index`, and its plan, by which each entry brings the slice at its own position."""
    length = index.numel()
    if index.dim() == 1 and -src.dim() <= dim < src.dim() and src.shape[dim] != length:
        raise ValueError(
            f"index must have shape [{src.shape[dim]}] for src of shape {list(src.shape)} and dim "
            f"{dim}, but has shape [{length}]"
        )
    dtype = torch.int32 if length < 2**31 - 1 else torch.int64
    steps = torch.arange(length + 1, dtype=dtype, device=index.device)
    if is_distributed(index):  # DTensors do not mix with plain tensors.
        sharded: Any = index
        steps = sharded.from_local(steps, sharded.device_mesh, run_check=False)
    return [steps[:-1]], [steps[:-1], steps]


def _reduce_arguments(
    input: Tensor,
    dim: int,
    index: Index,
    src: Tensor,
    reduce: ReduceInto,
    include_self: bool,
    out_of_range: OutOfRange,
    deterministic: bool | None,
) -> tuple[Any, ...]:
    require("input", input, Tensor, "a tensor")
    require("src", src, Tensor, "a tensor")
    require("reduce", reduce, str, _REDUCE)
    require("include_self", include_self, bool, "a bool")
    require("out_of_range", out_of_range, str, OUT_OF_RANGE)
    parts, is_tuple, plan = split_index(index)
    options = include_self, out_of_range, flag("deterministic", deterministic), plan
    return input, integer("dim", dim), parts, src, reduce, is_tuple, *options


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
    result: Tensor = call(
        _scatter_reduce,
        *_reduce_arguments(
            input, dim, index, src, reduce, include_self, out_of_range, deterministic
        ),
    )
    return result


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
    """
    call(
        _scatter_reduce_in_place,
        *_reduce_arguments(
            input, dim, index, src, reduce, include_self, out_of_range, deterministic
        ),
    )
    return input


def gather(
    input: Tensor,
    dim: int,
    index: Index,
    *,
    fill_value: Number = 0,
    out_of_range: OutOfRange = "raise",
    deterministic: bool | None = None,
) -> Tensor:
    """Reads the bins of ``input`` that ``index`` names: the reverse of :func:`scatter`.

    An index of ``input``'s rank works as in :func:`torch.gather`, a 1-D one as in
    :func:`torch.index_select`, and a tuple as in ``input[index]``. Entries that are left out get
    ``fill_value``. ``deterministic`` concerns the gradient.

    Example:
        >>> index = torch.tensor([1, -1, 0], dtype=torch.int8)
        >>> gather(torch.tensor([5, 7]), 0, index, fill_value=9, out_of_range="skip")
        tensor([7, 9, 5])
    """
    if (
        type(index) is type(input) is Tensor
        and type(dim) is type(fill_value) is int
        and not is_dynamo_compiling()
        and (fill_value == 0 and deterministic is None and out_of_range == "raise")
        and abs(dim) < 2**62
    ):
        return _plain_gather(input, dim, index)

    require("input", input, Tensor, "a tensor")
    require("out_of_range", out_of_range, str, OUT_OF_RANGE)
    parts, is_tuple, plan = split_index(index)
    dim, fill_value = integer("dim", dim), number("fill_value", fill_value)
    options = out_of_range, flag("deterministic", deterministic), plan
    result: Tensor = call(_gather, input, dim, parts, is_tuple, fill_value, *options)
    return result


def bincount(
    index: Index, dim_size: DimSize = None, *, out_of_range: OutOfRange = "raise"
) -> Tensor:
    """Counts the elements of ``index``, of any shape, per bin, as int64.

    A tuple gives a table with one axis per part, such as a confusion matrix.

    Example:
        >>> bincount(torch.tensor([0, 3, 3], dtype=torch.uint8))
        tensor([1, 0, 0, 2])
    """
    require("out_of_range", out_of_range, str, OUT_OF_RANGE)
    parts, _, plan = split_index(index)
    sizes = dim_sizes(dim_size, parts, plan)
    if plan:
        if sizes != dim_sizes(None, parts, plan):
            raise ValueError(
                f"dim_size must be the plan's, {plan[1].numel() - 1}, but is {dim_size}"
            )
        out_of_range = "skip" if out_of_range == "raise" else out_of_range
    result: Tensor = _bincount(parts, sizes, out_of_range)
    return result


def synchronize(device: torch.device | str | int | None = None) -> None:
    """Waits for a GPU, and raises the ``IndexError`` of its first uncollected bad index, once.

    Any blocking read by the host, such as ``item`` or ``cpu``, raises it too. ``None`` stands for
    every GPU that these ops have run on. On the CPU there is nothing to do. Inside compiled code it
    may run ahead of other calls, so call it after a compiled function.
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
