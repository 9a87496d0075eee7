"""Synthetic indices and values in the shapes of real jobs."""

from collections.abc import Sequence

import torch
from torch import Tensor

# Rank r is drawn with weight r ** exponent, and the ranks are shuffled over the bins.
_EXPONENTS = {"zipf": -1.1, "graph": -0.6}


def draw_index(skew: str, shape: Sequence[int], bins: int, device: torch.device) -> Tensor:
    """int64 bins that are "uniform", "zipf", "graph", "even" or all "hot" in one."""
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
    """Values in [0, 1), or from 1 to 100, scaled by their bin so that one in a wrong bin shows."""
    values = torch.rand(shape, device=index.device) * ((index + 1) / bins)
    if not dtype.is_floating_point:
        return (values * 100 + 1).to(dtype)
    return (values * (2**-6 if dtype == torch.float16 else 1)).to(dtype)  # so that sums are finite


def draw_factors(like: Tensor) -> Tensor:
    """Any but -1 and 1 would end at zero or infinity. A kernel may skip a 1, so those are few."""
    is_one = torch.randint_like(like, 16, dtype=torch.int8) == 0
    return torch.full_like(like, -1).masked_fill_(is_one, 1)
