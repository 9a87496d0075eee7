"""Rules for torch.vmap: each is one call of the same op with one more axis.

None computes ``index + batch * size``, which a narrow index could not hold. A plain index gains a
leading axis; a tuple, whose parts have no batch axes, gains a part that numbers the batch.
Either way the index no longer fits a plan, so the rules drop that.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._library import ops
from .._schemas import by_name, without_plans

Axis = int | None
Batched = tuple[Tensor, int]


def batch_first(size: int, tensor: Tensor, axis: Axis, rank: int = 0) -> Tensor:
    """A view with the batch axis first, then at least ``rank`` axes, as broadcasting adds them."""
    tensor = tensor.expand(size, *tensor.shape) if axis is None else tensor.movedim(axis, 0)
    return tensor[(slice(None), *[None] * (rank + 1 - tensor.dim()))]


def numbered_parts(size: int, index: Sequence[Tensor], axes: Sequence[Axis]) -> list[Tensor]:
    """The parts of a tuple, after one more that numbers the batch."""
    parts = [(torch.arange(size, device=index[0].device), 0), *zip(index, axes, strict=True)]
    rank = max(part.dim() - (axis is not None) for part, axis in parts)
    return [batch_first(size, part, axis, rank) for part, axis in parts]


class _Batch:
    """A call's index with its batch axis in place, and where the other operands need theirs."""

    def __init__(
        self,
        size: int,
        index: Sequence[Tensor],
        index_axes: Sequence[Axis],
        is_tuple: bool,
        dim: int,
        like: Tensor,
        like_axis: Axis,
    ) -> None:
        self.size = size
        self.is_tuple = is_tuple
        self.extra_sizes: list[int] = []
        rank = max(like.dim() - (like_axis is not None), 0 if is_tuple else 1)
        if not -rank <= dim < rank + is_tuple:
            raise ValueError(f"dim must be in {-rank}..{rank - 1} for rank {rank}, but is {dim}")
        dim += rank if dim < 0 else 0
        self.axis, self.dim, self.index = 0, dim + 1, list(index)
        if not is_tuple:
            self.index = [self._plain_index(index[0], index_axes[0], like, like_axis, rank)]
        elif any(axis is not None for axis in index_axes):
            self.axis = self.dim = dim
            self.index = numbered_parts(size, index, index_axes)
            self.extra_sizes = [size]

    def lift(self, tensor: Tensor, axis: Axis) -> Tensor:
        """``tensor`` with the batch axis in place, as a view."""
        tensor = batch_first(self.size, tensor, axis)
        if tensor.dim() == 1 and not self.is_tuple:
            return tensor.unsqueeze(1)
        return tensor.movedim(0, self.axis)

    def shift_places(self, arg: Tensor, sign: int) -> Tensor:
        """Moves an ``arg`` to or from positions that also count a tuple's batch axis."""
        if not self.extra_sizes:
            return arg
        length = math.prod(torch.broadcast_shapes(*(part.shape[1:] for part in self.index)))
        numbers = self.index[0].view(-1, *[1] * (arg.dim() - self.axis - 1))
        return torch.where(arg < 0, arg, arg + sign * length * numbers)

    def _plain_index(
        self, index: Tensor, axis: Axis, like: Tensor, like_axis: Axis, rank: int
    ) -> Tensor:
        lifted = self.lift(index, axis)
        if lifted.dim() > 2 or rank == 1:
            return lifted
        # One bin per slice: the index becomes one of rank dim + 1.
        leading = self.lift(like, like_axis).shape[: self.dim]
        return lifted[(slice(None), *[None] * (self.dim - 1))].expand(*leading, -1)


def _is_scalar(tensor: Tensor, axis: Axis) -> bool:
    return tensor.dim() == (axis is not None)


def unplanned(op: Any, *args: Any) -> Any:
    return op(**without_plans(by_name(op, args)))


def rule_for(op: Any) -> Callable[[Callable[..., Any]], None]:
    """Registers a rule, and hands it every argument of the schema, defaults too."""

    def register(rule: Callable[..., Any]) -> None:
        def with_defaults(info: Any, axes: Sequence[Any], *args: Any) -> Any:
            given = by_name(op, args).values()
            return rule(info.batch_size, (*axes, *[None] * (len(given) - len(args))), *given)

        torch.library.register_vmap(op, with_defaults)

    return register


