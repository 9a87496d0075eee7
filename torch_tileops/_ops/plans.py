"""Making plans."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .._arguments import OutOfRange, require
from .._calls import DimSize, caller
from .._library import ops
from .._plan import Plan, ShapedPlan, trusted

_plan = caller("plan")
_shaped_plan = caller("shaped_plan")
_plan_from_offsets = caller("plan_from_offsets")
_infer_dim_size = caller("infer_dim_size")

# The index types that are no value types, and those of the same width that are.
_AS_VALUES = {torch.uint16: torch.int16, torch.uint32: torch.int32}


def _own_copy(index: Tensor, order: Tensor) -> Tensor:
    if not torch.compiler.is_compiling():
        return index.clone()
    # A compiler would replace a clone by the original, which may change. It cannot see through a
    # scatter of no entries. That also reads `order`, so the call that checks the index stays.
    values = index.view(_AS_VALUES[index.dtype]) if index.dtype in _AS_VALUES else index
    flat = values.reshape(-1)
    copy: Tensor = ops.scatter_reduce.default(flat, 0, [order[:0]], flat[:0], "sum").view_as(index)
    return copy.view(index.dtype) if index.dtype in _AS_VALUES else copy


def plan(
    index: Tensor | Sequence[Tensor], dim_size: DimSize, *, out_of_range: OutOfRange = "raise"
) -> Plan:
    """Groups ``index`` by bin. The plan keeps a copy, so ``index`` may change afterwards.

    It is a tensor of any shape, or a tuple with a tuple of sizes.
    Entries that are out of range stay out of every call that uses the plan.

    Example:
        >>> plan(torch.tensor([2, 0, 2], dtype=torch.int8), 3).offsets
        tensor([0, 1, 1, 3], dtype=torch.int32)
    """
    require("index", index, (Tensor, tuple, list), "a tensor or a tuple of tensors")
    if not isinstance(index, Tensor) or index.dim() != 1:
        order, *rest = _shaped_plan(index, dim_size, out_of_range)
        if isinstance(index, Tensor):
            return trusted(ShapedPlan(_own_copy(index, order), order, *rest))
        return trusted(ShapedPlan(tuple(_own_copy(part, order) for part in index), order, *rest))
    if dim_size is None:
        dim_size = _infer_dim_size(index)
    order, offsets = _plan(index, dim_size, out_of_range)
    return trusted(Plan(_own_copy(index, order), order, offsets))


def plan_from_offsets(offsets: Tensor, length: int) -> Plan:
    """The plan of ``length`` entries in which bin ``b`` is ``offsets[b]:offsets[b + 1]``.

    Entries before the first offset, and from the last on, are left out.

    Example:
        >>> plan_from_offsets(torch.tensor([1, 1, 3]), 4).index
        tensor([-1,  1,  1, -1], dtype=torch.int32)
    """
    return trusted(Plan(*_plan_from_offsets(offsets, length)))
