"""Whole jobs that begin with raw data: points, depths and samples."""

import torch
from torch import Tensor

import torch_tileops

from .peers import compiled
from .workload import Call, Workload

_GRID = 2048  # cells along each axis, around the origin


def _cell_numbers(keys: Tensor) -> Tensor:
    x, y, z = (keys.long() + _GRID // 2).unbind(1)
    return (x * _GRID + y) * _GRID + z


def voxel_pool(share: float, device: torch.device) -> Workload:
    """The mean of four features in each voxel that has points. Its result names the voxels too."""
    count = max(int(2**21 * share), 1)
    spread = torch.tensor([60, 60, 4], device=device)
    keys = (torch.randn(count, 3, device=device) * spread).floor().int()
    features = torch.rand(count, 4, device=device)

    def ours() -> tuple[Tensor, Tensor]:
        index, voxels, _ = torch_tileops.factorize(keys)
        return voxels, torch_tileops.scatter(features, index, 0, len(voxels), "mean")

    def stock(features: Tensor) -> tuple[Tensor, Tensor]:
        cells, index, counts = torch.unique(
            _cell_numbers(keys), return_inverse=True, return_counts=True
        )
        sums = features.new_zeros(len(cells), 4).index_add_(0, index, features)
        return cells, sums / counts[:, None]

    def by_cell(result: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        voxels, means = result
        cells, order = (_cell_numbers(voxels) if voxels.dim() == 2 else voxels).sort()
        return cells, means[order]

    return Workload(
        ours=ours,
        inputs=(keys, features),
        expected=lambda: stock(features.double()),
        tolerance=1e-5,
        peers=lambda: {"sort": lambda: stock(features)},
        comparable=by_cell,
    )


def float_histogram(share: float, device: torch.device) -> Workload:
    values, bins, low, high = torch.randn(max(int(2**27 * share), 1), device=device), 256, -4, 4

    def expected() -> Tensor:
        edges = torch.linspace(low, high, bins + 1, dtype=torch.float64, device=device)
        inside = values[(values >= low) & (values <= high)].double()
        return torch.bucketize(inside, edges[1:-1], right=True).bincount(minlength=bins)

    return Workload(
        ours=lambda: torch_tileops.histogram(values, bins, (low, high)),
        inputs=(values,),
        expected=expected,
        tolerance=0,
        peers=lambda: {"histc": lambda: values.histc(bins, low, high)},
    )


def z_buffer(share: float, device: torch.device) -> Workload:
    """Each pixel's least depth, and the first point that has it."""
    count, pixels = max(int(2**24 * share), 1), max(int(1920 * 1080 * share), 1)
    depths, index = torch.rand(count, device=device), torch.randint(pixels, [count], device=device)
    narrow, points = index.int(), torch.arange(count, device=device, dtype=torch.int32)

    def stock() -> tuple[Tensor, Tensor]:
        least = depths.new_zeros(pixels).scatter_reduce_(
            0, index, depths, "amin", include_self=False
        )
        winners = torch.where(depths == least[index], points, count)
        first = points.new_full([pixels], -1)
        return least, first.scatter_reduce_(0, index, winners, "amin", include_self=False)

    def packed() -> tuple[Tensor, Tensor]:
        """One minimum of a depth above its point. Floats from 0 up are ordered as their bits."""
        keys, unreached = depths.view(torch.int32).long() << 32 | points, 2**63 - 1
        least = keys.new_full([pixels], unreached).scatter_reduce_(0, index, keys, "amin")
        least = least.masked_fill(least == unreached, 2**32 - 1)  # depth 0, and point -1
        return (least >> 32).int().view(torch.float32), least.int()

    def peers() -> dict[str, Call]:
        return {"scatter": stock, "inductor": compiled(stock), "packed": packed}

    return Workload(
        ours=lambda: torch_tileops.scatter_min(depths, narrow, 0, pixels),
        inputs=(depths, narrow),
        expected=stock,
        tolerance=0,
        peers=peers,
    )
