"""Synthetic indices and values in the shapes of real jobs."""

from collections.abc import Sequence

import torch
from torch import Tensor


def draw_index(skew: str, shape: Sequence[int], bins: int, device: torch.device) -> Tensor:
    """int64 bins that are "uniform", "sorted", "zipf" or all "hot" in one."""
    if skew == "hot":
        return torch.full(shape, bins // 2, device=device)
    if skew == "zipf":
        weights = torch.arange(1, bins + 1, device=device, dtype=torch.float64) ** -1.1
        edges = (weights.cumsum(0) / weights.sum()).float()[:-1]
        ranks = torch.bucketize(torch.rand(shape, device=device), edges)
        return torch.randperm(bins, device=device)[ranks]
    index = torch.randint(bins, shape, device=device)
    return index.sort().values if skew == "sorted" else index


def draw_values(index: Tensor, bins: int, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    """Values in [0, 1), scaled by their bin so that one in a wrong bin shows."""
    values = torch.rand(shape, device=index.device) * ((index + 1) / bins)
    scale = {torch.float16: 2**-6, torch.int32: 100}.get(dtype, 1)  # finite sums; whole numbers
    return (values * scale).to(dtype)
