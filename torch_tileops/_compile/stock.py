"""Reads the stock scatters, as Inductor's decompositions leave them, into one form."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from .._declarations import Arguments, by_name
from .._torch_internals import MASKED_INDEX_PUT, UNSAFE_INDEX_PUT
from .builder import Builder
from .indices import as_line, narrowed, widened, wrapped
from .nodes import aten, fake, family, is_tensor, origin, same

_VALUE_TYPES = (
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64),
    *(torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64),
)
PUTS = aten.index_put.default, UNSAFE_INDEX_PUT.default
_MASKED_PUT = MASKED_INDEX_PUT.default
BY_SLICE = aten.index_add.default, aten.index_reduce.default
BY_ELEMENT = aten.scatter_add.default, aten.scatter_reduce.two, aten.scatter.reduce
# These reach the graph as index_put or index too, but in them a negative index is an error.
_NEVER_WRAP = aten.index_add, aten.index_reduce, aten.index_select, aten.embedding_dense_backward


class LeftAloneError(Exception):
    """Why a stock scatter stays."""


@dataclass(frozen=True)
class Scatter:
    """The arguments of a `scatter_reduce` that gives the stock result."""

    base: Node
    dim: int
    index: list[Node]
    form: Literal["line", "tuple", "elements"]
    src: Node
    reduce: str = "sum"
    include_self: bool = True


def wraps_negatives(node: Node) -> bool:
    return family(node.meta.get("original_aten")) not in _NEVER_WRAP


def is_scatter(node: Node) -> bool:
    if node.target in PUTS:
        return bool(by_name(node.target, node.args, node.kwargs)["accumulate"])
    return node.target in (_MASKED_PUT, *BY_SLICE, *BY_ELEMENT)


def read_scatter(builder: Builder, node: Node) -> Scatter:
    given = by_name(node.target, node.args, node.kwargs)
    result = fake(node)
    if result.dtype not in _VALUE_TYPES or result.device.type not in ("cpu", "cuda"):
        raise LeftAloneError(f"it is on {result.dtype} on {result.device.type}")
    if given.get("reduce") == "mean" and not result.is_floating_point():
        raise LeftAloneError("a stock integer mean overflows, so the result could change")
    if result.dim() == 0 or statically_known_true(result.numel() == 0):
        raise LeftAloneError("its result is 0-d or empty")
    if not same(result.stride(), result.new_empty(result.shape).stride()):
        raise LeftAloneError("its result is not contiguous")
    for operand in node.all_input_nodes:
        if is_tensor(operand) and fake(operand).device != result.device:
            raise LeftAloneError("its operands are on several devices")
    if node.target in PUTS:
        return _read_put(builder, given, wraps_negatives(node))
    if node.target is _MASKED_PUT:
        return _read_put(builder, _unmasked(builder, given), wraps=False)

    base, index = given["self"], narrowed(builder, given["index"])
    src, dim = given.get("src") or given["source"], given["dim"] % result.dim()
    if fake(index).dim() == 0 or fake(src).dim() != result.dim():
        raise LeftAloneError("its index is 0-d or has no elements")
    if given.get("alpha", 1) != 1:
        src = builder.call(aten.mul.Tensor, src, given["alpha"])
    reduce: str = given.get("reduce", "sum")
    options = (
        {"add": "sum", "multiply": "prod"}.get(reduce, reduce),
        given.get("include_self", True),
    )
    if node.target in BY_SLICE:
        return Scatter(base, dim, [index], "line", src, *options)
    is_whole = same(fake(index).shape, fake(src).shape) and spans(index, base, dim)
    line = as_line(builder, index, dim) if is_whole else None
    return Scatter(base, dim, [line or index], "line" if line else "elements", src, *options)


def spans(index: Node, table: Node, dim: int) -> bool:
    """Whether an index with a bin per element reaches every column of `table`."""
    a, b = fake(index).shape, fake(table).shape
    return same([*a[:dim], *a[dim + 1 :]], [*b[:dim], *b[dim + 1 :]])


def _unmasked(builder: Builder, given: Arguments) -> Arguments:
    """Entries that are masked off add zero, and their index, which may be any, comes into range."""
    base, call = given["self"], builder.call

    def in_range(part: Node, axis: int) -> Node:
        part = widened(builder, narrowed(builder, part), fake(base).shape[axis])
        return call(aten.remainder.Scalar, part, builder.size(base, axis))

    parts = [part and in_range(part, axis) for axis, part in enumerate(given["indices"])]
    zero = call(aten.scalar_tensor.default, 0, dtype=fake(base).dtype, device=fake(base).device)
    values = call(aten.where.self, given["mask"], given["values"], zero)
    return {"self": base, "indices": parts, "values": values}


def _read_put(builder: Builder, given: Arguments, wraps: bool) -> Scatter:
    base, src = given["self"], given["values"]
    axes = [axis for axis, part in enumerate(given["indices"]) if part is not None]
    if not axes or axes[-1] - axes[0] >= len(axes) or len(axes) > 8:
        raise LeftAloneError("its index is not on up to 8 neighbouring axes")
    parts = [given["indices"][axis] for axis in axes]
    if any(fake(part).dtype in (torch.bool, torch.uint8) for part in parts):
        raise LeftAloneError("its index is a mask")
    parts = [narrowed(builder, part) for part in parts]
    if wraps:
        parts = [wrapped(builder, part, base, axis) for part, axis in zip(parts, axes, strict=True)]

    dim, target = axes[0], fake(base).shape
    common = torch.broadcast_shapes(*(fake(part).shape for part in parts))
    entries = [*target[:dim], *common, *target[axes[-1] + 1 :]]
    if not same(fake(src).shape, entries):
        widest = next((part for part in parts if same(fake(part).shape, common)), None)
        if widest is None or fake(src).dim() > len(entries):
            raise LeftAloneError("neither its values nor a part of its index has the full shape")
        sizes = builder.sizes(base)
        sizes[dim : axes[-1] + 1] = builder.sizes(widest)
        src = builder.call(aten.expand.default, origin(src), sizes)
    return Scatter(base, dim, parts, "line" if len(parts) == len(common) == 1 else "tuple", src)
