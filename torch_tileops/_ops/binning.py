"""From data to an index: the bins of values, and numbers for keys."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._arguments import integer, real, refuse, require
from .._calls import caller, constant_beside
from .._library import ops

Range = tuple[float | Tensor, float | Tensor]
_Factorized = tuple[Tensor, Tensor, Tensor]

_histogram: Callable[..., Tensor] = caller("histogram")
_factorize: Callable[..., _Factorized] = caller("factorize")
_factorize_all: Callable[..., _Factorized] = caller("_factorize_all")


def _per_axis(name: str, items: Any, axes: int) -> Sequence[Any]:
    require(name, items, (tuple, list), "a tuple, as values is")
    if len(items) != axes:
        raise ValueError(
            f"{name} must have one item per part of values ({axes}), but has {len(items)}"
        )
    return list(items)


def _ends(name: str, values: Tensor, range: Any) -> Tensor:
    if range is None:
        found: Tensor = ops._finite_range.default(values)
        return found
    if not isinstance(range, (tuple, list)) or len(range) != 2:
        raise refuse(name, "a pair (low, high) or None", range)

    def as_tensor(end: Any) -> Tensor:
        if not isinstance(end, Tensor):
            return constant_beside(values, name, end, torch.float64)
        if end.is_complex():
            raise TypeError(f"{name} must be real, but is {end.dtype}")
        if end.dim() != 0 or end.device != values.device:
            raise ValueError(
                f"{name} must hold numbers or 0-d tensors on {values.device}, but has a tensor "
                f"of shape {list(end.shape)} on {end.device}"
            )
        return end.detach().double()

    low, high = (end if isinstance(end, Tensor) else real(name, end) for end in range)
    are_known = type(low) is type(high) is float and not torch.compiler.is_compiling()
    if are_known and not -math.inf < low < high < math.inf:
        raise ValueError(f"{name} must be finite, with its low end below its high end: {range}")
    return torch.stack([as_tensor(low), as_tensor(high)])[None]


def _axis(part: str, values: Tensor, bins: Any, range: Any) -> tuple[Tensor, int]:
    """The edges, or the two ends of equal bins; and the number of bins."""
    require(f"values{part}", values, Tensor, "a tensor")
    if not isinstance(bins, Tensor):
        count = integer(f"bins{part}", bins, "an int or a tensor of edges")
        return _ends(f"range{part}", values, range), count
    if bins.dim() != 1 or bins.shape[0] < 2:
        raise ValueError(
            f"the edges in bins{part} must be 1-D and at least two, but have shape "
            f"{list(bins.shape)}"
        )
    if range is not None:
        raise ValueError(f"range{part} must be None, since bins{part} gives the edges")
    return bins, bins.shape[0] - 1


def histogram(
    values: Tensor | Sequence[Tensor],
    bins: int | Tensor | Sequence[int | Tensor],
    range: Range | Sequence[Range | None] | None = None,
    *,
    weight: Tensor | None = None,
    deterministic: bool | None = None,
    exact: bool = False,
) -> Tensor:
    """Counts ``values`` by bin, as :func:`numpy.histogram` does their float64 forms.

    The last bin is closed. NaN and values outside are left out. It never waits for the GPU.

    Args:
        values: A real tensor of any shape. Or a tuple of them that broadcast, for one axis each;
            ``bins`` and ``range`` are then tuples too.
        bins: A number of equal bins over ``range``, or a 1-D tensor of rising edges.
        range: ``(low, high)``, as numbers or 0-d tensors. ``None`` takes the finite extremes.
        weight: What each value adds in place of 1. It broadcasts to ``values``, and gives the
            result its type, which is otherwise int64.
        deterministic: Whether a sum of ``weight`` has the same bits on every run.
        exact: Whether that sum is rounded only once, as in :func:`scatter`.

    Example:
        >>> histogram(torch.tensor([0.0, 0.4, 0.5, 1.0, 7.0]), 2, (0, 1))
        tensor([2, 2])
    """
    if isinstance(values, (tuple, list)):
        if not values:
            raise ValueError("values must have at least one part, but is empty")
        parts, count = list(values), len(values)
        ranges = [None] * count if range is None else _per_axis("range", range, count)
        given = zip(parts, _per_axis("bins", bins, count), ranges, strict=True)
        axes = [_axis(f"[{number}]", *axis) for number, axis in enumerate(given)]
    else:
        parts = [require("values", values, Tensor, "a tensor or a tuple of tensors")]
        axes = [_axis("", parts[0], bins, range)]
    edges, counts = [axis[0] for axis in axes], [axis[1] for axis in axes]
    return _histogram(parts, edges, counts, weight, deterministic, exact)


def factorize(keys: Tensor, size: int | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """Numbers the distinct keys in the order of their first appearance.

    Args:
        keys: Integers of shape ``[N]``, or ``[N, K]`` with a key per row and ``K`` up to 8.
        size: The rows of ``unique``. ``None`` takes as many as it needs, and waits for the GPU.

    Returns:
        ``index``, ``unique`` and ``count``. ``unique[index]`` is ``keys``, and ``count`` the 0-d
        number of distinct keys. Rows of ``unique`` from ``count`` on are zero. ``index`` and
        ``count`` stay true if there are more keys than ``size``.

    Example:
        >>> factorize(torch.tensor([70, -5, 70, 9]))
        (tensor([0, 1, 0, 2], dtype=torch.int32), tensor([70, -5,  9]), tensor(3))
    """
    return _factorize_all(keys) if size is None else _factorize(keys, size)
