"""A rank's share of a reduction whose entries are sharded.

Its empty bins hold the identity. What must count once (`input`, a fill value) comes from the first.
Where the result's type cannot hold a part, the ranks combine wider parts here, and round once.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._library import ops
from .layout import Spread
from .traffic import CARRIERS, all_reduce, is_narrow_float

KINDS = {
    **dict.fromkeys(("sum", "add", "sub", "mean"), "sum"),
    **dict.fromkeys(("prod", "mul", "div"), "product"),
    **dict.fromkeys(("amax", "max"), "max"),
    **dict.fromkeys(("amin", "min"), "min"),
}
_FOR_BOOL = {"sum": "max", "product": "min"}
# Sums of digits this wide, and their carries, fit an int64 for up to 2^40 entries in a bin.
_DIGIT_BITS = 22


def _identity(kind: str, dtype: torch.dtype) -> float:
    if kind in ("sum", "product"):
        return int(kind == "product")
    if dtype == torch.bool:
        return int(kind == "min")
    if dtype.is_floating_point or dtype.is_complex:
        return math.inf if kind == "min" else -math.inf
    return torch.iinfo(dtype).max if kind == "min" else torch.iinfo(dtype).min


def _digit(values: Tensor, shift: int, is_highest: bool) -> Tensor:
    """The highest digit carries the sign."""
    values = values >> shift if shift else values
    return values if is_highest else values & (2**_DIGIT_BITS - 1)


class Share:
    """`unindexed` are the axes along which all counts are equal."""

    def __init__(
        self, op: Any, spread: Spread, over: list[int], unindexed: Sequence[int], dtype: torch.dtype
    ) -> None:
        self.op, self.spread, self.over, self.unindexed = op, spread, over, unindexed
        self.given = given = spread.local
        self.dtype = dtype
        self.kind = KINDS[given["reduce"]]
        if self.dtype == torch.bool:
            self.kind = _FOR_BOOL.get(self.kind, self.kind)
        self.identity = _identity(self.kind, self.dtype)
        self.is_first = spread.is_first(over)
        self.includes_input = given.get("include_self", False)
        self.is_mean = given["reduce"] == "mean"
        self.is_integer = not (self.dtype.is_floating_point or self.dtype.is_complex)
        self.rounds = is_narrow_float(self.dtype) and self.kind in ("sum", "product")
        # Whether `compute` gives the result itself, and not a part that ranks must yet reduce.
        self.is_whole = self.rounds or self.dtype in CARRIERS or (self.is_mean and self.is_integer)

    def compute(self) -> Tensor:
        share = self._mean() if self.is_mean else self._total()
        fallback = self._fallback()
        if fallback is not None:
            fallback = fallback if self.is_whole else self._once(fallback)
            share = torch.where(self._counts == 0, fallback, share)
        if self.kind in ("max", "min") and self.dtype.is_floating_point:
            return self._safe_to_compare(share)
        return share

    def _total(self) -> Tensor:
        part = self._reduce(self.given["reduce"], torch.float32 if self.rounds else self.dtype)
        return self._over_ranks(part, self.kind).to(self.dtype) if self.is_whole else part

    def _mean(self) -> Tensor:
        if self.is_integer:
            return self._floor_of_mean()
        return self._rounded_mean() if self.rounds else self._part_of_mean()

    def _floor_of_mean(self) -> Tensor:
        """By long division, since floors do not add up, and a sum may not fit 64 bits."""
        divisor = self._divisor()
        shifts = range(0, 8 * self.given["src"].element_size(), _DIGIT_BITS)
        quotient = remainder = torch.zeros_like(divisor)
        for shift in reversed(shifts):
            digit = functools.partial(_digit, shift=shift, is_highest=shift == shifts[-1])
            sums = self._over_ranks(self._reduce("sum", torch.int64, digit), "sum")
            dividend = remainder * 2**_DIGIT_BITS + sums
            quotient = quotient * 2**_DIGIT_BITS + dividend.div(divisor, rounding_mode="floor")
            remainder = dividend.remainder(divisor)
        return quotient.to(self.dtype)

    def _rounded_mean(self) -> Tensor:
        """A sum of bfloat16 may overflow float32. A power of two shrinks it, and keeps its bits."""
        divisor = self._divisor().double()
        scale = divisor.log2().ceil().exp2()
        part = (self._reduce("sum", torch.float64) / scale).float()
        return (self._over_ranks(part, "sum") / (divisor / scale)).to(self.dtype)

    def _part_of_mean(self) -> Tensor:
        """This rank's mean, weighted by its count. Its sum might overflow."""
        means = self._reduce("mean", self.dtype)
        own = self._own_counts + int(self.includes_input and self.is_first)
        weights = own.double() / self._divisor()
        if self.dtype.is_complex:
            means, weights = torch.view_as_real(means), weights.unsqueeze(-1)
        # Room for the roundings, which could add up to more than the largest float.
        limits = torch.finfo(means.dtype)
        largest = limits.max * (1 - (self.spread.mesh.size() + 1) * limits.eps)
        means = torch.where(means.isinf(), means, means.clamp(-largest, largest))
        part = means * weights.to(means.dtype)
        return torch.view_as_complex(part) if self.dtype.is_complex else part

    def _divisor(self) -> Tensor:
        return (self._counts + int(self.includes_input)).clamp_min(1)

    def _safe_to_compare(self, share: Tensor) -> Tensor:
        """A collective may drop a NaN, and takes -0.0 for 0.0. So all ranks adopt the winner."""
        zero = -0.0 if self.kind == "min" else 0.0
        is_zero = share == 0
        has_zero = is_zero & (share.signbit() == (self.kind == "min"))
        marks = self._over_ranks(has_zero.to(torch.uint8).masked_fill(share.isnan(), 2), "max")
        return share.masked_fill(is_zero & (marks == 1), zero).masked_fill(marks == 2, math.nan)

    def _over_ranks(self, part: Tensor, kind: str) -> Tensor:
        return all_reduce(part, kind, self.spread.mesh, self.over)

    def _fallback(self) -> Tensor | None:
        """What a bin holds that is empty on every rank, unless that is the identity."""
        if "input" in self.given:
            return None if self.includes_input else self.given["input"]
        fill = self.given["fill_value"]
        if fill is None:
            fill = int(KINDS[self.given["reduce"]] == "product")
        if fill == self.identity:
            return None
        filled: Tensor = ops._constant(fill, self.dtype, self.given["src"].device, "fill_value")
        return filled

    def _once(self, tensor: Tensor) -> Tensor:
        return tensor if self.is_first else torch.full_like(tensor, self.identity)

    def _call(self, **changes: Any) -> Tensor:
        result: Tensor = self.op(**(self.given | changes))
        return result

    def _reduce(
        self, reduce: str, dtype: torch.dtype, change: Callable[[Tensor], Tensor] = lambda x: x
    ) -> Tensor:
        """Reduces this rank's values in `dtype`, each after `change`."""
        src = change(self.given["src"])
        if "input" not in self.given:
            return self._call(src=src, reduce=reduce, dtype=dtype, fill_value=self.identity)
        input, has_input = self.given["input"], self.includes_input and self.is_first
        start = change(input) if has_input else torch.full_like(input, self.identity)
        include_self = has_input or reduce != "mean"  # which would count the identity
        return self._call(
            input=start.to(dtype), src=src.to(dtype), reduce=reduce, include_self=include_self
        )

    @functools.cached_property
    def _counts(self) -> Tensor:
        return self._over_ranks(self._own_counts, "sum")

    @functools.cached_property
    def _own_counts(self) -> Tensor:
        def filled(like: Tensor, value: int) -> Tensor:
            shape = list(like.shape)
            for axis in self.unindexed:
                shape[axis] = 1
            return like.new_full((), value, dtype=torch.int64).expand(shape)

        changes = {"src": filled(self.given["src"], 1), "reduce": "sum", "out_of_range": "skip"}
        if "input" in self.given:
            changes |= {"input": filled(self.given["input"], 0), "include_self": True}
        options = "weight", "gate", "dtype", "fill_value"
        return self._call(**changes, **{name: None for name in options if name in self.given})
