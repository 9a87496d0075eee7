"""Our operators in stock ops, for recorded graphs only, which must run without this package.

A trace keeps a size free only while it stays the tensor that ``size()`` returned, so nothing here
compares or converts one. The ops are those that both of PyTorch's ONNX exporters know.
"""

import torch
from torch import Tensor

from ._bins import Bins, resized
from .utils import broadcast


def reduce_bins(src: Tensor, bins: Bins, reduce: str, dtype: torch.dtype | None) -> Tensor:
    if dtype is not None:
        src = src.to(dtype)
    if reduce in ["min", "max"]:
        return winners(src, bins, reduce)[0]
    if reduce == "mean":
        return _mean(_widened(src), bins).to(src.dtype)
    if reduce == "mul":
        wide = _widened(src)
        ones = wide.new_ones(_padded_shape(src, bins))
        product = ones.scatter_reduce(bins.dim, _places(src, bins), wide, "prod")
        return _trimmed(product, bins).to(src.dtype).clone()  # its backward pass keeps `product`
    return _sum(_widened(src), bins).to(src.dtype)


def reduce_into(out: Tensor, src: Tensor, bins: Bins, reduce: str) -> Tensor:
    """A sum or a product."""
    if reduce == "mul":
        return store(out.clone() * reduce_bins(src, bins, reduce, None), out)
    return out.scatter_add_(bins.dim, _places(src, bins), src)


def store(result: Tensor, out: Tensor) -> Tensor:
    out[:] = result.to(out.dtype)  # The tracing ONNX exporter cannot take a plain `copy_`.
    return out


def gather_bins(src: Tensor, bins: Bins) -> Tensor:
    dim = bins.dim
    if bins.out_of_range == "skip":
        zeros = src.new_zeros(resized(src, dim, 1))
        src = torch.cat([zeros, src, zeros], dim)
    return src.gather(dim, _places(src, bins))


def winners(src: Tensor, bins: Bins, reduce: str) -> tuple[Tensor, Tensor]:
    dim, places, entries = bins.dim, _places(src, bins), src.detach()
    length = src.size(dim)
    best = _padded_extremes(entries, bins, reduce).gather(dim, places)
    is_best = (entries == best) | (entries != entries)
    positions = broadcast(torch.arange(length, device=src.device), src, dim)
    arg = places.new_zeros(_padded_shape(src, bins)) + length
    arg = arg.scatter_reduce(dim, places, positions.masked_fill(~is_best, length), "amin")
    arg = _trimmed(arg, bins)
    values = torch.cat([src, src.new_zeros(resized(src, dim, 1))], dim).gather(dim, arg)
    return values, arg.masked_fill(arg == length, -1)


def softmax(src: Tensor, bins: Bins) -> Tensor:
    shifted, _, total, _ = _exponentials(src, bins)
    return (shifted.exp() / gather_bins(total, bins)).to(src.dtype)


def log_softmax(src: Tensor, bins: Bins) -> Tensor:
    shifted, _, total, is_void = _exponentials(src, bins)
    result = shifted - gather_bins(total.log(), bins)
    return result.masked_fill(gather_bins(is_void, bins), float("-inf")).to(src.dtype)


def logsumexp(src: Tensor, bins: Bins) -> Tensor:
    _, shift, total, is_void = _exponentials(src, bins)
    return (total.log() + shift).masked_fill(is_void, float("-inf")).to(src.dtype)


def std(src: Tensor, bins: Bins, correction: int) -> Tensor:
    wide, count = _widened(src), _count(bins)
    deviations = wide - gather_bins(_sum(wide, bins) / count, bins)
    deviations = deviations - gather_bins(_sum(deviations, bins) / count, bins)  # the mean's error
    # In units of the mean deviation, no square overflows or vanishes.
    unit = _sum(deviations.detach().abs(), bins) / count
    is_flat = unit == 0
    scaled = deviations / gather_bins(unit.masked_fill(is_flat, 1), bins)
    variance = _sum(scaled * scaled, bins) / (count - correction).clamp_min(1)
    return (variance.masked_fill(is_flat, 1).sqrt() * unit).to(src.dtype)


def _exponentials(src: Tensor, bins: Bins) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The shifted entries, and per bin: the shift, the sum of exponentials, and whether that was 0.

    A sum of 0 becomes 1, which is safe to divide by.
    """
    wide = _widened(src)
    shift = _trimmed(_padded_extremes(wide.detach(), bins, "max"), bins)
    shift = shift.masked_fill(shift.abs() == float("inf"), 0)
    shifted = wide - gather_bins(shift, bins)
    total = _sum(shifted.exp(), bins)
    is_void = total == 0
    return shifted, shift, total.masked_fill(is_void, 1), is_void


def _mean(src: Tensor, bins: Bins) -> Tensor:
    count = _count(bins)
    if src.is_floating_point() or src.is_complex():
        return _sum(src, bins) / count
    # Each entry is divided first, so that no sum wraps.
    divisors = gather_bins(count, bins).clamp_min(1)
    quotients = src.long().div(divisors, rounding_mode="floor")
    remainders = _sum(src.long() - quotients * divisors, bins)
    return _sum(quotients, bins) + remainders.div(count, rounding_mode="floor")


def _count(bins: Bins) -> Tensor:
    """The entries per bin, or 1 if there are none."""
    return _sum(torch.ones_like(bins.parts[0]), bins).clamp_min(1)


def _sum(src: Tensor, bins: Bins) -> Tensor:
    zeros = src.new_zeros(_padded_shape(src, bins))
    return _trimmed(zeros.scatter_add_(bins.dim, _places(src, bins), src), bins)


def _padded_extremes(src: Tensor, bins: Bins, reduce: str) -> Tensor:
    places = _places(src, bins)
    # Each bin starts from any one of its entries, since ONNX has no include_self=False.
    start = src.new_zeros(_padded_shape(src, bins)).scatter(bins.dim, places, src)
    return start.scatter_reduce(bins.dim, places, src, "amax" if reduce == "max" else "amin")


def _widened(src: Tensor) -> Tensor:
    is_half = src.dtype == torch.float16 or src.dtype == torch.bfloat16
    return src.float() if is_half else src


# Stock ops cannot skip an entry. Those before the first segment and after the last go to a spare
# bin at either end, which the three functions below add and remove.


def _places(src: Tensor, bins: Bins) -> Tensor:
    index = bins.parts[0] + 1 if bins.out_of_range == "skip" else bins.parts[0]
    return index.expand(resized(src, bins.dim, index.size(bins.dim)))


def _padded_shape(src: Tensor, bins: Bins) -> list[int]:
    size = bins.sizes[0]
    return resized(src, bins.dim, size + 2 if bins.out_of_range == "skip" else size)


def _trimmed(padded: Tensor, bins: Bins) -> Tensor:
    if bins.out_of_range == "skip":
        return padded.narrow(bins.dim, 1, bins.sizes[0]).contiguous()
    return padded
