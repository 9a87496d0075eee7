"""Atomics on elements and on tiles. docs/atomics.md has the rules that they share."""

from collections.abc import Sequence
from typing import Any, Protocol

import torch
from torch import Tensor

from .._arguments import MemoryOrder, MemoryScope, Number, flag, integer, integers, number, require
from .._library import ops

Part = Tensor | int
LaneIndex = Part | Sequence[Part]
Operand = Tensor | Number

_constant = ops._constant.default
_atomic_cas = ops.atomic_cas.default
_gather_tiles = ops.gather_tiles.default


class Atomic(Protocol):
    def __call__(
        self,
        target: Tensor,
        index: LaneIndex,
        value: Operand,
        *,
        mask: Tensor | bool | None = None,
        memory_order: MemoryOrder = "relaxed",
        memory_scope: MemoryScope = "device",
        deterministic: bool | None = None,
    ) -> Tensor: ...


class TileAtomic(Protocol):
    def __call__(
        self,
        target: Tensor,
        tile_index: LaneIndex,
        tiles: Tensor,
        *,
        step: Sequence[int] | int | None = None,
        mask: Tensor | bool | None = None,
        deterministic: bool | None = None,
    ) -> None: ...


def _operand(name: str, value: Operand, dtype: torch.dtype, target: Tensor) -> Tensor:
    """A Python number becomes a 0-d tensor, so that both take one path."""
    if isinstance(value, Tensor):
        return value
    constant: Tensor = _constant(number(name, value), dtype, target.device, name)
    return constant


def _parts(name: str, index: LaneIndex, target: Tensor) -> list[Tensor]:
    is_tuple = isinstance(index, (tuple, list))
    parts: list[Tensor] = []
    for part in index if isinstance(index, (tuple, list)) else (index,):
        if not isinstance(part, Tensor):
            label = f"{name}[{len(parts)}]" if is_tuple else name
            part = _operand(label, integer(label, part, "a tensor or an int"), torch.int64, target)
        parts.append(part)
    return parts


def _mask(mask: Tensor | bool | None, target: Tensor) -> Tensor | None:
    if mask is None or isinstance(mask, Tensor):
        return mask
    require("mask", mask, bool, "a bool tensor, a bool or None")
    return _operand("mask", mask, torch.bool, target)


def _lanes(target: Tensor, index: LaneIndex) -> tuple[Tensor, list[Tensor]]:
    require("target", target, Tensor, "a tensor")
    if target.dim() == 0 and isinstance(index, (tuple, list)) and not index:
        target, index = target.unsqueeze(0), 0
    return target, _parts("index", index, target)


def _options(order: str, scope: str, deterministic: bool | None) -> tuple[str, str, bool | None]:
    require("memory_order", order, str, "a string such as 'relaxed'")
    require("memory_scope", scope, str, "'device' or 'system'")
    return order, scope, flag("deterministic", deterministic)


def _steps(step: Sequence[int] | int | None) -> list[int] | None:
    return None if step is None else integers("step", step)


def _named(function: Any, name: str, summary: str) -> Any:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = summary + function.__doc__
    return function


def _atomic(name: str, summary: str) -> Atomic:
    op = getattr(ops, name).default

    def atomic(
        target: Tensor,
        index: LaneIndex,
        value: Operand,
        *,
        mask: Tensor | bool | None = None,
        memory_order: MemoryOrder = "relaxed",
        memory_scope: MemoryScope = "device",
        deterministic: bool | None = None,
    ) -> Tensor:
        """, atomically and in place, and returns what each lane found.

        Args:
            target: Integers, or floats unless the op is bitwise.
            index: One integer tensor or int per axis of ``target``, bare if it has one axis. They
                broadcast to the shape of the lanes.
            value: A tensor of ``target``'s type, or a number. It broadcasts to the lanes.
            mask: The lanes that count. Others, and those out of range, do nothing and return 0.
            memory_order: ``"relaxed"``, ``"acquire"``, ``"release"`` or ``"acq_rel"``.
            memory_scope: ``"device"`` or ``"system"``.
            deterministic: Whether lanes take effect in row-major order. ``None`` follows
                :func:`torch.use_deterministic_algorithms`.
        """
        target, parts = _lanes(target, index)
        value = _operand("value", value, target.dtype, target)
        options = _options(memory_order, memory_scope, deterministic)
        old: Tensor = op(target, parts, value, _mask(mask, target), *options)
        return old

    named: Atomic = _named(atomic, name, summary)
    return named


