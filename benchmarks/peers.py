"""The other ways to do a case's work, each in its best form and with its int64 index ready."""

import functools
import importlib.util
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .bulk_peer import bulk_peers
from .workload import Call


def compiled(call: Callable[..., Any]) -> Callable[..., Any]:
    torch.compiler.reset()
    return torch.compile(call, dynamic=False)


def partitioned_peers(call: Call) -> dict[str, Call]:
    """Inductor with TORCHINDUCTOR_PARTITIONED_SCATTER_ENABLED=1, where PyTorch has that."""
    option = "partitioned_scatter_enabled"
    if option not in torch._inductor.list_options():
        return {}
    return {"partitioned": torch.compile(call, dynamic=False, options={option: True})}


def deterministically(peers: dict[str, Call]) -> dict[str, Call]:
    """Keeps the peers that have a deterministic mode, and runs them in that mode."""

    def run(call: Call) -> Any:
        torch.use_deterministic_algorithms(True)
        try:
            return call()
        finally:
            torch.use_deterministic_algorithms(False)

    names = peers.keys() & {"scatter", "index_add", "segment_reduce"}
    return {name: functools.partial(run, peers[name]) for name in names}


def spread(index: Tensor, src: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    """An index and values of one shape, as `Tensor.scatter_reduce` wants them."""
    shape = (1,) * (dim + 1 - index.dim()) + index.shape
    index = index.reshape(shape + (1,) * (src.dim() - len(shape)))
    index, src = torch.broadcast_tensors(index, src)
    return index, src


def empty_bins(src: Tensor, dim: int, bins: int, reduce: str) -> Tensor:
    return src.new_full((*src.shape[:dim], bins, *src.shape[dim + 1 :]), int(reduce == "prod"))


def stock_scatter(src: Tensor, index: Tensor, dim: int, bins: int, reduce: str) -> Tensor:
    index, src = spread(index, src, dim)
    result = empty_bins(src, dim, bins, reduce)
    if reduce == "sum":
        return result.scatter_add_(dim, index, src)
    return result.scatter_reduce_(dim, index, src, reduce, include_self=reduce == "prod")


def sorted_offsets(index: Tensor, batch: torch.Size, bins: int, has_plan: bool) -> Call | None:
    """A call that finds where each bin starts, or None unless the index is 1-D and sorted."""
    if index.dim() != 1 or bool((index.diff() < 0).any()):
        return None
    edges = torch.arange(bins + 1, device=index.device)

    def find() -> Tensor:
        return torch.searchsorted(index, edges).expand(*batch, -1).contiguous()

    # To be fair, a peer gets its offsets for free only where our call gets a ready plan.
    return functools.cache(find) if has_plan else find


def torch_scatter_peers(
    src: Tensor, index: Tensor, dim: int, bins: int, reduce: str, offsets: Call | None
) -> dict[str, Call]:
    if not importlib.util.find_spec("torch_scatter"):
        return {}
    import torch_scatter

    name = {"amax": "max", "amin": "min", "prod": "mul"}.get(reduce, reduce)
    wide_index, wide_src = spread(index, src, dim)
    peers: dict[str, Call] = {
        "torch_scatter": lambda: torch_scatter.scatter(wide_src, wide_index, dim, None, bins, name)
    }
    if offsets and reduce != "prod":
        peers["segment_csr"] = lambda: torch_scatter.segment_csr(src, offsets(), reduce=name)
    return peers


def scatter_peers(
    src: Tensor, narrow: Tensor, dim: int, bins: int, reduce: str, has_plan: bool
) -> dict[str, Call]:
    index, name = narrow.long(), {"amax": "max", "amin": "min"}.get(reduce, reduce)
    offsets = sorted_offsets(index, src.shape[:dim], bins, has_plan)
    peers: dict[str, Call] = {
        "scatter": lambda: stock_scatter(src, index, dim, bins, reduce),
        # Inductor fuses the cast, so it too reads the narrow index.
        "inductor": compiled(lambda: stock_scatter(src, narrow.long(), dim, bins, reduce)),
    }
    if index.dim() == 1 and reduce == "sum":
        peers["index_add"] = lambda: empty_bins(src, dim, bins, reduce).index_add_(dim, index, src)
    if index.dim() == 1 and reduce == "sum" and dim == 0 and src.is_cuda:
        # That pass looks for this form.
        peers |= partitioned_peers(
            lambda: empty_bins(src, 0, bins, reduce).index_put((narrow.long(),), src, True)
        )
        peers |= bulk_peers(lambda: empty_bins(src, 0, bins, reduce), index, src)
    if offsets and src.is_floating_point():
        peers["segment_reduce"] = lambda: torch.segment_reduce(
            src, name, offsets=offsets(), axis=dim, unsafe=True
        )
    if src.dim() == 1 and reduce in ("sum", "mean") and src.is_floating_point():
        taken = index if narrow.dtype in (torch.uint16, torch.uint32) else narrow

        def weighted_bincount() -> Tensor:
            sums = taken.bincount(src, bins)
            return sums if reduce == "sum" else sums / taken.bincount(None, bins).clamp_min(1)

        peers["bincount"] = weighted_bincount
    return peers | torch_scatter_peers(src, index, dim, bins, reduce, offsets)


def count_peers(parts: tuple[Tensor, ...], sizes: tuple[int, ...]) -> dict[str, Call]:
    """Counts one index, or a (label, guess) pair. Labels out of range go to a spare bin."""
    cells = torch.Size(sizes).numel()

    def flat_index() -> Tensor:
        if len(parts) == 1:
            return parts[0]
        label, guess = (part.long() for part in parts)
        return torch.where(label < sizes[0], label * sizes[1] + guess, cells)

    def by_index_add() -> Tensor:
        index = flat_index().long()
        counts = index.new_zeros(cells + 1).index_add_(
            0, index, index.new_ones(()).expand_as(index)
        )
        return counts[:cells].view(sizes)

    return {
        "bincount": lambda: flat_index().bincount(minlength=cells)[:cells].view(sizes),
        "inductor": compiled(by_index_add),
    }
