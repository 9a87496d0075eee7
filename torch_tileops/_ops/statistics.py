"""Per-bin extremes with their places, the softmax family, and variance.

They take ``src``, ``index``, ``dim`` and ``dim_size`` as :func:`scatter` does.
"""

from typing import Any

from torch import Tensor

from .._arguments import OUT_OF_RANGE, Number, OutOfRange, flag, integer, number, refuse, require
from .._calls import call
from .._index import DimSize, Index, dim_sizes, split_index
from .._library import ops


def _call(
    op: Any,
    src: Tensor,
    index: Index,
    dim: int,
    dim_size: DimSize,
    out_of_range: OutOfRange,
    **options: Any,
) -> Any:
    require("src", src, Tensor, "a tensor")
    require("out_of_range", out_of_range, str, OUT_OF_RANGE)
    flag("deterministic", options.get("deterministic"))
    parts, is_tuple, plan = split_index(index)
    dim, sizes = integer("dim", dim), dim_sizes(dim_size, parts, plan)
    options |= {"out_of_range": out_of_range, "plan": plan}
    return call(op, src, parts, dim, sizes, is_tuple, **options)


def _fill(value: Number | None) -> Number | None:
    return None if value is None else number("fill_value", value)


def _correction(value: float) -> float:
    if isinstance(number("correction", value), complex):
        raise refuse("correction", "a real number", value)
    return float(value)


def scatter_max(
    src: Tensor,
    index: Index,
    dim: int = 0,
    dim_size: DimSize = None,
    *,
    fill_value: Number | None = None,
    out_of_range: OutOfRange = "raise",
) -> tuple[Tensor, Tensor]:
    """Each bin's maximum, and ``arg``: the lowest position along ``dim`` that holds it.

    NaN is the maximum. An empty bin gets ``fill_value`` (0) and -1. All of a gradient goes to
    ``arg``.

    Example:
        >>> scatter_max(torch.tensor([6.0, 8.0, 8.0]), torch.tensor([0, 2, 2]))
        (tensor([6., 0., 8.]), tensor([ 0, -1,  1]))
    """
    op, fill = ops.scatter_max.default, _fill(fill_value)
    values, arg = _call(op, src, index, dim, dim_size, out_of_range, fill_value=fill)
    return values, arg


def scatter_min(
    src: Tensor,
    index: Index,
    dim: int = 0,
    dim_size: DimSize = None,
    *,
    fill_value: Number | None = None,
    out_of_range: OutOfRange = "raise",
) -> tuple[Tensor, Tensor]:
    """:func:`scatter_max` for the minimum."""
    op, fill = ops.scatter_min.default, _fill(fill_value)
    values, arg = _call(op, src, index, dim, dim_size, out_of_range, fill_value=fill)
    return values, arg


def scatter_softmax(
    src: Tensor,
    index: Index,
    dim: int = 0,
    dim_size: DimSize = None,
    *,
    out_of_range: OutOfRange = "raise",
    deterministic: bool | None = None,
) -> Tensor:
    """The softmax of each element among those of its bin.

    Elements that are left out, and bins that hold only -inf, get 0.

    Example:
        >>> scatter_softmax(torch.tensor([900.0, 900.0, -5.0]), torch.tensor([0, 0, 1]))
        tensor([0.5000, 0.5000, 1.0000])
    """
    op = ops.scatter_softmax.default
    result: Tensor = _call(op, src, index, dim, dim_size, out_of_range, deterministic=deterministic)
    return result


def scatter_log_softmax(
    src: Tensor,
    index: Index,
    dim: int = 0,
    dim_size: DimSize = None,
    *,
    out_of_range: OutOfRange = "raise",
    deterministic: bool | None = None,
) -> Tensor:
    """The logarithm of :func:`scatter_softmax`, computed without it."""
    op = ops.scatter_log_softmax.default
    result: Tensor = _call(op, src, index, dim, dim_size, out_of_range, deterministic=deterministic)
    return result


def scatter_logsumexp(
    src: Tensor,
    index: Index,
    dim: int = 0,
    dim_size: DimSize = None,
    *,
    out_of_range: OutOfRange = "raise",
    deterministic: bool | None = None,
) -> Tensor:
    """The logarithm of each bin's sum of exponentials; -inf for an empty bin."""
    op = ops.scatter_logsumexp.default
    result: Tensor = _call(op, src, index, dim, dim_size, out_of_range, deterministic=deterministic)
    return result


def scatter_var(
    src: Tensor,
    index: Index,
    dim: int = 0,
    dim_size: DimSize = None,
    *,
    correction: float = 1,
    out_of_range: OutOfRange = "raise",
    deterministic: bool | None = None,
) -> Tensor:
    """Each bin's squared deviations over ``count - correction``, or 0 if that is not positive.

    Example:
        >>> scatter_var(torch.tensor([1e7, 1e7 + 1, 5.0]), torch.tensor([0, 0, 1]))
        tensor([0.5000, 0.0000])
    """
    options = {"correction": _correction(correction), "deterministic": deterministic}
    op = ops.scatter_var.default
    result: Tensor = _call(op, src, index, dim, dim_size, out_of_range, **options)
    return result


def scatter_std(
    src: Tensor,
    index: Index,
    dim: int = 0,
    dim_size: DimSize = None,
    *,
    correction: float = 1,
    out_of_range: OutOfRange = "raise",
    deterministic: bool | None = None,
) -> Tensor:
    """The root of :func:`scatter_var`. Where it is 0, so is its gradient."""
    options = {"correction": _correction(correction), "deterministic": deterministic}
    op = ops.scatter_std.default
    result: Tensor = _call(op, src, index, dim, dim_size, out_of_range, **options)
    return result
