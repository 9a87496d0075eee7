"""The workloads of the atomics, with their peers."""

import importlib.util
from dataclasses import dataclass
from types import ModuleType

import torch
from torch import Tensor

import torch_tileops

from .data import draw_index, draw_values
from .workload import Call, Workload


def find_triton_peers(device: torch.device) -> ModuleType | None:
    if device.type == "cpu" or not importlib.util.find_spec("triton"):
        return None
    return importlib.import_module(".triton_peers", __package__)


def slots_by_sorting(index: Tensor, counters: int) -> Tensor:
    """For each lane, the number of earlier lanes with the same counter."""
    keys, order = index.sort(stable=True)
    starts = torch.searchsorted(keys, torch.arange(counters, device=index.device).to(index.dtype))
    ranks = torch.arange(len(index), device=index.device, dtype=torch.int32)
    ranks -= starts.int()[keys.int()]
    return torch.empty_like(ranks).scatter_(0, order, ranks)


@dataclass(frozen=True)
class Slots:
    """Each lane adds 1 to its counter. The count that it found there is its slot."""

    counters: int
    index_type: torch.dtype
    lanes: int
    skew: str = "uniform"
    deterministic: bool = False
    dtype: torch.dtype = torch.int32

    def __call__(self, share: float, device: torch.device) -> Workload:
        index = draw_index(self.skew, [int(self.lanes * share)], self.counters, device)
        index = index.to(self.index_type)

        def ours() -> Tensor:
            counts = index.new_zeros(self.counters, dtype=self.dtype)
            return torch_tileops.atomic_add(counts, index, 1, deterministic=self.deterministic)

        def per_counter(slots: Tensor) -> Tensor:
            """Each counter's slots in rising order, which hides the order of the lanes."""
            return ((index.long() << 32) + slots.long()).sort().values & (2**32 - 1)

        def peers() -> dict[str, Call]:
            found: dict[str, Call] = {"sort": lambda: slots_by_sorting(index, self.counters)}
            if not self.deterministic and (triton := find_triton_peers(device)):
                found["triton"] = lambda: triton.slots(index, self.counters)
            return found

        return Workload(
            ours=ours,
            inputs=(index,),
            expected=lambda: slots_by_sorting(index, self.counters),
            tolerance=0,
            peers=peers,
            comparable=Tensor.long if self.deterministic else per_counter,
        )


@dataclass(frozen=True)
class Tiles:
    """Square float32 tiles, added to a square target at random places of its grid."""

    count: int
    side: int
    width: int
    deterministic: bool = False

    def __call__(self, share: float, device: torch.device) -> Workload:
        grid, side = self.width // self.side, self.side
        place = draw_index("uniform", [max(int(self.count * share), 1)], grid**2, device)
        tiles = draw_values(place[:, None, None], grid**2, (len(place), side, side), torch.float32)
        index_type = torch.int8 if grid <= 128 else torch.int16
        rows, columns = (place // grid).to(index_type), (place % grid).to(index_type)

        def ours() -> Tensor:
            target = tiles.new_zeros(self.width, self.width)
            torch_tileops.tile_atomic_add(
                target, (rows, columns), tiles, deterministic=self.deterministic
            )
            return target

        def by_index_add(values: Tensor) -> Tensor:
            sums = values.new_zeros(grid**2, side, side).index_add_(0, place, values)
            return sums.view(grid, grid, side, side).transpose(1, 2).reshape(self.width, -1)

        def peers() -> dict[str, Call]:
            found: dict[str, Call] = {"index_add": lambda: by_index_add(tiles)}
            if triton := find_triton_peers(device):
                found["triton"] = lambda: triton.add_tiles(rows, columns, tiles, self.width)
            return found

        return Workload(
            ours=ours,
            inputs=(tiles, rows, columns),
            expected=lambda: by_index_add(tiles.double()),
            tolerance=1e-5,
            peers=peers,
        )
