"""Values per edge that are not stored yet, in the hope that a fused op will take them.

They are no tensors, so they may only reach the code that `_fusion.py` has vetted. Whatever that
does beyond what they know, it gets the stored values for.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from .._arguments import Reduce
from .._ops.gather import gather
from .._ops.messages import gather_dot
from .._ops.scatter import scatter

PLAIN_TYPES = (Tensor, torch.nn.Parameter)


def stored(value: Any) -> Any:
    return value.values_per_edge if isinstance(value, Deferred) else value


def _to_save(nodes: Tensor, is_saved: bool) -> Tensor:
    """A stock layer saves its rows and not the nodes, so a program may edit those afterwards."""
    return nodes.clone() if is_saved and torch.is_grad_enabled() else nodes


class Deferred:
    def store(self) -> Tensor:
        raise NotImplementedError

    @functools.cached_property
    def values_per_edge(self) -> Tensor:
        return self.store()

    def __getattr__(self, name: str) -> Any:
        return getattr(stored(self), name)

    def __getitem__(self, key: Any) -> Tensor:
        return self.values_per_edge[key]

    def __add__(self, other: Any) -> Any:
        return stored(self) + stored(other)

    def __mul__(self, other: Any) -> Any:
        return stored(self) * stored(other)

    def __rmul__(self, other: Any) -> Any:
        return self * other

    @classmethod
    def __torch_function__(
        cls, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function is Tensor.mul and isinstance(args[1], Deferred):
            return args[1] * args[0]
        return function(*map(stored, args), **{k: stored(v) for k, v in (kwargs or {}).items()})


@dataclass(eq=False)
class Rows(Deferred):
    """``nodes.index_select(axis, index)``, times a weight that broadcasts to it."""

    nodes: Tensor
    axis: int
    index: Tensor
    note: Callable[[str], None]  # takes the reason why they were not fused, or ""
    weight: Tensor | None = None

    def store(self) -> Tensor:
        self.note("its message needs the rows themselves")
        rows = gather(self.nodes, self.axis, self.index)
        return rows if self.weight is None else rows * self.weight

    def dim(self) -> int:
        return self.nodes.dim()

    def __mul__(self, other: Any) -> Any:
        if self.weight is None and isinstance(other, Rows) and other.weight is None:
            return Products(self, other)
        if self.weight is None and self._is_weight(other):
            return replace(self, weight=other)
        return super().__mul__(other)

    def _is_weight(self, other: Any) -> bool:
        row = self.nodes.shape[self.axis + 1 :]
        return (
            type(other) in PLAIN_TYPES
            and other.dtype in (self.nodes.dtype, torch.float32)
            and (other.layout, other.device) == (torch.strided, self.nodes.device)
            and other.dim() == len(row) + 1
            and len(other) == len(self.index)
            and all(size in (1, full) for size, full in zip(other.shape[1:], row, strict=True))
        )

    def reduced(self, index: Tensor, dim_size: int | None, reduce: Reduce) -> Tensor:
        self.note("")
        weight = self.weight
        is_learned = weight is not None and weight.requires_grad
        nodes = _to_save(self.nodes, is_learned or reduce not in ("sum", "mean"))
        if weight is not None:  # Under autocast, their types differ.
            dtype = torch.promote_types(nodes.dtype, weight.dtype)
            nodes, weight = nodes.to(dtype), weight.to(dtype)
        return scatter(
            nodes, index, self.axis, dim_size, reduce, src_index=self.index, weight=weight
        )


@dataclass(eq=False)
class Products(Deferred):
    """``a * b``, as in the scores of attention."""

    a: Rows
    b: Rows

    def store(self) -> Tensor:
        return self.a.values_per_edge * self.b.values_per_edge

    def sum(self, dim: int) -> Tensor:
        a, b = self.a.nodes, self.b.nodes
        if dim != -1 or self.a.axis != 0 or (a.dtype, a.shape[1:]) != (b.dtype, b.shape[1:]):
            return self.values_per_edge.sum(dim)
        # On a GPU, autocast makes a stock sum float32.
        is_widened = a.is_cuda and a.dtype != torch.float64 and torch.is_autocast_enabled("cuda")
        self.a.note("")
        self.b.note("")
        scores = gather_dot(a, self.a.index, b, self.b.index)
        return scores.float() if is_widened else scores
