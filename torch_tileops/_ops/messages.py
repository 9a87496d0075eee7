"""Dot products per edge, and the operands of messages that a caller may leave out."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._arguments import NUMBERS, OutOfRange, require
from .._calls import Index, beside, caller, constant_beside
from .._library import ops
from .._plan import Plan
from .gather import gather
from .plans import plan

_steps_of_own_slices = caller("_own_slices")
_gather_dot: Callable[..., Tensor] = caller("gather_dot")


class _OwnSlices(Plan):
    def _check_if_changed(self) -> None:
        """Nobody else holds its tensors."""


def _first_part(index: Index | None) -> Any:
    part = index.index if isinstance(index, Plan) else index
    return part[0] if isinstance(part, (tuple, list)) and part else part


def _own_slices(src: Tensor, index: Index | None, dim: int) -> Plan:
    """The `src_index` by which each entry brings the slice at its own position."""
    part = _first_part(index)
    steps = beside(src if part is None else part, _steps_of_own_slices(src, part, dim))
    positions = steps[:-1]
    return _OwnSlices(positions, positions, steps)


def _per_edge(weight: Tensor | float, src: Tensor, index: Index) -> Tensor:
    if not isinstance(weight, Tensor):
        require("weight", weight, NUMBERS, "a tensor or a number")
        dtype = torch.float64 if src.dtype == torch.float64 else torch.float32
        weight = constant_beside(src, "weight", weight, dtype)
    if weight.dim() > 0 and weight.shape[0] != 1:
        return weight
    return weight.expand(_first_part(index).numel(), *weight.shape[1:])


def message_operands(
    src: Tensor, index: Index, dim: int, src_index: Index | None, weight: Tensor | float | None
) -> tuple[Index, Any]:
    """`src_index` and `weight` as the operators take them. Wrong types are left to those."""
    if not isinstance(src, Tensor) or not isinstance(_first_part(index), Tensor):
        return index, weight
    if src_index is None:
        src_index = _own_slices(src, index, dim)
    return src_index, None if weight is None else _per_edge(weight, src, index)


def gather_dot(
    a: Tensor,
    a_index: Tensor | Plan | None,
    b: Tensor,
    b_index: Tensor | Plan | None,
    *,
    out_of_range: OutOfRange = "raise",
    deterministic: bool | None = None,
) -> Tensor:
    """``(a[a_index] * b[b_index]).sum(-1)``, without storing a row per entry.

    Args:
        a: Floats of shape ``[N, ..., F]``.
        a_index: 1-D, a :class:`Plan`, or ``None`` for each row in turn.
        b: Floats of shape ``[M, ..., F]``. Its rows broadcast with those of ``a``.
        b_index: The same for ``b``.
        out_of_range: ``"raise"`` an ``IndexError``, or ``"skip"`` the entry, which then gives 0.
        deterministic: The result and its gradients have the same bits on every run anyway.

    Example:
        >>> rows = torch.tensor([[1.0, 2.0], [3.0, 4.0]])
        >>> gather_dot(rows, torch.tensor([0, 0, 1]), rows, torch.tensor([0, 1, 1]))
        tensor([ 5., 11., 25.])
    """
    if a_index is None and isinstance(a, Tensor):
        a_index = _own_slices(a, None, 0)
    if b_index is None and isinstance(b, Tensor):
        b_index = _own_slices(b, None, 0)
    return _gather_dot(a, a_index, b, b_index, out_of_range, deterministic)


def gather_leaky_dot(
    a: Tensor, a_index: Tensor, b: Tensor, b_index: Tensor, slope: float, vector: Tensor
) -> Tensor:
    """``(leaky_relu(a[a_index] + b[b_index], slope) * vector).sum(-1)``, with no row per entry.

    That is linear in each end's rows, given which of their sums are positive.
    """
    dtype = torch.promote_types(a.dtype, vector.dtype)
    wide = torch.promote_types(dtype, torch.float32)

    def part_of(own: Tensor, ends: Plan, other: Tensor, other_ends: Plan) -> Tensor:
        terms, ones = own * vector, other.new_ones(()).expand_as(other)
        operands = ones, terms, [ends.index], [other_ends.index], 0, own.dim() - 1, wide
        positive: Tensor = ops._message_dots.default(
            *operands, gate=[other.detach(), own.detach()], plan=ends._grouping(), rectifies=True
        )
        return gather(terms.sum(-1) * slope, 0, ends).add(positive, alpha=1 - slope)

    of_a, of_b = (a.to(wide), plan(a_index, a.size(0))), (b.to(wide), plan(b_index, b.size(0)))
    return (part_of(*of_a, *of_b) + part_of(*of_b, *of_a)).to(dtype)