def _tile_atomic(name: str, summary: str) -> TileAtomic:
    op = getattr(ops, name).default

    def tile_atomic(
        target: Tensor,
        tile_index: LaneIndex,
        tiles: Tensor,
        *,
        step: Sequence[int] | int | None = None,
        mask: Tensor | bool | None = None,
        deterministic: bool | None = None,
    ) -> None:
        """, in place and each element atomically.

        Args:
            target: Integers, or floats unless the op is bitwise. What falls outside it is ignored.
            tile_index: One integer tensor or int per axis of ``target``. They broadcast to a shape
                ``B``. A tile's corner is its index times ``step``.
            tiles: Of shape ``[*B, *tile_shape]``, with one tile axis per axis of ``target``.
            step: One positive int per axis; by default the tile shape. Smaller ones overlap tiles.
            mask: The tiles that count. It broadcasts to ``B``.
            deterministic: Whether float sums give the same bits on every run. ``None`` follows
                :func:`torch.use_deterministic_algorithms`.
        """
        require("target", target, Tensor, "a tensor")
        require("tiles", tiles, Tensor, "a tensor")
        parts, gate = _parts("tile_index", tile_index, target), _mask(mask, target)
        op(target, parts, tiles, _steps(step), gate, flag("deterministic", deterministic))

    named: TileAtomic = _named(tile_atomic, name, summary)
    return named


atomic_add = _atomic("atomic_add", "Adds ``value`` to ``target[index]``")
atomic_min = _atomic("atomic_min", "Lowers ``target[index]`` to at most ``value``")
atomic_max = _atomic("atomic_max", "Raises ``target[index]`` to at least ``value``")
atomic_and = _atomic("atomic_and", "Keeps only the bits of ``value`` in ``target[index]``")
atomic_or = _atomic("atomic_or", "Sets the bits of ``value`` in ``target[index]``")
atomic_xor = _atomic("atomic_xor", "Flips the bits of ``value`` in ``target[index]``")
atomic_xchg = _atomic("atomic_xchg", "Stores ``value`` in ``target[index]``")

tile_atomic_add = _tile_atomic("tile_atomic_add", "Adds ``tiles`` to ``target``")
tile_atomic_min = _tile_atomic("tile_atomic_min", "Lowers ``target`` to at most ``tiles``")
tile_atomic_max = _tile_atomic("tile_atomic_max", "Raises ``target`` to at least ``tiles``")
tile_atomic_and = _tile_atomic("tile_atomic_and", "Keeps only the bits of ``tiles`` in ``target``")
tile_atomic_or = _tile_atomic("tile_atomic_or", "Sets the bits of ``tiles`` in ``target``")
tile_atomic_xor = _tile_atomic("tile_atomic_xor", "Flips the bits of ``tiles`` in ``target``")


def atomic_cas(
    target: Tensor,
    index: LaneIndex,
    expected: Operand,
    desired: Operand,
    *,
    mask: Tensor | bool | None = None,
    memory_order: MemoryOrder = "relaxed",
    memory_scope: MemoryScope = "device",
    deterministic: bool | None = None,
) -> Tensor:
    """Stores ``desired`` where ``target[index]`` has the bits of ``expected``, atomically.

    It returns what each lane found, or ``expected`` for a lane that is masked off or out of range.
    The other arguments are those of :func:`atomic_add`.

    Example:
        >>> owner = torch.tensor([-1, -1])
        >>> atomic_cas(owner, torch.tensor([1, 1]), -1, torch.tensor([7, 8]), deterministic=True)
        tensor([-1,  7])
    """
    target, parts = _lanes(target, index)
    expected = _operand("expected", expected, target.dtype, target)
    desired = _operand("desired", desired, target.dtype, target)
    options = _options(memory_order, memory_scope, deterministic)
    old: Tensor = _atomic_cas(target, parts, expected, desired, _mask(mask, target), *options)
    return old


def gather_tiles(
    source: Tensor,
    tile_index: LaneIndex,
    tile_shape: Sequence[int] | int,
    *,
    step: Sequence[int] | int | None = None,
    fill_value: Number = 0,
    deterministic: bool | None = None,
) -> Tensor:
    """Reads the tiles that :func:`tile_atomic_add` would write; it is that op's adjoint.

    Elements outside ``source`` get ``fill_value``. ``deterministic`` concerns the gradient.

    Example:
        >>> gather_tiles(torch.arange(5), torch.tensor([-1, 0, 2]), (3,), step=(2,), fill_value=9)
        tensor([[9, 9, 0],
                [0, 1, 2],
                [4, 9, 9]])
    """
    require("source", source, Tensor, "a tensor")
    tiles: Tensor = _gather_tiles(
        source,
        _parts("tile_index", tile_index, source),
        integers("tile_shape", tile_shape),
        _steps(step),
        number("fill_value", fill_value),
        flag("deterministic", deterministic),
    )
    return tiles
