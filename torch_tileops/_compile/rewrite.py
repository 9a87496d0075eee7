"""Chooses the op that takes a stock scatter's place, and builds its call."""

import math
from typing import Any

import torch
from torch.fx import Node

from .._library import ops
from .builder import Builder
from .indices import is_regular
from .messages import Messages, read_messages
from .nodes import CAST, aten, constant, fake, hint, is_stored, maker, same
from .payoff import MIN_ENTRIES_PER_BIN, MIN_MESSAGE_WIDTH, Work, require_gain
from .stock import LeftAloneError, Scatter, spans

_IDENTITIES = {"sum": 0, "prod": 1, "amax": -math.inf, "amin": math.inf}


class Rewrite:
    """The first that fits of `bincount`, `scatter_messages`, `scatter` and `scatter_reduce`."""

    def __init__(self, builder: Builder, stock: Scatter) -> None:
        self.builder, self.stock = builder, stock
        self.bin_axes = range(stock.dim, stock.dim + len(stock.index))
        self.entries = torch.broadcast_shapes(*(fake(part).shape for part in stock.index))

        # A constant base that shows only in empty bins becomes a fill value. A sum can add any
        # other base afterwards.
        fill = constant(stock.base)
        is_hidden = not stock.include_self or fill == _IDENTITIES.get(stock.reduce)
        self.fill = fill if is_hidden else None
        can_add_base = stock.reduce == "sum" and stock.include_self
        self.messages: Messages | None = None
        self.step = None

        if stock.form != "elements" and (self.fill is not None or can_add_base):
            step = constant(stock.src)
            if can_add_base and step is not None and math.isfinite(step):
                self.step = step
            elif stock.form == "line" and stock.reduce != "prod" and self._has_wide_rows():
                self.messages = read_messages(builder, stock.src, stock.dim)

    def __str__(self) -> str:
        if self.messages is not None:
            return f"scatter with src_index{' and weight' if self.messages.weight else ''}"
        if self.step is not None:
            return "bincount"
        return "scatter" if self._makes_own_result() else "scatter_reduce"

    def require_gain(self) -> None:
        stock, base = self.stock, fake(self.stock.base)
        by_element, is_count = stock.form == "elements", self.step is not None
        entries = self.entries[stock.dim] if by_element else math.prod(self.entries)
        elements = math.prod(self.entries) if by_element else fake(stock.src).numel()
        bins = math.prod(base.shape[axis] for axis in self.bin_axes)
        width = 1 if by_element or is_count else self._width()
        stored = self._newly_stored()
        require_gain(
            Work(
                device=base.device.type,
                reduce=stock.reduce,
                entries=hint(entries),
                bins=hint(bins),
                elements=hint(elements),
                width=hint(width),
                stores_entries=2 * (hint(stored) or 0) > (hint(elements) or 0),
                tables=1 if is_count else hint(base.numel() // (bins * width)),
                is_regular=is_regular(stock.index),
                is_weighted=self.messages is not None and self.messages.weight is not None,
            )
        )
        # With dynamic shapes, a later call that breaks one of these could be far slower than the
        # stock op, so it compiles anew.
        self.builder.assume_at_most(MIN_ENTRIES_PER_BIN * bins, entries)
        if not self.builder.assume_at_most(stored, elements):
            raise LeftAloneError("Inductor computes only those of its values that it uses")

    def build(self) -> Node:
        stock, call = self.stock, self.builder.call
        is_tuple = stock.form == "tuple"
        sizes = [self.builder.size(stock.base, axis) for axis in self.bin_axes]
        if self.step is not None:
            return call(aten.add.Tensor, stock.base, self._scaled_counts(sizes))
        if self.messages is not None:
            table, sources, weight = (
                self.messages.table,
                [self.messages.index],
                self.messages.weight,
            )
            options = stock.dim, sizes, stock.reduce, self.fill
            result = call(
                ops.scatter_messages.default, table, stock.index, sources, weight, *options
            )
            return result if self.fill is not None else call(aten.add.Tensor, stock.base, result)
        if self._makes_own_result():
            operands = stock.src, stock.index, stock.dim, sizes
            return call(ops.scatter.default, *operands, stock.reduce, is_tuple, self.fill)
        into = stock.base, stock.dim, stock.index, stock.src
        return call(ops.scatter_reduce.default, *into, stock.reduce, is_tuple, stock.include_self)

    def _newly_stored(self) -> Any:
        """How many values the rewrite needs in memory that Inductor would compute on the fly."""
        if self.messages is not None or self.step is not None or is_stored(self.stock.src):
            return 0
        return fake(maker(self.stock.src)).numel()

    def _width(self) -> Any:
        return math.prod(fake(self.stock.base).shape[self.bin_axes.stop :])

    def _has_wide_rows(self) -> bool:
        return (hint(self._width()) or 0) >= MIN_MESSAGE_WIDTH

    def _makes_own_result(self) -> bool:
        stock, index = self.stock, self.stock.index[0]
        if stock.form != "elements":
            return self.fill is not None
        is_whole = same(self.entries, fake(stock.src).shape) and spans(index, stock.base, stock.dim)
        return self.fill is not None and is_whole

    def _scaled_counts(self, sizes: list[Node | int]) -> Node:
        call, base = self.builder.call, fake(self.stock.base)
        counts = call(ops.bincount.default, self.stock.index, sizes)
        for _ in range(base.dim() - self.bin_axes.stop):
            counts = call(aten.unsqueeze.default, counts, -1)
        wide = torch.float64 if base.dtype == torch.float64 else torch.float32
        counts = call(CAST, counts, wide) if base.is_floating_point() else counts
        return call(CAST, call(aten.mul.Tensor, counts, self.step), base.dtype)
