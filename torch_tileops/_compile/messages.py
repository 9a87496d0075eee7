"""Sees a scatter's entries as rows of a table, looked up and perhaps scaled."""

import math
from dataclasses import dataclass, replace

import torch
from torch.fx import Node, map_arg

from .._torch_internals import UNSAFE_VIEW
from .builder import Builder
from .indices import as_line, narrowed, wrapped
from .nodes import (
    CAST,
    args_of,
    aten,
    fake,
    hint,
    is_backward,
    is_one,
    is_stored,
    is_tensor,
    maker,
    origin,
    same,
)
from .stock import spans, wraps_negatives

# The kernels read a row in runs that share a weight. Shorter runs waste most of each load.
_MIN_ELEMENTS_PER_WEIGHT = 32
_RESHAPES = aten.view.default, UNSAFE_VIEW.default, aten.clone.default, aten.alias.default
_IOTA = torch.ops.prims.iota.default


@dataclass(frozen=True)
class Messages:
    table: Node
    index: Node
    weight: Node | None = None


def read_messages(builder: Builder, src: Node, dim: int) -> Messages | None:
    src, reader = origin(src), _RowReader(builder, dim)
    rows = reader.read(src)
    if rows is not None or src.target is not aten.mul.Tensor:
        return rows or (_read_repeated_rows(builder, src) if dim == 0 else None)
    for values, scale in args_of(src), reversed(args_of(src)):
        if _is_like(values, src) and (weight := _as_weight(builder, scale, src, dim)):
            rows = reader.read(values)
            if rows is not None:
                return replace(rows, weight=weight)
    return None


def _read_repeated_rows(builder: Builder, src: Node) -> Messages | None:
    """Sees through `(x[:, None] * weight[..., None]).flatten(0, 1)`, and an `expand` of x alone."""
    whole = src
    while whole.target in _RESHAPES and fake(args_of(whole)[0]).dim() > 0:
        whole = args_of(whole)[0]
    *lead, width = fake(whole).shape
    if fake(src).dim() != 2 or not same([width], fake(src).shape[1:]):
        return None
    if builder.is_backward and not is_backward(whole):  # as in _RowReader
        return None
    if whole.target is aten.expand.default:
        choices = [(args_of(whole)[0], None)]
    elif whole.target is aten.mul.Tensor and all(map(is_tensor, args_of(whole))):
        choices = [args_of(whole), args_of(whole)[::-1]]
    else:
        return None

    call, sizes = builder.share, builder.sizes(whole)

    def per_entry(column: Node) -> Node:
        spread = call(aten.expand.default, column, [*sizes[:-1], 1])
        return call(aten.view.default, dense(spread), [-1])

    def dense(node: Node) -> Node:
        return call(aten.clone.default, node, memory_format=torch.contiguous_format)

    for rows, scale in choices:
        own = fake(rows).shape
        if not same(own[-1:], [width]) or fake(rows).dtype != fake(src).dtype:
            continue
        if scale and not (fake(scale).is_floating_point() and same(fake(scale).shape[-1:], [1])):
            continue
        if not builder.assume_at_most(2 * math.prod(own[:-1]), math.prod(lead)):
            continue
        table = call(aten.view.default, dense(rows), [-1, sizes[-1]])
        options = {"start": 0, "step": 1, "dtype": torch.int64, "device": fake(src).device}
        numbers = call(_IOTA, builder.size(table, 0), **options, requires_grad=False)
        column = call(aten.view.default, numbers, [*builder.sizes(rows)[:-1], 1])
        return Messages(table, per_entry(column), scale and per_entry(scale))
    return None


def _is_like(operand: Node, src: Node) -> bool:
    if not is_tensor(operand):
        return False
    return same(fake(operand).shape, fake(src).shape) and fake(operand).dtype == fake(src).dtype


