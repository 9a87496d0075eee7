"""Whole models, each as a baseline and as the same model on these ops."""

import contextlib
import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

import torch_tileops
from examples.fused_gnn import FusedGAT, FusedGCN, Graph

from .cases import ARXIV_GRAPH
from .data import draw_index
from .graphs import Graph as RandomGraph

WIDTH, HEADS, CLASSES = 256, 4, 40
POINTS, CHANNELS, SEGMENTS = 2**24, 4, 16
ARXIV, SAMPLED = replace(ARXIV_GRAPH, width=WIDTH), RandomGraph(400_000, 160_000, WIDTH)
CORA, MOLECULES = RandomGraph(10_556, 2708, 16), RandomGraph(7000, 3300, 300)


@dataclass(frozen=True)
class Setup:
    """One side of a comparison: `model(*inputs)`, run within `context()`."""

    model: Any
    inputs: tuple[Any, ...]
    context: Callable[[], contextlib.AbstractContextManager[None]] = contextlib.nullcontext


# Takes a share of the full size and a device. Returns the baseline, then ours.
Make = Callable[[float, torch.device], tuple[Setup, Setup]]


@dataclass(frozen=True)
class Comparison:
    name: str
    baseline: str
    make: Make
    is_deterministic: bool = False
    is_bound_by_host: bool = False


class Stack(nn.Module):
    """Three graph layers and a classifier."""

    def __init__(self, layer: Callable[[], nn.Module], width: int = WIDTH) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layer() for _ in range(3))
        self.classifier = nn.Linear(width, CLASSES)

    def forward(self, x: Tensor, graph: Any) -> Any:
        for layer in self.layers:
            x = layer(x, graph).relu()
        return self.classifier(x)


class Resampling(Stack):
    """Its layers meet a new tensor of edges in every step, and those in another order."""

    steps = 0

    def forward(self, x: Tensor, graph: Any) -> Any:
        self.steps += 1
        return super().forward(x, graph.roll(self.steps, 1))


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


def draw_graph(graph: RandomGraph, share: float, device: torch.device) -> tuple[Tensor, Tensor]:
    (sources, nodes), (targets, _) = (graph.draw(share, device) for _ in range(2))
    return torch.randn(nodes, graph.width, device=device), torch.stack([sources, targets]).long()


def _both_backends(model: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Setup, Setup]:
    torch.compiler.reset()
    model.to(inputs[0].device)
    plain, ours = (
        Setup(torch.compile(model, backend=backend, dynamic=False), inputs)
        for backend in ("inductor", "tileops")
    )
    return plain, ours


def _sage(share: float, device: torch.device) -> tuple[Setup, Setup]:
    return _both_backends(Stack(StockSage), draw_graph(ARXIV, share, device))


def _pooling(share: float, device: torch.device) -> tuple[Setup, Setup]:
    points = torch.randn(int(POINTS * share), CHANNELS, device=device)
    segments = draw_index("uniform", [len(points)], SEGMENTS, device).to(torch.int8)
    return _both_backends(StockPooling(), (points, segments))


@contextlib.contextmanager
def _pyg_enabled() -> Iterator[None]:
    with torch_tileops.enable():
        yield


def _pyg(
    stock: str,
    *sizes: Any,
    graph: RandomGraph = ARXIV,
    stack: type[Stack] = Stack,
    fused: Callable[..., nn.Module] | None = None,
) -> Make:
    """Compares PyTorch Geometric's layer `stock` with `fused`, or with itself under `enable()`."""

    def make(share: float, device: torch.device) -> tuple[Setup, Setup]:
        import torch_geometric

        x, edge_index = draw_graph(graph, share, device)
        layer = getattr(torch_geometric.nn, stock)
        model = stack(lambda: layer(*copy.deepcopy(sizes)), graph.width).to(device)
        baseline = Setup(model, (x, edge_index))
        if fused is None:
            return baseline, Setup(model, baseline.inputs, _pyg_enabled)
        twin = Stack(lambda: fused(*sizes)).to(device)
        twin.load_state_dict(model.state_dict())
        return baseline, Setup(twin, (x, Graph(edge_index, len(x))))

    return make


_GCN, _GAT = (WIDTH, WIDTH), (WIDTH, WIDTH // HEADS, HEADS)
COMPARISONS = [
    Comparison("sage_compiled", "Inductor", _sage),
    Comparison("pooling_compiled", "Inductor", _pooling),
    Comparison("gcn_enabled", "GCNConv", _pyg("GCNConv", *_GCN)),
    Comparison("sage_enabled", "SAGEConv", _pyg("SAGEConv", *_GCN)),
    Comparison("gin_enabled", "GINConv", _pyg("GINConv", nn.Linear(*_GCN))),
    Comparison("max_enabled", "GraphConv", _pyg("GraphConv", *_GCN, "max")),
    Comparison("gat_enabled", "GATConv", _pyg("GATConv", *_GAT)),
    Comparison("gatv2_enabled", "GATv2Conv", _pyg("GATv2Conv", *_GAT)),
    Comparison("transformer_enabled", "TransformerConv", _pyg("TransformerConv", *_GAT)),
    Comparison("gcn_det_enabled", "GCNConv", _pyg("GCNConv", *_GCN), is_deterministic=True),
    Comparison(
        "sampled_enabled", "SAGEConv", _pyg("SAGEConv", *_GCN, graph=SAMPLED, stack=Resampling)
    ),
    Comparison(
        "cora_enabled", "GCNConv", _pyg("GCNConv", 16, 16, graph=CORA), is_bound_by_host=True
    ),
    Comparison(
        "molecules_enabled",
        "GINConv",
        _pyg("GINConv", nn.Linear(300, 300), graph=MOLECULES),
        is_bound_by_host=True,
    ),
    Comparison("gcn_fused", "GCNConv", _pyg("GCNConv", *_GCN, fused=FusedGCN)),
    Comparison("gat_fused", "GATConv", _pyg("GATConv", *_GAT, fused=FusedGAT)),
]
