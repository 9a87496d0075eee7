"""Layers that store no row per edge under `enable()`, and those that must."""

import pytest
import torch

pytest.importorskip("torch_geometric")

from torch_geometric import EdgeIndex, nn

import torch_tileops
from tests.compat.pyg.layers import (
    NODES,
    WIDTH,
    Calls,
    derivatives,
    is_fused,
    random_graph,
    with_gradients,
)
from torch_tileops.pyg._deferred import Deferred

pytestmark = [pytest.mark.backends("cpu", "cuda"), pytest.mark.usefixtures("fused_at_any_size")]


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


@pytest.mark.parametrize("name", FUSED)
def test_no_row_per_edge_is_stored(device, name):
    x, edges = random_graph(device)[0], torch.randint(NODES, (2, 1000), device=device)
    with torch_tileops.enable(), Calls() as calls:
        derivatives(FUSED[name]().to(x), x, edges)
    assert calls.most_bytes < 1000 * 4 * x.itemsize


@pytest.mark.parametrize("name", FUSED)
@pytest.mark.parametrize("dynamic", [False, True])
def test_compiled_layers_are_fused(device, fresh_compiler, name, dynamic):
    x, edges = random_graph(device)
    layer, graphs = FUSED[name]().to(x).eval(), []

    def backend(graph, inputs):
        graphs.append(graph.code)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs) if dynamic else graph

    expected = with_gradients(layer, x, edges)
    layer.compile(backend=backend, fullgraph=True, dynamic=dynamic)
    with torch_tileops.enable():
        torch.testing.assert_close(with_gradients(layer, x, edges), expected)
        with torch.compiler.set_stance("fail_on_recompile"):
            layer(x, edges)
        assert "torch_tileops, fused" in torch_tileops.report()
    code = graphs[-1]
    assert "scatter_messages" in code
    assert ("gather_dot" in code, "_dots" in code) == (name == "transformer", name == "gatv2")


def test_compiled_code_of_its_own_gets_tensors(device, fresh_compiler):
    x, edges = random_graph(device)
    hooked, patched = Weighted(), Weighted()
    hooked.aggr_module.register_forward_pre_hook(lambda _, given: (-given[0], *given[1:]))
    patched.message = lambda x_j, weight: -x_j
    for layer in Weighted(), InPlace(), Aggregates(), Collects(), patched, hooked:
        expected = layer(x, edges)
        with torch_tileops.enable():
            found = torch.compile(layer, backend="eager", fullgraph=True)(x, edges)
        torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("name", ["gatv2", "transformer"])
def test_a_graph_that_breaks_within_a_layer(device, fresh_compiler, name, monkeypatch):
    x, edges = random_graph(device)
    layer = FUSED[name]().to(x).eval()
    expected = with_gradients(layer, x, edges)
    monkeypatch.setattr(torch.nn.functional, "dropout", torch.compiler.disable(lambda x, **_: x))
    layer.compile(backend="eager")
    with torch_tileops.enable():
        torch.testing.assert_close(with_gradients(layer, x, edges), expected)


@pytest.mark.parametrize("name", ["sage", "max", "gat", "gatv2", "transformer"])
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
    for name in "gat", "gatv2":
        assert is_fused(FUSED[name](edge_dim=3).to(x), x, edges, weights(70, 3, device=device))


@pytest.mark.parametrize("slope", [0, 0.2, 1, -0.5])
def test_scores_with_any_slope_and_shared_weights(device, slope):
    x, edges = random_graph(device)
    assert is_fused(FUSED["gatv2"](negative_slope=slope, share_weights=True).to(x), x, edges)


def test_a_hook_on_the_scores_gets_tensors(device):
    x, edges = random_graph(device)
    layer, seen = FUSED["gatv2"]().to(x), []
    layer.register_edge_update_forward_hook(lambda _, given, __: seen.extend(given[2].values()))
    assert is_fused(layer, x, edges)
    assert not any(isinstance(value, Deferred) for value in seen)


@pytest.mark.parametrize("aggr", ["sum", "mean", "max"])
@pytest.mark.parametrize("batch", [(), (3,)])
@pytest.mark.parametrize("shape", [(70, 1), (70, WIDTH), (1, WIDTH), (WIDTH,), (), (3, 70, 1)])
def test_learned_weights_of_any_shape(device, aggr, batch, shape):
    x, edges = weights(*batch, NODES, WIDTH, device=device), random_graph(device)[1]
    fused = is_fused(Weighted(aggr), x, edges, weights(*shape, device=device))
    assert fused == (shape[:1] == (70,))


@pytest.mark.parametrize("name", ["gcn", "sage", "gat", "gatv2", "transformer"])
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