def _as_weight(builder: Builder, scale: Node, src: Node, dim: int) -> Node | None:
    """`scale` in the shape that `weight` has, if long runs of a row share each of its elements."""
    if not is_tensor(scale) or not fake(scale).is_floating_point():
        return None
    shape, full = fake(scale).shape, fake(src).shape
    missing = len(full) - len(shape)
    axes = [missing + axis for axis, size in enumerate(shape) if not is_one(size)]
    end = dim + len(axes)
    if not axes or axes != list(range(dim, end)):
        return None
    if (hint(math.prod(full[end:])) or 0) < _MIN_ELEMENTS_PER_WEIGHT:
        return None
    return builder.keep_axes(scale, dim - missing, len(axes))


def _is_harmless_map(node: Node) -> bool:
    """Whether it may run on rows that no index names, and once for all entries that name a row.

    Not integer arithmetic, since a division traps, nor another library's op, which may raise.
    """
    tags = getattr(node.target, "tags", ())
    is_stock_map = torch.Tag.pointwise in tags and getattr(node.target, "namespace", "") == "aten"
    if not (is_stock_map or node.target is CAST) or torch.Tag.nondeterministic_seeded in tags:
        return False
    return fake(node).is_floating_point() or fake(node).dtype == torch.bool


class _RowReader:
    def __init__(self, builder: Builder, dim: int) -> None:
        self.builder, self.dim = builder, dim
        self._known: dict[Node, Messages | None] = {}

    def read(self, node: Node) -> Messages | None:
        node = origin(node)
        if node not in self._known:
            self._known[node] = self._read(node)
        return self._known[node]

    def _read(self, node: Node) -> Messages | None:
        # Eager mode saves the rows, and their table may have changed since the forward pass.
        if self.builder.is_backward and not is_backward(node):
            return None
        if _is_harmless_map(node):
            return self._mapped(node)
        rows = self._looked_up(node)
        # Of a table that is not in memory, Inductor computes only the rows that are named.
        if rows is None or is_stored(rows.table):
            return rows
        made = fake(maker(rows.table))
        return rows if self.builder.assume_at_most(made.numel(), fake(node).numel()) else None

    def _looked_up(self, node: Node) -> Messages | None:
        builder, dim, args = self.builder, self.dim, args_of(node)
        if node.target is aten.gather.default and args[1] % fake(node).dim() == dim:
            line = as_line(builder, narrowed(builder, args[2]), dim)
            return Messages(args[0], line) if line and spans(args[2], args[0], dim) else None
        if node.target is aten.embedding.default and dim == 0 and fake(args[1]).dim() == 1:
            return Messages(args[0], narrowed(builder, args[1]))
        if node.target is not aten.index.Tensor:
            return None
        table, parts = args
        if [axis for axis, part in enumerate(parts) if part is not None] != [dim]:
            return None
        given = fake(parts[dim])
        if given.dim() != 1 or given.dtype.itemsize == 1 or given.device != fake(table).device:
            return None
        index = narrowed(builder, parts[dim])
        return Messages(
            table, wrapped(builder, index, table, dim) if wraps_negatives(node) else index
        )

    def _mapped(self, node: Node) -> Messages | None:
        """f(a[i], b[i]) is f(a, b)[i], which is less work if the tables have fewer rows."""
        tables, indices = {}, set()
        for operand in node.all_input_nodes:
            if not is_tensor(operand) or fake(operand).dim() == 0:
                continue
            rows = self.read(operand) if fake(operand).dim() == fake(node).dim() else None
            if rows is None:
                return None
            tables[operand] = rows.table
            indices.add(rows.index)
        lengths = [fake(table).shape[self.dim] for table in tables.values()]
        if len(indices) != 1 or not same(lengths[1:], lengths[:-1]):
            return None
        if not self.builder.assume_at_most(lengths[0], fake(node).shape[self.dim]):
            return None
        args, kwargs = map_arg((node.args, node.kwargs), lambda arg: tables.get(arg, arg))
        return Messages(self.builder.share(node.target, *args, **kwargs), indices.pop())
