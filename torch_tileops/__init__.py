"""Scatter-reduce with narrow indices, and tile atomics, for PyTorch, at memory speed."""

from . import _fake, _integrations, _vmap  # noqa: F401
from . import compat as compat
from . import pyg as pyg
from ._arguments import MemoryOrder, MemoryScope, Number, OutOfRange, Reduce, ReduceInto
from ._calls import DimSize, Index, LaneIndex, Operand
from ._library import build_info, cmake_prefix_path, include_dir
from ._ops.atomics import (
    atomic_add,
    atomic_and,
    atomic_cas,
    atomic_max,
    atomic_min,
    atomic_or,
    atomic_xchg,
    atomic_xor,
    gather_tiles,
    tile_atomic_add,
    tile_atomic_and,
    tile_atomic_max,
    tile_atomic_min,
    tile_atomic_or,
    tile_atomic_xor,
)
from ._ops.binning import factorize, histogram
from ._ops.gather import gather
from ._ops.messages import gather_dot
from ._ops.plans import plan, plan_from_offsets
from ._ops.scatter import bincount, scatter, scatter_reduce, scatter_reduce_
from ._ops.statistics import (
    scatter_log_softmax,
    scatter_logsumexp,
    scatter_max,
    scatter_min,
    scatter_softmax,
    scatter_std,
    scatter_var,
)
from ._ops.synchronize import synchronize
from ._plan import Plan, ShapedPlan
from ._stock.report import report
from ._stock.switch import disable, enable

__version__ = "0.2.0"

__all__ = [
    "DimSize",
    "Index",
    "LaneIndex",
    "MemoryOrder",
    "MemoryScope",
    "Number",
    "Operand",
    "OutOfRange",
    "Plan",
    "Reduce",
    "ReduceInto",
    "ShapedPlan",
    "atomic_add",
    "atomic_and",
    "atomic_cas",
    "atomic_max",
    "atomic_min",
    "atomic_or",
    "atomic_xchg",
    "atomic_xor",
    "bincount",
    "build_info",
    "cmake_prefix_path",
    "disable",
    "enable",
    "factorize",
    "gather",
    "gather_dot",
    "gather_tiles",
    "histogram",
    "include_dir",
    "plan",
    "plan_from_offsets",
    "report",
    "scatter",
    "scatter_log_softmax",
    "scatter_logsumexp",
    "scatter_max",
    "scatter_min",
    "scatter_reduce",
    "scatter_reduce_",
    "scatter_softmax",
    "scatter_std",
    "scatter_var",
    "synchronize",
    "tile_atomic_add",
    "tile_atomic_and",
    "tile_atomic_max",
    "tile_atomic_min",
    "tile_atomic_or",
    "tile_atomic_xor",
]
