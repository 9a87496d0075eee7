"""Rules for torch.vmap over the atomics: the target gains an axis, and the index a part for it."""

import functools
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from .._library import ops
from .bins import Batched, batch_first, numbered_parts, rule_for


def _batched_target(op: Any, axes: Sequence[Any], target: Tensor) -> Tensor:
    if axes[0] is None:
        raise ValueError(f"target must be batched for {op.name()} under vmap")
    return target.movedim(axes[0], 0)


def _with_batch(sizes: list[int] | None) -> list[int] | None:
    return None if sizes is None else [1, *sizes]


def _atomic(
    op: Any, size: int, axes: Sequence[Any], target: Tensor, index: list[Tensor], *args: Any
) -> Batched:
    parts = numbered_parts(size, index, axes[1])
    operands = [
        batch_first(size, arg, axis, parts[0].dim() - 1) if isinstance(arg, Tensor) else arg
        for arg, axis in zip(args, axes[2:], strict=True)
    ]
    return op(_batched_target(op, axes, target), parts, *operands), 0


def _tile_atomic(
    op: Any,
    size: int,
    axes: Sequence[Any],
    target: Tensor,
    tile_index: list[Tensor],
    tiles: Tensor,
    step: list[int] | None,
    mask: Tensor | None,
    deterministic: bool | None,
) -> tuple[None, None]:
    parts = numbered_parts(size, tile_index, axes[1])
    rank = parts[0].dim()
    tiles = batch_first(size, tiles, axes[2]).unsqueeze(rank)
    mask = None if mask is None else batch_first(size, mask, axes[4], rank - 1)
    op(_batched_target(op, axes, target), parts, tiles, _with_batch(step), mask, deterministic)
    return None, None


@rule_for(ops.gather_tiles.default)
def _gather_tiles(
    size: int,
    axes: Sequence[Any],
    source: Tensor,
    tile_index: list[Tensor],
    tile_shape: list[int],
    step: list[int] | None,
    *options: Any,
) -> Batched:
    parts = numbered_parts(size, tile_index, axes[1])
    source = batch_first(size, source, axes[0])
    tiles = ops.gather_tiles(source, parts, _with_batch(tile_shape), _with_batch(step), *options)
    return tiles.squeeze(parts[0].dim()), 0


for _update in ("add", "min", "max", "and", "or", "xor", "xchg", "cas"):
    for _name, _rule in ((f"atomic_{_update}", _atomic), (f"tile_atomic_{_update}", _tile_atomic)):
        if hasattr(ops, _name):
            _op = getattr(ops, _name).default
            rule_for(_op)(functools.partial(_rule, _op))
