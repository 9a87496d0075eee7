"""Rules for torch.vmap over the ops on messages: the batch's graphs become one.

Their edges are laid end to end, and both indices gain a part that numbers the graph.
"""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from .._library import ops
from .bins import Axis, Batched, batch_first, numbered_parts, rule_for, unplanned


def _edges(size: int, index: list[Tensor], axes: Sequence[Axis]) -> list[Tensor]:
    parts = numbered_parts(size, index, axes)
    return [part.expand_as(parts[1]).flatten(0, 1) for part in parts]


def _nodes(size: int, tensor: Tensor, axis: Axis, dim: int) -> Tensor:
    return batch_first(size, tensor, axis).movedim(0, dim)


def _weight(size: int, weight: Tensor, axis: Axis) -> Tensor:
    return batch_first(size, weight, axis).flatten(0, 1)


def _gate(
    size: int, gate: list[Tensor] | None, axes: Sequence[Axis] | None, dim: int
) -> list[Tensor]:
    return [
        _nodes(size, tensor, axis, dim) if place < 2 else _weight(size, tensor, axis)
        for place, (tensor, axis) in enumerate(zip(gate or (), axes or (), strict=True))
    ]


@rule_for(ops.scatter_messages.default)
def _scatter_messages(
    size: int,
    axes: Sequence[Any],
    src: Tensor,
    index: list[Tensor],
    src_index: list[Tensor],
    weight: Tensor | None,
    dim: int,
    dim_size: list[int],
    *options: Any,
) -> Batched:
    *result_options, gate, is_transposed = options
    dim += src.dim() - (axes[0] is not None) if dim < 0 else 0
    result = unplanned(
        ops.scatter_messages.default,
        _nodes(size, src, axes[0], dim),
        _edges(size, index, axes[1]),
        _edges(size, src_index, axes[2]),
        None if weight is None else _weight(size, weight, axes[3]),
        dim,
        [size, *dim_size],
        *result_options,
        _gate(size, gate, axes[-2], dim),
        is_transposed,
    )
    return result, dim


@rule_for(ops._message_dots.default)
def _message_dots(
    size: int,
    axes: Sequence[Any],
    src: Tensor,
    target: Tensor,
    index: list[Tensor],
    src_index: list[Tensor],
    dim: int,
    *options: Any,
) -> Batched:
    *result_options, gate, is_transposed = options
    dots = ops._message_dots(
        _nodes(size, src, axes[0], dim),
        _nodes(size, target, axes[1], dim),
        _edges(size, index, axes[2]),
        _edges(size, src_index, axes[3]),
        dim,
        *result_options,
        _gate(size, gate, axes[-2], dim),
        is_transposed,
    )
    return dots.unflatten(0, (size, dots.shape[0] // size)), 0
