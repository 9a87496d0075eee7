"""Rules for torch.vmap over the making of plans: the batch's entries are laid end to end.

Each member has one more bin, for the entries that it leaves out.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._library import ops
from .bins import rule_for


def _rows(name: str, tensor: Tensor, axis: int) -> Tensor:
    rows = tensor.movedim(axis, 0)
    if rows.dim() != 2:
        raise ValueError(f"{name} must be 1-D for a plan, but has shape {list(rows.shape[1:])}")
    return rows


def _starts(rows: Tensor, step: int) -> Tensor:
    return torch.arange(len(rows), device=rows.device)[:, None] * step


def _narrowed(numbers: Tensor, highest: int) -> Tensor:
    return numbers.to(torch.int32 if highest < 2**31 else torch.int64)


@rule_for(ops.plan.default)
def _plan(size: int, axes: Sequence[Any], index: Tensor, bins: int, out_of_range: str) -> Any:
    rows = _rows("index", index, axes[0])
    length = rows.shape[1]
    # The look-up also reports a bad index.
    numbers = torch.arange(bins, device=rows.device)
    keys = ops.gather(numbers, 0, [rows], True, bins, out_of_range) + _starts(rows, bins + 1)
    order, offsets = ops.plan(keys.flatten(), size * (bins + 1))
    shapes = order.view(size, length), offsets[:-1].view(size, bins + 1)
    return tuple(_narrowed(part - _starts(rows, length), length) for part in shapes), (0, 0)


@rule_for(ops.plan_from_offsets.default)
def _plan_from_offsets(size: int, axes: Sequence[Any], offsets: Tensor, length: int) -> Any:
    rows = _rows("offsets", offsets, axes[0])
    count, steps = rows.shape[1], torch.arange(length + 1, device=rows.device)
    # An offset beyond its own row could pass for one of the next, so each is looked up first.
    checked = ops.gather(steps, 0, [rows], True)
    joined = ops.plan_from_offsets((checked + _starts(rows, length)).flatten(), size * length)[0]
    index = joined.view(size, length) - _starts(rows, count)
    index = index.masked_fill((index < 0) | (index >= count - 1), -1)
    order = _narrowed(steps[:-1], length)
    return (_narrowed(index, count), order, _narrowed(checked, length)), (0, None, 0)


@rule_for(ops._check_plan.default)
def _check_plan(*_: Any) -> Any:
    """The other rules use only the index of a batched plan."""
    return None, None
