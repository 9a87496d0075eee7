"""Values per edge that are not stored yet, in the hope that a fused op will take them.

They are no tensors, so they may only reach the code that `_fusion.py` has vetted. Whatever that
does beyond what they know, it gets the stored values for.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .._arguments import Reduce
from .._ops.gather import gather
from .._ops.messages import gather_dot, gather_leaky_dot
from .._ops.scatter import scatter
from .._torch_internals import run_when_traced

PLAIN_TYPES = (Tensor, torch.nn.Parameter)

# For each layer and reason why it was not fused, the number of look-ups.
outcomes: Counter[tuple[str, str]] = Counter()


@run_when_traced
def note(layer: str, obstacle: str = "") -> None:
    outcomes[layer, obstacle] += 1


def stored(value: Any) -> Any:
    return value.values_per_edge() if isinstance(value, Deferred) else value


def _to_save(nodes: Tensor, is_saved: bool) -> Tensor:
    """A stock layer saves its rows and not the nodes, so a program may edit those afterwards."""
    return nodes.clone() if is_saved and torch.is_grad_enabled() else nodes


class Deferred:
    _stored: Tensor | None = None

    def store(self) -> Tensor:
        raise NotImplementedError

    def values_per_edge(self) -> Tensor:
        if self._stored is None:
            self._stored = self.store()
        return self._stored

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # A compiler probes for these.
            raise AttributeError(name)
        return getattr(stored(self), name)

    def __getitem__(self, key: Any) -> Tensor:
        return self.values_per_edge()[key]

    def __add__(self, other: Any) -> Any:
        return stored(self) + stored(other)

    def __mul__(self, other: Any) -> Any:
        return stored(self) * stored(other)

    def __rmul__(self, other: Any) -> Any:
        return self.__mul__(other)

    @classmethod
    def __torch_function__(
        cls, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function is Tensor.mul:  # Dynamo comes here whichever side is deferred.
            own, other = args if isinstance(args[0], Deferred) else args[::-1]
            return own.__mul__(other)
        if function is functional.leaky_relu and isinstance(args[0], Sums):
            return args[0].leaky_relu(*args[1:], **(kwargs or {}))
        return function(*map(stored, args), **{k: stored(v) for k, v in (kwargs or {}).items()})


@dataclass(eq=False)
class Rows(Deferred):
    """``nodes.index_select(axis, index)``, times a weight that broadcasts to it."""

    nodes: Tensor
    axis: int
    index: Tensor
    layer: str
    weight: Tensor | None = None

    def store(self) -> Tensor:
        note(self.layer, "its message needs the rows themselves")
        rows = gather(self.nodes, self.axis, self.index)
        return rows if self.weight is None else rows * self.weight

    def dim(self) -> int:
        return self.nodes.dim()

    def __add__(self, other: Any) -> Any:
        return Sums(self, other) if self._pairs_with(other) else super().__add__(other)

    def __mul__(self, other: Any) -> Any:
        if self._pairs_with(other):
            return Products(self, other)
        if self.weight is None and self._is_weight(other):
            return replace(self, weight=other)
        return super().__mul__(other)

    def _pairs_with(self, other: Any) -> bool:
        return (
            isinstance(other, Rows)
            and (self.weight is None and other.weight is None and self.axis == 0)
            and self.nodes.dtype == other.nodes.dtype
            and self.nodes.shape[1:] == other.nodes.shape[1:]
        )

    def _is_weight(self, other: Any) -> bool:
        row = self.nodes.shape[self.axis + 1 :]
        return (
            type(other) in PLAIN_TYPES
            and other.dtype in (self.nodes.dtype, torch.float32)
            and (other.layout, other.device) == (torch.strided, self.nodes.device)
            and other.dim() == len(row) + 1
            and other.size(0) == self.index.size(0)
            and all(size in (1, full) for size, full in zip(other.shape[1:], row, strict=True))
        )

    def reduced(self, index: Tensor, dim_size: int | None, reduce: Reduce) -> Tensor:
        note(self.layer)
        weight = self.weight
        is_learned = weight is not None and weight.requires_grad
        nodes = _to_save(self.nodes, is_learned or reduce not in ("sum", "mean"))
        if weight is not None:  # Under autocast, their types differ.
            dtype = torch.promote_types(nodes.dtype, weight.dtype)
            nodes, weight = nodes.to(dtype), weight.to(dtype)
        return scatter(
            nodes, index, self.axis, dim_size, reduce, src_index=self.index, weight=weight
        )


def _as_sum_would_be(scores: Tensor, *ends: Rows) -> Tensor:
    """On a GPU, autocast makes a stock sum float32."""
    for rows in ends:
        note(rows.layer)
    is_cast = scores.is_cuda and torch.is_autocast_enabled("cuda")
    return scores.float() if is_cast and scores.dtype != torch.float64 else scores


@dataclass(eq=False)
class Products(Deferred):
    """``a * b``, as in the scores of `TransformerConv`."""

    a: Rows
    b: Rows

    def store(self) -> Tensor:
        return self.a.values_per_edge() * self.b.values_per_edge()

    def sum(self, dim: int) -> Tensor:
        a, b = self.a, self.b
        if dim != -1:
            return self.values_per_edge().sum(dim)
        return _as_sum_would_be(gather_dot(a.nodes, a.index, b.nodes, b.index), a, b)


@dataclass(eq=False)
class Sums(Deferred):
    """``leaky_relu(a + b, slope) * vector`` or its first steps, as in the scores of `GATv2Conv`."""

    a: Rows
    b: Rows
    slope: float | None = None
    vector: Tensor | None = None

    def store(self) -> Tensor:
        rows = self.a.values_per_edge() + self.b.values_per_edge()
        rows = rows if self.slope is None else functional.leaky_relu(rows, self.slope)
        return rows if self.vector is None else rows * self.vector

    def leaky_relu(self, negative_slope: float, inplace: bool = False) -> Any:
        if self.slope is None and 0 < negative_slope < 1:
            return replace(self, slope=negative_slope)
        return functional.leaky_relu(self.values_per_edge(), negative_slope, inplace)

    def __mul__(self, other: Any) -> Any:
        is_vector = type(other) in PLAIN_TYPES and other.shape == (1, *self.a.nodes.shape[1:])
        if is_vector and self.slope is not None and self.vector is None:
            return replace(self, vector=other)
        return super().__mul__(other)

    def sum(self, dim: int) -> Tensor:
        a, b = self.a, self.b
        if dim != -1 or self.slope is None or self.vector is None:
            return self.values_per_edge().sum(dim)
        scores = gather_leaky_dot(a.nodes, a.index, b.nodes, b.index, self.slope, self.vector)
        return _as_sum_would_be(scores, a, b)
