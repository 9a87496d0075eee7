"""Layers that store no row per edge under `enable()`, and those that must."""

import inspect

import pytest
import torch

pytest.importorskip("torch_geometric")

from torch_geometric import EdgeIndex, nn

import torch_tileops
from tests.compat.pyg.layers import NODES, WIDTH, Calls, random_graph
from torch_tileops.pyg import _fusion

pytestmark = pytest.mark.backends("cpu", "cuda")


@pytest.fixture(autouse=True)
def _at_any_size(monkeypatch):
    monkeypatch.setattr(_fusion, "FEWEST_ELEMENTS", {"cpu": 1, "cuda": 1})


class Weighted(nn.MessagePassing):
    def forward(self, x, edge_index, weight=None):
        return self.propagate(edge_index, x=x, weight=weight)

    def message(self, x_j, weight):
        return x_j if weight is None else weight * x_j


class Twice(Weighted):
    def message(self, x_j, weight):
        rows = x_j * weight[:, :1]
        return rows * weight


class Keeps(Weighted):
    def message(self, x_j, weight):
        self.kept = x_j
        return x_j


class InPlace(Weighted):
    def message(self, x_j, weight):
        x_j *= 2
        return x_j


class Delegates(Weighted):
    def message(self, x_j, weight):
        return weight(x_j)


class Aggregates(Weighted):
    def aggregate(self, inputs, index, dim_size):
        return super().aggregate(-inputs, index, dim_size=dim_size)


class Updates(Weighted):
    def update(self, inputs, x_j):
        return inputs - x_j[0]


class Collects(Weighted):
    def forward(self, x, edge_index):
        return -self._collect({"x_j"}, edge_index, [None, None], {"x": x})["x_j"]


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


def weights(*shape, device):
    return torch.rand(shape, dtype=torch.float64, device=device, requires_grad=True)


FUSED = {
    "gcn": lambda **options: nn.GCNConv(WIDTH, 4, **options),
    "sage": lambda **options: nn.SAGEConv(WIDTH, 4, **options),
    "gin": lambda **options: nn.GINConv(torch.nn.Linear(WIDTH, 4), **options),
    "max": lambda **options: nn.GraphConv(WIDTH, 4, "max", **options),
    "min": lambda **options: Weighted("min", **options),
    "gat": lambda **options: nn.GATConv(WIDTH, 4, heads=2, dropout=0.3, **options),
    "gatv2": lambda **options: nn.GATv2Conv(WIDTH, 4, heads=2, dropout=0.3, **options),
    "transformer": lambda **options: nn.TransformerConv(WIDTH, 4, 2, dropout=0.3, **options),
}


@pytest.mark.parametrize("name", FUSED)
@pytest.mark.parametrize("flow", ["source_to_target", "target_to_source"])
@pytest.mark.parametrize("form", [torch.Tensor.int, EdgeIndex], ids=["int32", "EdgeIndex"])
def test_layers_are_fused(device, name, flow, form):
    x, edges = random_graph(device)
    layer = FUSED[name](flow=flow).to(x)
    assert is_fused(layer, x, form(edges) if form is EdgeIndex else edges)
    with torch_tileops.enable():
        torch.testing.assert_close(layer.eval()(x, form(edges)), layer(x, edges))


@pytest.mark.parametrize("name", ["sage", "max", "gat", "transformer"])
def test_bipartite_graphs(device, name):
    x, edges = random_graph(device)
    assert is_fused(FUSED[name]().to(x), (x, weights(NODES + 5, WIDTH, device=device)), edges)


@pytest.mark.parametrize("name", ["gat", "gatv2", "transformer"])
def test_attention_weights_are_returned(device, name):
    x, edges = random_graph(device)
    assert is_fused(FUSED[name]().to(x), x, edges, return_attention_weights=True)


def test_attention_with_features_of_edges(device):
    x, edges = random_graph(device)
    is_fused(FUSED["transformer"](edge_dim=3).to(x), x, edges, weights(70, 3, device=device))
    assert is_fused(FUSED["gat"](edge_dim=3).to(x), x, edges, weights(70, 3, device=device))


@pytest.mark.parametrize("aggr", ["sum", "mean", "max"])
@pytest.mark.parametrize("batch", [(), (3,)])
@pytest.mark.parametrize("shape", [(70, 1), (70, WIDTH), (1, WIDTH), (WIDTH,), (), (3, 70, 1)])
def test_learned_weights_of_any_shape(device, aggr, batch, shape):
    x, edges = weights(*batch, NODES, WIDTH, device=device), random_graph(device)[1]
    fused = is_fused(Weighted(aggr), x, edges, weights(*shape, device=device))
    assert fused == (shape[:1] == (70,))


