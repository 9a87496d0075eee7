"""Turns each form of an index into the lists that the schemas take."""

from collections.abc import Sequence

from torch import Tensor

from ._arguments import integers, refuse, require
from ._library import ops
from ._plan import Plan

Index = Tensor | Sequence[Tensor] | Plan
DimSize = int | Sequence[int] | None


def split_index(index: Index, name: str = "index") -> tuple[list[Tensor], bool, list[Tensor]]:
    """Its parts, whether it is a tuple, and a plan's order and offsets."""
    if isinstance(index, Tensor):
        return [index], False, []
    if isinstance(index, Plan):
        index._check_if_changed()
        return [index.index], False, [index.order, index.offsets]
    if not isinstance(index, (tuple, list)):
        raise refuse(name, "a tensor or a tuple of tensors, or a plan", index)
    for place, part in enumerate(index):
        require(f"{name}[{place}]", part, Tensor, "a tensor")
    if not index:
        raise ValueError(f"{name} must have at least one part, but is empty")
    return list(index), True, []


def dim_sizes(dim_size: DimSize, parts: list[Tensor], plan: list[Tensor]) -> list[int]:
    """One size per part. The library checks that there are as many, and that a plan agrees."""
    if dim_size is not None:
        return integers("dim_size", dim_size)
    if plan:
        return [plan[1].numel() - 1]
    return [ops.infer_dim_size.default(part) for part in parts]
