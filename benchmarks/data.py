"""Synthetic indices and values in the shapes of real jobs."""

from collections.abc import Sequence

import torch
from torch import Tensor

# Power laws: the r-th most popular bin is drawn with weight r ** exponent.
_EXPONENTS = {"zipf": -1.1, "graph": -0.6}


def draw_index(skew: str, shape: Sequence[int], bins: int, device: torch.device) -> Tensor:
    """A random int64 index.

    `skew` is "uniform", "even" (every bin equally often), "hot" (all in one bin), or a power law:
    "zipf" as for words, and the milder "graph" as for the degrees of nodes.
    """
    if skew == "hot":
        return torch.full(shape, bins // 2, device=device)
    if skew == "even":
        return torch.randperm(shape[0], device=device) % bins
    if skew in _EXPONENTS:
        weights = torch.arange(1, bins + 1, device=device, dtype=torch.float64) ** _EXPONENTS[skew]
        edges = (weights.cumsum(0) / weights.sum())[:-1]
        ranks = torch.bucketize(torch.rand(shape, device=device, dtype=torch.float64), edges)
        return torch.randperm(bins, device=device)[ranks]
    return torch.randint(bins, shape, device=device)


def draw_values(index: Tensor, bins: int, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    """Floats in [0, 1), or integers from 1 to 100.

    They grow with their bin's number, so that adding them to the wrong bin changes the result.
    """
    values = torch.rand(shape, device=index.device) * ((index + 1) / bins)
    if not dtype.is_floating_point:
        return (values * 100 + 1).to(dtype)
    return (values * (2**-6 if dtype == torch.float16 else 1)).to(dtype)  # so that sums are finite


def draw_factors(like: Tensor) -> Tensor:
    """Values for a product: mostly -1, and a few 1.

    A long product of other values would end at zero or infinity. A kernel could skip a factor of 1.
    """
    is_one = torch.randint_like(like, 16, dtype=torch.int8) == 0
    return torch.full_like(like, -1).masked_fill_(is_one, 1)
