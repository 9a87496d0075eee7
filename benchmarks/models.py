"""Whole models, each as a baseline and as the same model on these ops."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

import torch_tileops
from examples.fused_gnn import FusedGAT, FusedGCN, Graph

from .cases import ARXIV_GRAPH
from .data import draw_index
from .scatters import N

WIDTH, HEADS, CLASSES = 256, 8, 40
CHANNELS, SEGMENTS = 4, 16


@dataclass(frozen=True)
class Setup:
    model: Any
    inputs: tuple[Any, ...]
    context: Callable[[], contextlib.AbstractContextManager[None]] = contextlib.nullcontext


Make = Callable[[float, torch.device], tuple[Setup, Setup]]


@dataclass(frozen=True)
class Comparison:
    name: str
    baseline: str
    make: Make
    speed_up: float
    memory_share: float | None = None
    is_captured: bool = False  # On a GPU, each side's whole step is one CUDA graph.


class Stack(nn.Module):
    """Three graph layers and a classifier."""

    def __init__(self, layer: Callable[[], nn.Module]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layer() for _ in range(3))
        self.classifier = nn.Linear(WIDTH, CLASSES)

    def forward(self, x: Tensor, graph: Any) -> Any:
        for layer in self.layers:
            x = layer(x, graph).relu()
        return self.classifier(x)


class StockSage(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.own, self.neighbours = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH, bias=False)

    def forward(self, x: Tensor, edge_index: Tensor) -> Any:
        sources, targets = edge_index
        sums = torch.zeros_like(x).index_add_(0, targets, x[sources])
        degrees = x.new_zeros(len(x)).index_add_(0, targets, x.new_ones(len(targets)))
        return self.own(x) + self.neighbours(sums / degrees.clamp_min(1)[:, None])


class StockPooling(nn.Module):
    """Classifies each segment of a point cloud by the mean of its points' features."""

    def __init__(self) -> None:
        super().__init__()
        self.scale, self.shift = (nn.Parameter(torch.randn(CHANNELS)) for _ in range(2))
        self.classifier = nn.Linear(CHANNELS, CLASSES)

    def forward(self, points: Tensor, segments: Tensor) -> Any:
        features, index = (points * self.scale + self.shift).tanh(), segments.long()
        sums = points.new_zeros(SEGMENTS, CHANNELS).index_add_(0, index, features)
        counts = points.new_zeros(SEGMENTS).index_add_(0, index, points.new_ones(len(index)))
        return self.classifier(sums / counts.clamp_min(1)[:, None])


def _arxiv(share: float, device: torch.device) -> tuple[Tensor, Tensor]:
    (sources, nodes), (targets, _) = (ARXIV_GRAPH.draw(share, device) for _ in range(2))
    return torch.randn(nodes, WIDTH, device=device), torch.stack([sources, targets]).long()


def _both_backends(
    model: nn.Module, inputs: tuple[Tensor, ...], mode: str | None = None
) -> tuple[Setup, Setup]:
    torch.compiler.reset()
    model.to(inputs[0].device)
    plain, ours = (
        Setup(torch.compile(model, backend=backend, dynamic=False, mode=mode), inputs)
        for backend in ("inductor", "tileops")
    )
    return plain, ours


def _sage(share: float, device: torch.device) -> tuple[Setup, Setup]:
    return _both_backends(Stack(StockSage), _arxiv(share, device))


def _pooling(count: int, mode: str | None = None) -> Make:
    def make(share: float, device: torch.device) -> tuple[Setup, Setup]:
        points = torch.randn(int(count * share), CHANNELS, device=device)
        segments = draw_index("uniform", [len(points)], SEGMENTS, device).to(torch.int8)
        return _both_backends(StockPooling(), (points, segments), mode)

    return make


def _pooling_on_one_thread(share: float, device: torch.device) -> tuple[Setup, Setup]:
    """Backward passes run on the calling thread."""
    context = functools.partial(torch.autograd.set_multithreading_enabled, False)
    plain, ours = _pooling(2**24)(share, device)
    return replace(plain, context=context), replace(ours, context=context)


@contextlib.contextmanager
def _pyg_enabled() -> Iterator[None]:
    torch_tileops.pyg.enable()
    try:
        yield
    finally:
        torch_tileops.pyg.disable()


def _pyg(stock: str, fused: Callable[..., nn.Module] | None, *sizes: int) -> Make:
    """A layer of PyTorch Geometric's against the fused one, or else against itself, enabled."""

    def make(share: float, device: torch.device) -> tuple[Setup, Setup]:
        import torch_geometric

        x, edge_index = _arxiv(share, device)
        model = Stack(lambda: getattr(torch_geometric.nn, stock)(*sizes)).to(device)
        baseline = Setup(model, (x, edge_index))
        if fused is None:
            return baseline, Setup(model, baseline.inputs, _pyg_enabled)
        twin = Stack(lambda: fused(*sizes)).to(device)
        twin.load_state_dict(model.state_dict())
        return baseline, Setup(twin, (x, Graph(edge_index, len(x))))

    return make


_GCN, _GAT = (WIDTH, WIDTH), (WIDTH, WIDTH // HEADS, HEADS)
COMPARISONS = [
    Comparison("sage_compiled", "Inductor", _sage, 1.3),
    Comparison("pooling_compiled", "Inductor", _pooling(2**24), 10),
    Comparison("pooling_reduce_overhead", "Inductor", _pooling(2**24, "reduce-overhead"), 10),
    Comparison("pooling_one_thread", "Inductor", _pooling_on_one_thread, 10),
    Comparison("pooling_captured", "Inductor", _pooling(2**24), 10, is_captured=True),
    Comparison("pooling_full_compiled", "Inductor", _pooling(N // CHANNELS), 10),
    Comparison("gcn_enabled", "GCNConv", _pyg("GCNConv", None, *_GCN), 1.3),
    Comparison("gat_enabled", "GATConv", _pyg("GATConv", None, *_GAT), 1.3),
    Comparison("gcn_fused", "GCNConv", _pyg("GCNConv", FusedGCN, *_GCN), 3, 1 / 3),
    Comparison("gat_fused", "GATConv", _pyg("GATConv", FusedGAT, *_GAT), 3, 1 / 3),
]
