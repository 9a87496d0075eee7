"""Forcing a family of kernel strategies, and seeing which one ran."""

import contextlib

import torch

FAMILIES = ["table", "global", "grouped", "partition", "vector", "owner", "integer"]
last_strategy = torch.ops.torch_tileops._last_strategy


@contextlib.contextmanager
def forced(family):
    torch.ops.torch_tileops._force_strategy(family)
    try:
        yield
    finally:
        torch.ops.torch_tileops._force_strategy(None)