@pytest.mark.parametrize("name", ["gcn", "sage", "gat", "transformer"])
def test_autocast(device, name):
    x, edges = random_graph(device)
    with torch.autocast(device.type, torch.bfloat16):
        layer = FUSED[name]().to(device).eval()
        assert is_fused(layer, x.detach().float().requires_grad_(), edges, order=1, tolerance=0.25)


@pytest.mark.parametrize("aggr", ["sum", "mean", "max"])
@pytest.mark.parametrize("learns", [False, True])
def test_the_nodes_may_be_edited_before_the_backward_pass(device, aggr, learns):
    class Residual(Weighted):
        def forward(self, x, edge_index, weight):
            x = x.clone()
            x += super().forward(x, edge_index, weight)
            return x

    weight = weights(70, 1, device=device).requires_grad_(learns)
    assert is_fused(Residual(aggr), *random_graph(device), weight)


def test_code_of_its_own_gets_tensors(device):
    x, edges = random_graph(device)
    for layer in Keeps(), InPlace(), Aggregates(), Updates(), Collects(), Weighted("std"):
        assert not is_fused(layer, x, edges)
    assert not is_fused(Delegates(), x, edges, lambda rows: rows - 1)
    assert not is_fused(Twice(), x, edges, weights(70, WIDTH, device=device))


def test_a_replaced_message_of_a_transformer_gets_tensors(device, monkeypatch):
    def message(self, query_i, key_j, value_j, edge_attr, index, ptr, size_i):
        return value_j - query_i

    x, edges = random_graph(device)
    layer = FUSED["transformer"]().to(x)
    monkeypatch.setattr(nn.TransformerConv, "message", message)
    assert not is_fused(layer, x, edges)


@pytest.mark.parametrize(
    "register",
    [
        nn.MessagePassing.register_message_forward_pre_hook,
        nn.MessagePassing.register_message_forward_hook,
        nn.MessagePassing.register_aggregate_forward_pre_hook,
        nn.MessagePassing.register_aggregate_forward_hook,
        lambda layer, hook: layer.aggr_module.register_forward_hook(hook),
        lambda layer, hook: torch.nn.modules.module.register_module_forward_pre_hook(hook),
    ],
)
def test_a_hook_takes_the_general_path(device, register):
    x, edges = random_graph(device)
    layer = FUSED["sage"]().to(x)
    with register(layer, lambda *_: None):
        assert not is_fused(layer, x, edges)
    assert is_fused(layer, x, edges)


def test_an_explainer_takes_the_general_path(device):
    x, edges = random_graph(device)
    layer = FUSED["sage"]().to(x)
    layer.explain, layer._edge_mask = True, weights(70, device=device)
    assert not is_fused(layer, x, edges)


def test_sorted_edges_in_deterministic_mode(device, monkeypatch):
    x, edges = random_graph(device)
    layer = Weighted()
    monkeypatch.setattr(layer.aggr_module, "_deterministic", True)
    edges = EdgeIndex(edges, sparse_size=(NODES, NODES)).sort_by("col")[0]
    assert not is_fused(layer, x, edges, order=1)


@pytest.mark.backends("cpu")
@pytest.mark.parametrize("rows", [[0], [1], [0, 1]])
@pytest.mark.parametrize("bad", [-1, NODES])
def test_a_bad_edge_has_the_same_error(device, rows, bad):
    x, edges = random_graph(device)
    edges[rows, 3] = bad
    with pytest.raises((IndexError, RuntimeError, ValueError)) as expected:
        Weighted()(x, edges)
    with torch_tileops.enable(), pytest.raises(expected.type) as found:
        Weighted()(x, edges)
    assert str(found.value) == str(expected.value)


def test_the_report_names_each_layer(device):
    x, edges = random_graph(device)
    with torch_tileops.enable():
        FUSED["gcn"]().to(x)(x, edges)
        Keeps()(x, edges)
        Twice()(x, edges, x.new_ones(70, WIDTH))
    rows = {row.split("  ")[0]: row.split("  ")[-1] for row in torch_tileops.report().splitlines()}
    assert rows["GCNConv(8, 4)"] == "torch_tileops, fused"
    assert rows["Keeps()"] == "torch_tileops, not fused: its message is more than a weighted x_j"
    assert rows["Twice()"] == "torch_tileops, not fused: its message needs the rows themselves"


