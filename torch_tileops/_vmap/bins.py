"""vmap over the ops whose index maps entries to bins.

A plain index gains a leading axis. A tuple has no batch axes, so it gains a part that numbers the
members instead, and the bins gain an axis for that part.
"""

import math
from typing import Any

import torch
from torch import Tensor

from .batched_call import BatchedCall, batch_first


class _Lifted:
    """A call's index for the whole batch, and where the other operands need their batch axis."""

    def __init__(self, call: BatchedCall) -> None:
        self._call = call
        self.is_tuple = call.given.get("is_tuple", True)
        self.is_numbered = self.is_tuple and any(axis is not None for axis in call.axes["index"])
        # `dim` counts the axes of this operand. A count has none, nor a `dim`.
        like = next(iter(call.named("bins", "entries")), None)
        rank = max(call.rank(like) if like else 0, 0 if self.is_tuple else 1)
        dim: int = call.given.get("dim", 0)
        if not -rank <= dim < rank + self.is_tuple:  # With one more axis it might pass.
            call.raise_as_unbatched()
        dim += rank if dim < 0 else 0
        self.axis, self.dim = (dim, dim) if self.is_numbered else (0, dim + 1)
        self.index = call.numbered_parts("index") if self.is_numbered else call.given["index"]
        if like and not self.is_tuple:
            self.index = [self._plain_index(like, rank)]

    def operand(self, name: str) -> Tensor:
        return self._at_least_1d(self._call.batch_first(name)).movedim(0, self.axis)

    def shift_positions(self, positions: Tensor, sign: int) -> Tensor:
        """From positions within a member to those within the whole batch, or with -1 back."""
        if not self.is_numbered:
            return positions
        length = math.prod(torch.broadcast_shapes(*(part.shape[1:] for part in self.index)))
        numbers = self.index[0].view(-1, *[1] * (positions.dim() - self.axis - 1))
        return torch.where(positions < 0, positions, positions + sign * length * numbers)

    def _at_least_1d(self, batch: Tensor) -> Tensor:
        """Beside a plain index, a 0-d member counts as one element along one axis."""
        return batch.unsqueeze(1) if batch.dim() == 1 and not self.is_tuple else batch

    def _plain_index(self, like: str, rank: int) -> Tensor:
        call = self._call
        index = batch_first(call.size, call.given["index"][0], call.axes["index"][0])
        index = self._at_least_1d(index)
        if index.dim() > 2 or rank == 1:
            return index
        # One bin per slice: the index becomes one of rank dim + 1.
        leading = self.operand(like).shape[: self.dim]
        return index[(slice(None), *[None] * (self.dim - 1))].expand(*leading, -1)


def _is_0d_for_a_member(call: BatchedCall, role: str, result: Tensor) -> bool:
    """Whether an unbatched call would give a 0-d result, where the lifted one has one element."""
    if call.given.get("is_tuple", True) or result.dim() != 2:
        return False
    ranks = [call.rank(name) for name in call.named(role)]
    if role == "entries":
        ranks.append(call.given["index"][0].dim() - (call.axes["index"][0] is not None))
    return set(ranks) == {0}


def rule(call: BatchedCall) -> tuple[Any, Any]:
    lifted = _Lifted(call)
    changes: dict[str, Any] = {"index": lifted.index}
    changes |= {name: lifted.operand(name) for name in call.named("entries", "bins")}
    for name in call.named("positions"):
        changes[name] = lifted.shift_positions(lifted.operand(name), 1)
    if "dim" in call.given:
        changes["dim"] = lifted.dim
    if "dim_size" in call.given and lifted.is_numbered:
        changes["dim_size"] = [call.size, *call.given["dim_size"]]

    def lowered(role: str, result: Tensor) -> Tensor:
        if role == "positions":
            return lifted.shift_positions(result, -1)
        return result.squeeze(1) if _is_0d_for_a_member(call, role, result) else result

    results, roles = call.run(changes), call.declared.returns
    if len(roles) > 1:
        return tuple(map(lowered, roles, results)), (lifted.axis,) * len(roles)
    return (lowered(roles[0], results), lifted.axis) if roles else (None, None)


def one_size_for_all(call: BatchedCall) -> tuple[int, None]:
    """The bins of all members must line up, so the largest index of any decides."""
    return call.run({}), None
