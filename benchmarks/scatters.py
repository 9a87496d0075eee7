"""The workloads of scatter and bincount."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

import torch_tileops

from .bulk_peer import bulk_peers
from .data import draw_factors, draw_index, draw_values
from .peers import count_peers, deterministically, scatter_peers, stock_scatter
from .workload import Call, Workload

N = 2**27
_TOLERANCES = {torch.bfloat16: 4e-3, torch.float16: 5e-4}
_MERGES: dict[str, Callable[[Tensor, int], Tensor]] = {
    "sum": torch.sum,
    "prod": torch.prod,
    "amax": torch.amax,
}


def scatter_workload(
    src: Tensor,
    index: Tensor,
    dim: int,
    bins: int,
    reduce: torch_tileops.Reduce,
    has_plan: bool = False,
    deterministic: bool | None = None,
    exact: bool = False,
) -> Workload:
    def expected() -> Tensor:
        # Reduce into several copies of each bin, then merge those. On a few bins, a GPU's float64
        # atomics would queue for seconds.
        merge = _MERGES.get(reduce)
        copies = 64 if merge and bins * src.numel() < 2**21 * index.numel() else 1
        lane = torch.arange(src.shape[dim], device=index.device) % copies
        lanes = index.long() * copies + lane.view(-1, *[1] * (index.dim() - dim - 1))
        parts = stock_scatter(src.double(), lanes, dim, bins * copies, reduce)
        return merge(torch.unflatten(parts, dim, (bins, copies)), dim + 1) if merge else parts

    def peers() -> dict[str, Call]:
        found = scatter_peers(src, index, dim, bins, reduce, has_plan)
        return deterministically(found) if deterministic or exact else found

    taken = torch_tileops.plan(index, bins) if has_plan else index
    is_exact = reduce in ("amax", "amin") or not src.is_floating_point()
    return Workload(
        ours=lambda: torch_tileops.scatter(
            src, taken, dim, bins, reduce, deterministic=deterministic, exact=exact
        ),
        inputs=(src, index),
        expected=expected,
        tolerance=0 if is_exact else _TOLERANCES.get(src.dtype, 1e-5),
        peers=peers,
    )


def count_workload(parts: tuple[Tensor, ...], sizes: tuple[int, ...]) -> Workload:
    out_of_range: torch_tileops.OutOfRange = "skip" if len(parts) > 1 else "raise"
    return Workload(
        ours=lambda: torch_tileops.bincount(parts, sizes, out_of_range=out_of_range),
        inputs=parts,
        expected=lambda: count_peers(parts, sizes)["bincount"](),
        tolerance=0,
        peers=lambda: count_peers(parts, sizes),
    )


@dataclass(frozen=True)
class Bins:
    """A scatter of `length` scalars, or of `length` rows of `width`, into `bins` bins.

    `batch` and `planes` each add a leading axis of that size to the values. With `batch` every
    slice has its own index, and with `planes` all share one. With `spread` the values are normal,
    times a factor of up to 2 ** spread.
    """

    bins: int
    index_type: torch.dtype
    skew: str = "uniform"
    reduce: torch_tileops.Reduce = "sum"
    dtype: torch.dtype = torch.float32
    length: int = N
    width: int | None = None
    batch: int | None = None
    planes: int | None = None
    is_sorted: bool = False
    has_plan: bool = False
    deterministic: bool | None = None
    exact: bool = False
    spread: int | None = None
    shrinks: tuple[str, ...] = ("length",)  # the fields that --share scales

    @property
    def elements(self) -> int:
        return (self.batch or self.planes or 1) * self.length * (self.width or 1)

    def __call__(self, share: float, device: torch.device) -> Workload:
        length, bins = (
            max(int(getattr(self, name) * (share if name in self.shrinks else 1)), 1)
            for name in ("length", "bins")
        )
        shape = [self.batch, length] if self.batch else [length]
        index = draw_index(self.skew, shape, bins, device)
        index = index.sort().values if self.is_sorted else index
        shape = [self.planes, length] if self.planes else shape
        if self.width:
            src = draw_values(index[..., None], bins, (*shape, self.width), self.dtype)
        else:
            src = draw_values(index, bins, shape, self.dtype)
        if self.reduce == "prod":
            src = draw_factors(src)
        if self.spread is not None:
            src = torch.randn_like(src) * (torch.rand_like(src) * self.spread).exp2()
        narrow, dim = index.to(self.index_type), len(shape) - 1
        return scatter_workload(
            src, narrow, dim, bins, self.reduce, self.has_plan, self.deterministic, self.exact
        )


@dataclass(frozen=True)
class TableUpdate:
    """Adds `length` rows of `width`, in place, to a table of `rows`."""

    rows: int
    length: int
    width: int
    deterministic: bool | None = None

    def __call__(self, share: float, device: torch.device) -> Workload:
        rows, length = int(self.rows * share), int(self.length * share)
        index = draw_index("graph", [length], rows, device)
        src = draw_values(index[:, None], rows, (length, self.width), torch.float32)
        table, narrow = src.new_zeros(rows, self.width), index.int()
        reached, numbers = index.unique(return_inverse=True)

        def take_sums(result: Tensor) -> Tensor:
            """A call returns no rows. This takes what it added, and leaves the table clear."""
            if result.numel() > 0:
                return result
            sums = table[reached]
            assert not table.index_fill_(0, reached, 0).any()
            return sums

        def peers() -> dict[str, Call]:
            found: dict[str, Call] = {"index_add": lambda: table.index_add_(0, index, src)[:0]}
            for name, add in bulk_peers(lambda: table, index, src).items():
                found[name] = functools.partial(lambda add: add()[:0], add)
            return deterministically(found) if self.deterministic else found

        return Workload(
            ours=lambda: torch_tileops.scatter_reduce_(
                table, 0, narrow, src, "sum", deterministic=self.deterministic
            )[:0],
            inputs=(src, narrow, table[: 2 * len(reached)]),  # Those rows are read and written.
            expected=lambda: stock_scatter(src.double(), numbers, 0, len(reached), "sum"),
            tolerance=1e-5,
            peers=peers,
            comparable=take_sums,
        )


@dataclass(frozen=True)
class Counts:
    bins: int
    index_type: torch.dtype
    length: int
    skew: str = "uniform"

    def __call__(self, share: float, device: torch.device) -> Workload:
        index = draw_index(self.skew, [int(self.length * share)], self.bins, device)
        return count_workload((index.to(self.index_type),), (self.bins,))


def confusion(share: float, device: torch.device) -> Workload:
    """A segmentation model's confusion matrix over 19 classes.

    Labels come in runs of 64, the label 255 is to be ignored, and most guesses are right.
    """
    length = max(int(2 * N * share) // 64, 1) * 64
    label = draw_index("zipf", [length // 64], 20, device).to(torch.uint8).repeat_interleave(64)
    wrong = torch.randint(19, (length,), device=device, dtype=torch.uint8)
    guess = torch.where((torch.rand(length, device=device) < 0.9) & (label < 19), label, wrong)
    return count_workload((label.masked_fill(label == 19, 255), guess), (19, 19))


def gbdt(share: float, device: torch.device) -> Workload:
    """Gradient boosting's histograms: a gradient and a Hessian per row, into each feature's bin."""
    rows = int(10_500_000 * share)
    index = draw_index("uniform", (rows, 28, 1), 255, device)
    src = draw_values(index[:, :1], 255, (rows, 1, 2), torch.float32)
    return scatter_workload(src, index.to(torch.uint8), 0, 255, "sum")
