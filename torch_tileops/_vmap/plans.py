"""vmap over the making of plans: the batch's entries are laid end to end.

Each member has one more bin, for the entries that it leaves out.
"""

from typing import Any

import torch
from torch import Tensor

from .._library import ops
from .batched_call import BatchedCall


def _rows(call: BatchedCall, name: str) -> Tensor:
    rows = call.batch_first(name)
    if rows.dim() != 2:
        call.raise_as_unbatched()
    return rows


def _starts(rows: Tensor, step: int) -> Tensor:
    return torch.arange(len(rows), device=rows.device)[:, None] * step


def _narrowed(numbers: Tensor, highest: int) -> Tensor:
    return numbers.to(torch.int32 if highest < 2**31 else torch.int64)


def plan(call: BatchedCall) -> Any:
    size, bins, out_of_range = call.size, call.given["dim_size"], call.given["out_of_range"]
    rows = _rows(call, "index")
    length = rows.shape[1]
    # The look-up also reports a bad index.
    numbers = torch.arange(bins, device=rows.device)
    keys = ops.gather(numbers, 0, [rows], True, bins, out_of_range) + _starts(rows, bins + 1)
    order, offsets = ops.plan(keys.flatten(), size * (bins + 1))
    shapes = order.view(size, length), offsets[:-1].view(size, bins + 1)
    return tuple(_narrowed(part - _starts(rows, length), length) for part in shapes), (0, 0)


def plan_from_offsets(call: BatchedCall) -> Any:
    size, length, rows = call.size, call.given["length"], _rows(call, "offsets")
    count, steps = rows.shape[1], torch.arange(length + 1, device=rows.device)
    # An offset beyond its own row could pass for one of the next, so each is looked up first.
    checked = ops.gather(steps, 0, [rows], True)
    joined = ops.plan_from_offsets((checked + _starts(rows, length)).flatten(), size * length)[0]
    index = joined.view(size, length) - _starts(rows, count)
    index = index.masked_fill((index < 0) | (index >= count - 1), -1)
    order = _narrowed(steps[:-1], length)
    return (_narrowed(index, count), order, _narrowed(checked, length)), (0, None, 0)


def check_nothing(call: BatchedCall) -> Any:
    """The other rules use only the index of a batched plan."""
    return None, None
