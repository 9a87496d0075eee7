"""Layers and graphs, and what runs when they are called."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch_geometric import nn

NODES, WIDTH = 20, 8
DEGREES = torch.tensor([2, 3, 5, 5, 3, 2])
LAYERS = {
    "gcn": lambda: nn.GCNConv(WIDTH, 4),
    "sage": lambda: nn.SAGEConv(WIDTH, 4),
    "sage_max": lambda: nn.SAGEConv(WIDTH, 4, aggr="max"),
    "gat": lambda: nn.GATConv(WIDTH, 4, heads=2),
    "gin": lambda: nn.GINConv(torch.nn.Linear(WIDTH, 4), train_eps=True),
    "pna": lambda: nn.PNAConv(
        WIDTH, 4, ["mean", "min", "max", "std"], ["identity", "attenuation"], DEGREES, towers=2
    ),
}


class Calls(TorchDispatchMode):
    """The names of the operators that run, backward passes included."""

    def __init__(self):
        super().__init__()
        self.names = set()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.names.add(func.name().partition(".")[0])
        return func(*args, **(kwargs or {}))

    @property
    def ours(self):
        return {name.partition("::")[2] for name in self.names if name.startswith("torch_tileops")}


def random_graph(device):
    """The last nodes have no edges."""
    x = torch.randn(NODES, WIDTH, dtype=torch.float64, device=device, requires_grad=True)
    return x, torch.randint(NODES - 2, (2, 70), device=device)


def with_gradients(function, x, *arguments, **options):
    result = function(x, *arguments, **options)
    if not result.requires_grad:
        return [result]
    parameters = function.parameters() if isinstance(function, torch.nn.Module) else []
    return [result, *torch.autograd.grad(result.square().sum(), [x, *parameters])]
