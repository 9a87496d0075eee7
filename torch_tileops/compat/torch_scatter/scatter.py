"""Reductions by an index in any order."""

from torch import Tensor

from ._bins import bins_of_index
from ._public import public
from ._reductions import accumulate, extreme


@public
def scatter(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    """Reduces ``src`` into the bins that ``index`` names along ``dim``.

    Args:
        src: The values.
        index: Integers of any width, which :func:`utils.broadcast` lines up with ``src``.
        dim: The axis of ``src`` that the bins replace.
        out: Takes part in the reduction, and gets the result. Its size overrides ``dim_size``.
        dim_size: The number of bins. ``None`` is the largest index plus one, and waits for the GPU.
        reduce: ``"sum"``, ``"add"``, ``"mul"``, ``"mean"``, ``"min"`` or ``"max"``.
    """
    if reduce not in ["sum", "add", "mul", "mean", "min", "max"]:
        raise ValueError(
            f"reduce must be 'sum', 'add', 'mul', 'mean', 'min' or 'max', but is '{reduce}'"
        )
    bins = bins_of_index(src, index, dim, out, dim_size, is_sum=reduce in ["sum", "add"])
    return accumulate(src, bins, out, reduce, "floor")


@public
def scatter_sum(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """Each bin's sum."""
    return scatter(src, index, dim, out, dim_size, "sum")


@public
def scatter_mul(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """Each bin's product, or 1 if it is empty."""
    return scatter(src, index, dim, out, dim_size, "mul")


@public
def scatter_mean(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """Each bin's mean, or 0 if it is empty. Integers round down."""
    return scatter(src, index, dim, out, dim_size, "mean")


@public
def scatter_min(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Each bin's minimum and its first position, or 0 and ``src.size(dim)`` if it is empty."""
    return extreme(src, bins_of_index(src, index, dim, out, dim_size), out, "min")


@public
def scatter_max(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> tuple[Tensor, Tensor]:
    """:func:`scatter_min` for the maximum."""
    return extreme(src, bins_of_index(src, index, dim, out, dim_size), out, "max")


scatter_add = scatter_sum
