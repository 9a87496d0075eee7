"""Layers and graphs, and what runs when they are called."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch_geometric import nn

import torch_tileops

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
    """The names of the operators that run, backward passes included, and the largest result."""

    def __init__(self):
        super().__init__()
        self.names, self.most_bytes = set(), 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.names.add(func.name().partition(".")[0])
        result = func(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor) and result.layout == torch.strided:
            self.most_bytes = max(self.most_bytes, result.untyped_storage().nbytes())
        return result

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


def tensors_in(value):
    if isinstance(value, tuple | list):
        return [tensor for part in value for tensor in tensors_in(part)]
    return [value] if isinstance(value, torch.Tensor) else []


def derivatives(layer, *arguments, order=2, **options):
    torch.manual_seed(0)
    found = outputs = tensors_in(layer(*arguments, **options))
    leaves = [t for t in (*tensors_in(arguments), *layer.parameters()) if t.requires_grad]
    for _ in range(order):
        loss = sum(output.sin().sum() for output in outputs if output.requires_grad)
        outputs = torch.autograd.grad(loss, leaves, create_graph=True, materialize_grads=True)
        found = [*found, *outputs]
    return found


def is_fused(layer, *arguments, tolerance=1e-7, **options):
    """Also checks that `enable()` changes no result or derivative."""
    expected = derivatives(layer, *arguments, **options)
    with torch_tileops.enable(), Calls() as calls:
        found = derivatives(layer, *arguments, **options)
    torch.testing.assert_close(found, expected, rtol=tolerance, atol=tolerance)
    return "scatter_messages" in calls.ours
