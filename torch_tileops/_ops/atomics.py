"""Atomics on elements and on tiles. docs/atomics.md has the rules that they share."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from torch import Tensor

from .._arguments import MemoryOrder, MemoryScope, Number
from .._calls import LaneIndex, Operand, caller

_atomic_cas: Callable[..., Tensor] = caller("atomic_cas")
_gather_tiles: Callable[..., Tensor] = caller("gather_tiles")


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


def _with_an_axis(target: Tensor, index: LaneIndex) -> tuple[Tensor, LaneIndex]:
    """The ops need an index with a part, which that of a 0-d target lacks."""
    is_empty = isinstance(index, (tuple, list)) and len(index) == 0
    if is_empty and isinstance(target, Tensor) and target.dim() == 0:
        return target.unsqueeze(0), 0
    return target, index


def _named(function: Any, name: str, summary: str, after: list[int]) -> Any:
    """Completes the docstring that a family shares. `after` is the target after its example."""
    function.__name__ = function.__qualname__ = name
    function.__doc__ = (function.__doc__ or "").format(name=name, summary=summary, after=after)
    return function


def _atomic(name: str, summary: str, after: list[int]) -> Atomic:
    op: Callable[..., Tensor] = caller(name)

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
        """{summary}, atomically and in place, and returns what each lane found.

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

        Example:
            >>> target = torch.tensor([6, 6, 1])
            >>> {name}(target, torch.tensor([0, 2]), 3)
            tensor([6, 1])
            >>> target.tolist()
            {after}
        """
        target, index = _with_an_axis(target, index)
        return op(target, index, value, mask, memory_order, memory_scope, deterministic)

    named: Atomic = _named(atomic, name, summary, after)
    return named


def _tile_atomic(name: str, summary: str, after: list[int]) -> TileAtomic:
    op = caller(name)

    def tile_atomic(
        target: Tensor,
        tile_index: LaneIndex,
        tiles: Tensor,
        *,
        step: Sequence[int] | int | None = None,
        mask: Tensor | bool | None = None,
        deterministic: bool | None = None,
    ) -> None:
        """{summary}, in place and each element atomically.

        Args:
            target: Integers, or floats unless the op is bitwise. What falls outside it is ignored.
            tile_index: One integer tensor or int per axis of ``target``. They broadcast to a shape
                ``B``. A tile's corner is its index times ``step``.
            tiles: Of shape ``[*B, *tile_shape]``, with one tile axis per axis of ``target``.
            step: One positive int per axis; by default the tile shape. Smaller ones overlap tiles.
            mask: The tiles that count. It broadcasts to ``B``.
            deterministic: Whether float sums give the same bits on every run. ``None`` follows
                :func:`torch.use_deterministic_algorithms`.

        Example:
            >>> target = torch.tensor([6, 6, 6, 1])
            >>> {name}(target, 1, torch.tensor([3, 3]))  # the second tile of two elements
            >>> target.tolist()
            {after}
        """
        op(target, tile_index, tiles, step, mask, deterministic)

    named: TileAtomic = _named(tile_atomic, name, summary, after)
    return named


atomic_add = _atomic("atomic_add", "Adds ``value`` to ``target[index]``", [9, 6, 4])
atomic_min = _atomic("atomic_min", "Lowers ``target[index]`` to at most ``value``", [3, 6, 1])
atomic_max = _atomic("atomic_max", "Raises ``target[index]`` to at least ``value``", [6, 6, 3])
atomic_and = _atomic(
    "atomic_and", "Keeps only the bits of ``value`` in ``target[index]``", [2, 6, 1]
)
atomic_or = _atomic("atomic_or", "Sets the bits of ``value`` in ``target[index]``", [7, 6, 3])
atomic_xor = _atomic("atomic_xor", "Flips the bits of ``value`` in ``target[index]``", [5, 6, 2])
atomic_xchg = _atomic("atomic_xchg", "Stores ``value`` in ``target[index]``", [3, 6, 3])

tile_atomic_add = _tile_atomic("tile_atomic_add", "Adds ``tiles`` to ``target``", [6, 6, 9, 4])
tile_atomic_min = _tile_atomic(
    "tile_atomic_min", "Lowers ``target`` to at most ``tiles``", [6, 6, 3, 1]
)
tile_atomic_max = _tile_atomic(
    "tile_atomic_max", "Raises ``target`` to at least ``tiles``", [6, 6, 6, 3]
)
tile_atomic_and = _tile_atomic(
    "tile_atomic_and", "Keeps only the bits of ``tiles`` in ``target``", [6, 6, 2, 1]
)
tile_atomic_or = _tile_atomic(
    "tile_atomic_or", "Sets the bits of ``tiles`` in ``target``", [6, 6, 7, 3]
)
tile_atomic_xor = _tile_atomic(
    "tile_atomic_xor", "Flips the bits of ``tiles`` in ``target``", [6, 6, 5, 2]
)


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
    target, index = _with_an_axis(target, index)
    return _atomic_cas(
        target, index, expected, desired, mask, memory_order, memory_scope, deterministic
    )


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
    return _gather_tiles(source, tile_index, tile_shape, step, fill_value, deterministic)