def shipped_layer(kind, x, edges):
    """Makes a layer and its arguments from the names of their parameters."""
    square, count = torch.nn.Linear(WIDTH, WIDTH), edges.size(1)
    on_edges = x.new_empty(count, WIDTH).uniform_()
    sizes = dict.fromkeys(["in_channels", "out_channels", "channels", "hidden_channels"], WIDTH)
    sizes |= dict.fromkeys(["dim", "edge_dim", "in_edge_channels", "edge_attr_emb_dim"], WIDTH)
    sizes |= dict.fromkeys(["K", "num_layers", "num_relations", "num_types", "kernel_size"], 2)
    sizes |= dict.fromkeys(["num_node_types", "num_edge_types", "edge_type_emb_dim"], 2)
    inputs = {
        "NNConv": torch.nn.Linear(WIDTH, WIDTH * WIDTH),
        "EdgeConv": torch.nn.Linear(2 * WIDTH, WIDTH),
    }
    known = sizes | {"alpha": 0.2, "first_aggr": True, "filter_size": 2, "deg": torch.ones(4)}
    known |= {"aggregators": ["mean", "max"], "scalers": ["identity"]}
    known |= {"nn": inputs.get(kind.__name__, square), "conv": nn.SAGEConv(WIDTH, WIDTH)}
    known |= {"mlp_h": torch.nn.Linear(WIDTH, 3), "mlp_f": torch.nn.Linear(WIDTH + 3, WIDTH)}
    known |= {
        "mlp_g": square,
        "x": x,
        "x_0": x,
        "edge_attr": on_edges,
        "pos": x[:, :3],
        "normal": x[:, 3:6],
    }
    known |= dict.fromkeys(["edge_index", "pos_edge_index", "neg_edge_index"], edges)
    known |= {"hyperedge_index": edges, "edge_type": edges[0] % 2}
    known |= dict.fromkeys(["node_type", "type_vec"], torch.arange(NODES, device=x.device) % 2)

    def needed(function, *also):
        return {
            name: known[name]
            for name, p in inspect.signature(function).parameters.items()
            if name in also or (p.default is p.empty and name not in ("self", "args", "kwargs"))
        }

    typed = ["edge_type"] if "RG" in kind.__name__ else []
    also = {"NNConv": ["edge_attr"], "GINEConv": ["edge_attr"], "GMMConv": ["edge_attr"]}
    also |= {"PDNConv": ["edge_attr"], "HEATConv": ["edge_attr"]}
    layer = kind(**needed(kind.__init__)).to(x).eval()
    return layer, needed(layer.forward, *typed, *also.get(kind.__name__, []))


# These need another package, or arguments of another form.
UNUSUAL = {"SplineConv", "GravNetConv", "DynamicEdgeConv", "XConv", "FusedGATConv", "DNAConv"}
UNUSUAL |= {
    "HGTConv",
    "HANConv",
    "HeteroConv",
    "WLConv",
    "MeshCNNConv",
    "PANConv",
    "MessagePassing",
}
SHIPPED = sorted({getattr(nn.conv, name).__name__ for name in nn.conv.__all__} - UNUSUAL)


@pytest.mark.parametrize("name", [name for name in SHIPPED if not name.startswith("CuGraph")])
def test_every_layer_that_is_shipped(device, name):
    x, edges = random_graph(device)
    layer, arguments = shipped_layer(getattr(nn.conv, name), x, edges)
    first = arguments.pop("x")
    is_fused(layer, first, order=1, tolerance=1e-6, **arguments)


def test_a_heterogeneous_graph(device):
    x, edges = random_graph(device)
    kinds = [("a", "to", "b"), ("b", "to", "a")]

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.plain = nn.HeteroConv({kind: nn.SAGEConv(WIDTH, WIDTH) for kind in kinds})
            self.han = nn.HANConv(WIDTH, WIDTH, (["a", "b"], kinds))
            self.hgt = nn.HGTConv(WIDTH, WIDTH, (["a", "b"], kinds))

        def forward(self, x):
            features = {"a": x, "b": x[2:] * 2}
            for layer in self.children():
                features = layer(features, dict.fromkeys(kinds, edges))
            return list(features.values())

    assert is_fused(Model().to(x), x, order=1)
