"""PyTorch Geometric's primitives on our ops, under its names and signatures.

Each returns ``None`` for a call that it leaves to the original: one that our ops do not take, or a
malformed one, for which callers expect the original's error.
"""

from typing import Any

import torch
from torch import Tensor

from .._arguments import Reduce
from .._library import build_info
from .._ops.gather import gather
from .._ops.plans import plan_from_offsets
from .._ops.scatter import scatter as _scatter
from .._ops.statistics import scatter_softmax
from .._torch_internals import FakeTensor, is_known
from ..compat._recording import is_recording
from ..compat.torch_scatter._bins import segments_to_reduce
from ..compat.torch_scatter._reductions import editable, reduce_bins
from ._deferred import PLAIN_TYPES, Rows, stored
from ._fusion import deferred_rows

_HAS_GPU_KERNELS = build_info()["gpu"] != "none"
_TENSOR_TYPES = (*PLAIN_TYPES, FakeTensor)
_FLOATS = (torch.float32, torch.float64, torch.float16, torch.bfloat16)
_NUMBERS = (*_FLOATS, torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)
_REDUCTIONS = ("sum", "add", "mean", "min", "max", "amin", "amax", "mul")


def takes(src: Tensor, dtypes: tuple[torch.dtype, ...]) -> bool:
    return (
        # A subclass may give indexing a meaning of its own.
        type(src) in _TENSOR_TYPES
        and src.dtype in dtypes
        and src.layout == torch.strided
        and (src.is_cpu or (src.is_cuda and _HAS_GPU_KERNELS))
        and not is_recording()
    )


def _lies_along(index: Tensor | None, src: Tensor, dim: int) -> bool:
    return isinstance(index, Tensor) and index.dim() == 1 and -src.dim() <= dim < src.dim()


def _per_entry(index: Tensor, src: Tensor, dim: int) -> Tensor:
    """The originals broadcast an index of one entry."""
    length = src.shape[dim]
    return index if is_known(index.numel() == length) else index.expand(length)


def scatter(
    src: Tensor, index: Tensor, dim: int = 0, dim_size: int | None = None, reduce: Reduce = "sum"
) -> Tensor | None:
    if isinstance(src, Rows):
        return src.reduced(index, dim_size, reduce)
    src = stored(src)
    if not (takes(src, _NUMBERS) and _lies_along(index, src, dim) and reduce in _REDUCTIONS):
        return None
    # The original's mean of integers is a true division.
    dtype = torch.get_default_dtype() if reduce == "mean" and src.dtype not in _FLOATS else None
    return _scatter(src, _per_entry(index, src, dim), dim, dim_size, reduce, dtype=dtype)


def segment(src: Tensor, ptr: Tensor, reduce: str = "sum") -> Tensor | None:
    src = stored(src)
    if not (takes(src, _FLOATS) and reduce in _REDUCTIONS):
        return None
    return reduce_bins(src, segments_to_reduce(src, ptr, None), reduce)


def softmax(
    src: Tensor,
    index: Tensor | None = None,
    ptr: Tensor | None = None,
    num_nodes: int | None = None,
    dim: int = 0,
) -> Tensor | None:
    if not takes(src, _FLOATS):
        return None
    if ptr is not None and _lies_along(ptr, src, dim):
        groups = plan_from_offsets(ptr, src.size(dim))
        _check_covers_all(ptr, groups.index)
        shares = scatter_softmax(src, groups, dim)
    elif index is not None and _lies_along(index, src, dim):
        shares = scatter_softmax(src, _per_entry(index, src, dim), dim, num_nodes)
    else:
        return None
    return editable(shares, shares.dtype)


def _check_covers_all(ptr: Tensor, index: Tensor) -> None:
    """The original refuses entries outside every group, where a plan would leave them out.

    If there are any, the first or the last is one, and looking its group up reports a bad index.
    """
    if not torch.compiler.is_compiling():  # which drops a look-up that nothing uses
        gather(ptr[1:], 0, index[:: max(len(index) - 1, 1)])


def _index_select(self: Any, src: Tensor, index: Tensor) -> Tensor | Rows | None:
    """The method that makes ``x_i`` and ``x_j``. Its backward pass is a scatter of ours."""
    if not (takes(src, _NUMBERS) and _lies_along(index, src, self.node_dim)):
        return None
    rows = deferred_rows(self, src, index)
    return gather(src, self.node_dim, index) if rows is None else rows
