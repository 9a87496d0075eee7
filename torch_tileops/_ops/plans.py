"""Making plans."""

import torch
from torch import Tensor

from .._arguments import OutOfRange
from .._calls import caller
from .._library import ops
from .._plan import Plan, trusted

_plan = caller("plan")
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
    copy: Tensor = ops.scatter_reduce.default(values, 0, [order[:0]], values[:0], "sum")
    return copy.view(index.dtype) if index.dtype in _AS_VALUES else copy


def plan(index: Tensor, dim_size: int | None, *, out_of_range: OutOfRange = "raise") -> Plan:
    """Groups a 1-D ``index`` by bin. The plan keeps a copy, so ``index`` may change afterwards.

    Entries that are out of range stay out of every call that uses the plan.

    Example:
        >>> plan(torch.tensor([2, 0, 2], dtype=torch.int8), 3).offsets
        tensor([0, 1, 1, 3], dtype=torch.int32)
    """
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
