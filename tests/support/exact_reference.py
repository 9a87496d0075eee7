"""Exact sums by Python's fractions, and values that make them hard."""

import math
from collections import Counter, defaultdict
from fractions import Fraction

import torch

_BITS = {2: torch.int16, 4: torch.int32, 8: torch.int64}


def rounded(number, dtype):
    """A Fraction to the nearest value of `dtype`, ties to even."""
    info = torch.finfo(dtype)
    size = abs(number)
    power = Fraction(2) ** (size.numerator.bit_length() - size.denominator.bit_length())
    step = max(power if power <= size else power / 2, Fraction(info.tiny)) * Fraction(info.eps)
    nearest = round(size / step) * step
    return (float(nearest) if nearest <= info.max else math.inf) * (-1 if number < 0 else 1.0)


def reduced(terms, reduce, dtype):
    """`terms` counts the floats of one bin."""
    unbounded = sum(term for term in terms if not math.isfinite(term))
    if unbounded != 0:
        return unbounded
    total = sum(Fraction(term) * count for term, count in terms.items())
    if reduce != "mean":
        return rounded(total, dtype)
    mean = rounded(total, torch.float64) / terms.total()
    return rounded(Fraction(mean), dtype) if math.isfinite(mean) and mean != 0 else mean


def scatter_reduce(input, index, src, reduce="sum", include_self=True):
    """Along axis 0. `index` is 1-D or broadcasts to `src`, whose type may differ from `input`'s."""
    index = index.cpu().long().view(*index.shape, *[1] * (src.dim() - index.dim()))
    index, src = torch.broadcast_tensors(index, src.detach().cpu().double())
    width = input[0].numel()
    cells = index.reshape(len(src), width) * width + torch.arange(width)
    values = -src if reduce == "sub" else src
    bins = defaultdict(Counter)
    pairs = zip(cells.flatten().tolist(), values.flatten().tolist(), strict=True)
    for (cell, value), count in Counter(pairs).items():
        if 0 <= cell < input.numel():
            bins[cell][value] += count
    result = input.detach().cpu().flatten().clone()
    for terms, own in zip(bins.values(), result[list(bins)].tolist(), strict=True):
        terms.update([own] * include_self)
    found = [reduced(terms, reduce, input.dtype) for terms in bins.values()]
    result[list(bins)] = torch.tensor(found, dtype=torch.float64).to(input.dtype)
    return result.view(input.shape)


def scatter(src, index, bins, reduce="sum", dtype=None):
    row = torch.broadcast_shapes(src.shape[1:], index.shape[1:])
    zeros = torch.zeros(bins, *row, dtype=dtype or src.dtype)
    return scatter_reduce(zeros, index, src, reduce, include_self=False)


def assert_same_bits(found, expected):
    """Every NaN that is found must be the usual quiet one."""
    assert found.dtype == expected.dtype
    nan = torch.tensor(math.nan, dtype=expected.dtype)
    found, expected = found.detach().cpu(), expected.where(~expected.isnan(), nan)
    torch.testing.assert_close(found, expected, rtol=0, atol=0, equal_nan=True)
    bits = _BITS[found.element_size()]
    assert torch.equal(found.contiguous().view(bits), expected.contiguous().view(bits))


def any_finite(shape, dtype):
    """Random bits: every exponent is as likely as any other."""
    bits = torch.randint(256, (*shape, dtype.itemsize), dtype=torch.uint8)
    return bits.view(dtype).squeeze(-1).nan_to_num(0, 0, 0)


def hard_values(kind, shape, dtype):
    """From a small pool with both signs, so that large ones cancel and leave small ones."""
    info = torch.finfo(dtype)
    usual = torch.randn(20, dtype=torch.float64)
    pool = {
        "usual": usual,
        "any": any_finite((20,), dtype),
        "largest": torch.tensor([info.max, info.max / 3, 1], dtype=torch.float64),
        "subnormal": (usual * 9).round() * info.tiny * info.eps,
        "ties": torch.tensor([1, info.eps, info.eps / 2, info.tiny], dtype=torch.float64),
    }["usual" if kind in ("outliers", "unbounded") else kind].to(dtype)
    values = torch.cat([pool, -pool])[torch.randint(2 * len(pool), shape)]
    if kind in ("outliers", "unbounded"):
        rare = (
            [math.inf, -math.inf, -math.nan] if kind == "unbounded" else [info.max, info.tiny] * 9
        )
        at = torch.randint(values.numel(), (len(rare),))
        values.view(-1)[at] = torch.tensor(rare, dtype=dtype)
    return values


KINDS = ["usual", "any", "largest", "subnormal", "ties", "outliers", "unbounded"]