@rule_for(ops.scatter.default)
def _scatter(
    size: int,
    axes: Sequence[Any],
    src: Tensor,
    index: list[Tensor],
    dim: int,
    dim_size: list[int],
    reduce: str,
    is_tuple: bool,
    *options: Any,
) -> Batched:
    batch = _Batch(size, index, axes[1], is_tuple, dim, src, axes[0])
    src, sizes = batch.lift(src, axes[0]), [*batch.extra_sizes, *dim_size]
    op = ops.scatter.default
    return unplanned(op, src, batch.index, batch.dim, sizes, reduce, is_tuple, *options), batch.axis


def _reduce_into(
    op: Any,
    size: int,
    axes: Sequence[Any],
    input: Tensor,
    dim: int,
    index: list[Tensor],
    src: Tensor,
    reduce: str,
    is_tuple: bool,
    *options: Any,
) -> tuple[Any, int]:
    batch = _Batch(size, index, axes[2], is_tuple, dim, input, axes[0])
    input, src = batch.lift(input, axes[0]), batch.lift(src, axes[3])
    return unplanned(op, input, batch.dim, batch.index, src, reduce, is_tuple, *options), batch.axis


@rule_for(ops.scatter_reduce.default)
def _scatter_reduce(size: int, axes: Sequence[Any], input: Tensor, *args: Any) -> Batched:
    result, axis = _reduce_into(ops.scatter_reduce.default, size, axes, input, *args)
    return result.squeeze(1) if _is_scalar(input, axes[0]) else result, axis


@rule_for(ops.scatter_reduce_.default)
def _scatter_reduce_in_place(size: int, axes: Sequence[Any], *args: Any) -> tuple[None, None]:
    if axes[0] is None:
        raise ValueError("input must be batched for scatter_reduce_ under vmap; use scatter_reduce")
    _reduce_into(ops.scatter_reduce_.default, size, axes, *args)
    return None, None


@rule_for(ops.gather.default)
def _gather(
    size: int,
    axes: Sequence[Any],
    input: Tensor,
    dim: int,
    index: list[Tensor],
    is_tuple: bool,
    *options: Any,
) -> Batched:
    batch = _Batch(size, index, axes[2], is_tuple, dim, input, axes[0])
    input = batch.lift(input, axes[0])
    result = unplanned(ops.gather.default, input, batch.dim, batch.index, is_tuple, *options)
    is_scalar = not is_tuple and result.dim() == 2 and _is_scalar(index[0], axes[2][0])
    return result.squeeze(1) if is_scalar else result, batch.axis


def _statistic(
    op: Any,
    size: int,
    axes: Sequence[Any],
    src: Tensor,
    index: list[Tensor],
    dim: int,
    dim_size: list[int],
    is_tuple: bool,
    *options: Any,
) -> tuple[Any, Any]:
    batch = _Batch(size, index, axes[1], is_tuple, dim, src, axes[0])
    lifted, sizes = batch.lift(src, axes[0]), [*batch.extra_sizes, *dim_size]
    result = unplanned(op, lifted, batch.index, batch.dim, sizes, is_tuple, *options)
    if isinstance(result, tuple):
        return (result[0], batch.shift_places(result[1], -1)), (batch.axis, batch.axis)
    is_scalar = not is_tuple and _is_scalar(src, axes[0]) and _is_scalar(index[0], axes[1][0])
    return result.squeeze(1) if is_scalar and "softmax" in op.name() else result, batch.axis


for _name in ("max", "min", "softmax", "log_softmax", "logsumexp", "var", "std"):
    _op = getattr(ops, f"scatter_{_name}").default
    rule_for(_op)(functools.partial(_statistic, _op))


@rule_for(ops._gather_winners.default)
def _gather_winners(
    size: int,
    axes: Sequence[Any],
    input: Tensor,
    arg: Tensor,
    dim: int,
    index: list[Tensor],
    is_tuple: bool,
    plan: list[Tensor],
) -> Batched:
    batch = _Batch(size, index, axes[3], is_tuple, dim, input, axes[0])
    input, arg = batch.lift(input, axes[0]), batch.shift_places(batch.lift(arg, axes[1]), 1)
    return ops._gather_winners(input, arg, batch.dim, batch.index, is_tuple, []), batch.axis


@rule_for(ops.bincount.default)
def _bincount(
    size: int, axes: Sequence[Any], index: list[Tensor], dim_size: list[int], out_of_range: str
) -> Batched:
    batch = _Batch(size, index, axes[0], True, 0, index[0], axes[0][0])
    return ops.bincount(batch.index, [size, *dim_size], out_of_range), 0


@rule_for(ops.infer_dim_size.default)
def _infer_dim_size(size: int, axes: Sequence[Any], index: Tensor) -> tuple[int, None]:
    """One size for the whole batch."""
    return ops.infer_dim_size(index), None
