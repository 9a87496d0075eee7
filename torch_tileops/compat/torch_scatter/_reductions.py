"""The reductions with torch_scatter's conventions. An ``out`` takes part, and gets the result."""

import torch
from torch import Tensor

from ..._library import ops
from .._recording import is_recording, is_scripting
from . import _stock
from ._bins import Bins
from .utils import aligned_shape, broadcast


def reduce_bins(src: Tensor, bins: Bins, reduce: str, dtype: torch.dtype | None = None) -> Tensor:
    if is_scripting() or is_recording():
        return _stock.reduce_bins(src, bins, reduce, dtype)
    parts, dim, sizes, out_of_range, plan = bins
    result: Tensor = ops.scatter(
        src, parts, dim, sizes, reduce, False, None, dtype, out_of_range, None, plan
    )
    return result


def gather_bins(src: Tensor, bins: Bins) -> Tensor:
    if is_scripting() or is_recording():
        return _stock.gather_bins(src, bins)
    parts, dim, _, out_of_range, plan = bins
    result: Tensor = ops.gather(src, dim, parts, False, 0, out_of_range, None, plan)
    return result


def count_entries(src: Tensor, bins: Bins) -> Tensor:
    """The entries per bin, in a shape that broadcasts to the result's."""
    index = bins.parts[0]
    ones = index.new_ones([1], dtype=torch.uint8).expand(aligned_shape(index, src.dim(), bins.dim))
    return reduce_bins(ones, bins, "sum", torch.int64)


def store(result: Tensor, out: Tensor | None) -> Tensor:
    if out is None:
        return result
    if is_scripting() or is_recording():
        return _stock.store(result, out)
    return out.copy_(result)


def editable(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """Parts what a backward pass keeps from the caller's tensor, which may then change in place."""
    if tensor.requires_grad and torch.compiler.is_compiling():
        return tensor.to(dtype).neg().neg()  # Inductor would drop a plain copy.
    return tensor.to(dtype, copy=tensor.requires_grad)


def accumulate(src: Tensor, bins: Bins, out: Tensor | None, reduce: str, rounding: str) -> Tensor:
    """Any reduction's values. ``rounding`` is that of an integer mean."""
    if reduce == "mean":
        return _mean(src, bins, out, rounding)
    if reduce in ["min", "max"] and _needs_winners(src, out):
        return _winners(src, bins, reduce)[0] if out is None else extreme(src, bins, out, reduce)[0]
    if out is None:
        return reduce_bins(src, bins, reduce)
    if is_scripting() or is_recording():
        return _stock.reduce_into(out, src, bins, reduce)
    return _reduce_into(out, src, bins, reduce)


def extreme(src: Tensor, bins: Bins, out: Tensor | None, reduce: str) -> tuple[Tensor, Tensor]:
    """The minima or maxima, and ``arg``, which is ``src.size(dim)`` where no entry won."""
    if not is_scripting():  # noqa: SIM102 (TorchScript would compile the second condition)
        if out is not None and _dwarfs(out, src):
            return _extreme_of_few(src, bins, out, reduce)
    values, arg = _winners(src, bins, reduce)
    no_winner = arg < 0
    if out is not None:
        no_winner = no_winner | _stays(out, values, reduce)
        values = store(torch.where(no_winner, out, values), out)
    return values, arg.masked_fill(no_winner, src.size(bins.dim))


def _reduce_into(
    out: Tensor, src: Tensor, bins: Bins, reduce: str, include_self: bool = True
) -> Tensor:
    parts, dim, _, out_of_range, plan = bins
    ops.scatter_reduce_(out, dim, parts, src, reduce, False, include_self, out_of_range, None, plan)
    return out


def _needs_winners(src: Tensor, out: Tensor | None) -> bool:
    """They cost time, and only a gradient needs them. A recorded graph may get one later."""
    return is_recording() or src.requires_grad or (out is not None and out.requires_grad)


def _winners(src: Tensor, bins: Bins, reduce: str) -> tuple[Tensor, Tensor]:
    """Each bin's extreme and its position, or 0 and -1 if it is empty."""
    if is_scripting() or is_recording():
        return _stock.winners(src, bins, reduce)
    parts, dim, sizes, out_of_range, plan = bins
    find = ops.scatter_max if reduce == "max" else ops.scatter_min
    values, arg = find(src, parts, dim, sizes, False, None, out_of_range, plan)
    return values, arg


def _dwarfs(out: Tensor, src: Tensor) -> bool:
    # A graph must serve every size.
    return not (is_recording() or torch.compiler.is_compiling()) and out.numel() > src.numel()


def _extreme_of_few(src: Tensor, bins: Bins, out: Tensor, reduce: str) -> tuple[Tensor, Tensor]:
    """:func:`extreme` by passes over the entries. It touches ``out`` only where they point."""
    dim, entries = bins.dim, src.detach()
    length = src.size(dim)
    extremes = _reduce_into(torch.empty_like(out), entries, bins, reduce, include_self=False)
    best = gather_bins(extremes, bins)
    is_best = (entries == best) | entries.isnan()
    wins = is_best & ~_stays(gather_bins(out.detach(), bins), best, reduce)
    positions = broadcast(torch.arange(length, device=src.device), src, dim)
    arg = out.new_full(out.shape, length, dtype=torch.int64)
    _reduce_into(arg, positions.where(wins, length), bins, "min")
    # A sum of the winner alone writes it, and gives it the whole gradient.
    index = broadcast(bins.parts[0].long(), src, dim).where(gather_bins(arg, bins) == positions, -1)
    winners = Bins([index], dim, bins.sizes, "skip", None)
    return _reduce_into(out, src, winners, "sum", include_self=False), arg


def _stays(out: Tensor, best: Tensor, reduce: str) -> Tensor:
    """``out`` comes before every entry, so it wins ties. A NaN beats every number."""
    return (out >= best if reduce == "max" else out <= best) | (out != out)


def _mean(src: Tensor, bins: Bins, out: Tensor | None, rounding: str) -> Tensor:
    """``out`` adds to the sum, but not to the count."""
    if not (src.is_floating_point() or src.is_complex()):
        return _integer_mean(src, bins, out, rounding)
    if out is None:
        return reduce_bins(src, bins, "mean")
    total = reduce_bins(src, bins, "sum", torch.promote_types(src.dtype, torch.float32))
    return store((total + out) / count_entries(src, bins).clamp_min(1), out)


def _integer_mean(src: Tensor, bins: Bins, out: Tensor | None, rounding: str) -> Tensor:
    if out is None and rounding == "floor":
        return reduce_bins(src, bins, "mean")
    count = count_entries(src, bins).clamp_min(1)
    mean = reduce_bins(src, bins, "mean", torch.int64)
    # The remainder is right even where the sum and the product wrap.
    remainder = reduce_bins(src, bins, "sum", torch.int64) - mean * count
    if out is not None:
        remainder = remainder + out.long() % count
        mean = mean + out.long().div(count, rounding_mode="floor") + (remainder >= count).long()
    if rounding == "trunc":
        mean = mean + ((mean < 0) & (remainder % count != 0)).long()
    return store(mean.to(src.dtype), out)
