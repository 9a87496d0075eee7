"""Runs a stock call with and without the overrides."""

import contextlib

import torch
from torch.utils._pytree import tree_leaves

import torch_tileops
from torch_tileops._stock import report


@contextlib.contextmanager
def overridden(is_forced=True):
    with torch_tileops.enable():
        torch.ops.torch_tileops._force_overrides(is_forced)
        try:
            yield
        finally:
            torch.ops.torch_tileops._force_overrides(False)


def outcomes():
    """Of each op since the latest enable()."""
    return {(row[1], row[-1]) for row in report.rows()}


def was_taken(op):
    return (op, "torch_tileops") in outcomes()


def assert_alike(found, expected, tolerance=1e-4):
    for ours, stock in zip(tree_leaves(found), tree_leaves(expected), strict=True):
        limit = tolerance if stock.is_floating_point() or stock.is_complex() else 0
        torch.testing.assert_close(ours, stock, rtol=limit, atol=limit, equal_nan=True)
        long_axes = [axis for axis, size in enumerate(stock.shape) if size > 1]
        assert not stock.numel() or all(ours.stride(a) == stock.stride(a) for a in long_axes)
