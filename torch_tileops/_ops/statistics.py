"""Per-bin extremes with their positions, the softmax family, and variance.

They take ``src``, ``index``, ``dim`` and ``dim_size`` as :func:`scatter` does.
"""

from collections.abc import Callable

from torch import Tensor

from .._arguments import Number, OutOfRange
from .._calls import DimSize, Index, caller

_scatter_max: Callable[..., tuple[Tensor, Tensor]] = caller("scatter_max")
_scatter_min: Callable[..., tuple[Tensor, Tensor]] = caller("scatter_min")
_scatter_softmax: Callable[..., Tensor] = caller("scatter_softmax")
_scatter_log_softmax: Callable[..., Tensor] = caller("scatter_log_softmax")
_scatter_logsumexp: Callable[..., Tensor] = caller("scatter_logsumexp")
_scatter_var: Callable[..., Tensor] = caller("scatter_var")
_scatter_std: Callable[..., Tensor] = caller("scatter_std")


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
    return _scatter_max(src, index, dim, dim_size, fill_value, out_of_range)


def scatter_min(
    src: Tensor,
    index: Index,
    dim: int = 0,
    dim_size: DimSize = None,
    *,
    fill_value: Number | None = None,
    out_of_range: OutOfRange = "raise",
) -> tuple[Tensor, Tensor]:
    """:func:`scatter_max` for the minimum.

    Example:
        >>> scatter_min(torch.tensor([6.0, 8.0, 7.0]), torch.tensor([0, 1, 1]))
        (tensor([6., 7.]), tensor([0, 2]))
    """
    return _scatter_min(src, index, dim, dim_size, fill_value, out_of_range)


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
    return _scatter_softmax(src, index, dim, dim_size, out_of_range, deterministic)


def scatter_log_softmax(
    src: Tensor,
    index: Index,
    dim: int = 0,
    dim_size: DimSize = None,
    *,
    out_of_range: OutOfRange = "raise",
    deterministic: bool | None = None,
) -> Tensor:
    """The logarithm of :func:`scatter_softmax`, computed without it.

    Example:
        >>> scatter_log_softmax(torch.tensor([900.0, 900.0, -5.0]), torch.tensor([0, 0, 1]))
        tensor([-0.6931, -0.6931,  0.0000])
    """
    return _scatter_log_softmax(src, index, dim, dim_size, out_of_range, deterministic)


def scatter_logsumexp(
    src: Tensor,
    index: Index,
    dim: int = 0,
    dim_size: DimSize = None,
    *,
    out_of_range: OutOfRange = "raise",
    deterministic: bool | None = None,
) -> Tensor:
    """The logarithm of each bin's sum of exponentials; -inf for an empty bin.

    Example:
        >>> scatter_logsumexp(torch.tensor([900.0, 900.0]), torch.tensor([1, 1]))
        tensor([    -inf, 900.6932])
    """
    return _scatter_logsumexp(src, index, dim, dim_size, out_of_range, deterministic)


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
    return _scatter_var(src, index, dim, dim_size, correction, out_of_range, deterministic)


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
    """The root of :func:`scatter_var`. Where it is 0, so is its gradient.

    Example:
        >>> scatter_std(torch.tensor([1.0, 3.0, 5.0]), torch.tensor([0, 0, 0]))
        tensor([2.])
    """
    return _scatter_std(src, index, dim, dim_size, correction, out_of_range, deterministic)
