"""Self-loops, `degree` and `gcn_norm`, with `pyg.enable()` against without."""

import functools

import pytest
import torch

pytest.importorskip("torch_geometric")

from torch_geometric import EdgeIndex, nn, utils
from torch_geometric.nn.conv import gcn_conv

from tests.compat.pyg.layers import NODES, WIDTH, Calls, random_graph
from tests.support.processes import run_python
from torch_tileops import pyg

pytestmark = pytest.mark.backends("cpu", "cuda")

CALLS = {
    "remove": lambda edges, nodes: utils.remove_self_loops(edges),
    "add": lambda edges, nodes: utils.add_self_loops(edges, None, "mean", nodes),
    "add remaining": lambda edges, nodes: utils.add_remaining_self_loops(edges, num_nodes=nodes),
    "degree": lambda edges, nodes: utils.degree(edges[1], nodes),
    "degree as int": lambda edges, nodes: utils.degree(edges[1], nodes, torch.int32),
    "norm": lambda edges, nodes: gcn_conv.gcn_norm(edges, None, nodes),
    "norm backwards": lambda edges, nodes: gcn_conv.gcn_norm(
        edges, None, nodes, flow="target_to_source", dtype=torch.float64
    ),
    "norm in half": lambda edges, nodes: gcn_conv.gcn_norm(edges, None, nodes, dtype=torch.half),
    "norm without loops": lambda edges, nodes: gcn_conv.gcn_norm(edges, None, nodes, False, False),
}
GRAPHS = {
    "with loops": lambda edges: torch.cat([edges, edges[:1, :9].expand(2, -1), edges], 1),
    "one way": lambda edges: edges[:, edges[0] < edges[1]],
    "transposed": lambda edges: edges.T.contiguous().T,
    "empty": lambda edges: edges[:, :0],
}


def ours_in(call):
    """Also checks that `enable()` changes no bit of the result."""
    expected = call()
    pyg.enable()
    with Calls() as calls:
        found = call()
    pyg.disable()
    torch.testing.assert_close(found, expected, rtol=0, atol=0)
    return calls.ours


@pytest.mark.parametrize("nodes", [None, NODES])
@pytest.mark.parametrize("graph", GRAPHS)
@pytest.mark.parametrize("name", CALLS)
def test_the_same_bits(device, name, graph, nodes):
    edges = GRAPHS[graph](random_graph(device)[1])
    ours = ours_in(lambda: CALLS[name](edges, nodes)) & {"_edit_loops", "bincount"}
    assert bool(ours) != (name.startswith("degree") and edges.is_cpu)


@pytest.mark.parametrize("nodes", [None, 500])
def test_the_degrees_of_a_large_graph(device, nodes):
    index = torch.randint(400, (70_000, 2), device=device)[:, 0]
    assert "bincount" in ours_in(lambda: utils.degree(index, nodes))


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("form", [EdgeIndex, torch.Tensor.int])
def test_other_edges_keep_their_type(device, name, form):
    edges = form(random_graph(device)[1])
    expected = CALLS[name](edges, NODES)[0]
    ours_in(lambda: CALLS[name](edges, NODES))
    pyg.enable()
    assert type(CALLS[name](edges, NODES)[0]) is type(expected)


def test_other_options(device):
    edges = GRAPHS["one way"](random_graph(device)[1])
    weights = torch.ones(edges.size(1), device=device) * 3
    for call in (
        lambda: utils.remove_self_loops(edges, weights),
        lambda: utils.add_self_loops(edges, weights, 5.0),
        lambda: utils.add_self_loops(edges, num_nodes=(NODES, 4)),
        lambda: utils.add_remaining_self_loops(edges, weights),
        lambda: gcn_conv.gcn_norm(edges, weights, improved=True),
    ):
        assert not ours_in(call) & {"_edit_loops", "bincount"}


@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_a_batch_of_graphs(device):
    graphs = torch.randint(NODES, (3, 2, 9), device=device)
    with_loops = torch.vmap(lambda edges: utils.add_self_loops(edges, num_nodes=NODES)[0])
    assert ours_in(lambda: with_loops(graphs))


def test_a_programs_own_norm_stays(device, monkeypatch):
    @functools.wraps(stock := gcn_conv.gcn_norm)
    def doubled(*arguments):
        edges, weights = stock(*arguments)
        return edges, 2 * weights

    monkeypatch.setattr(gcn_conv, "gcn_norm", doubled)
    x, edges = random_graph(device)
    layer = nn.GCNConv(WIDTH, 4).to(x)
    expected = layer(x, edges)
    with pytest.warns(UserWarning, match="gcn_norm is missing, replaced"):
        pyg.enable()
    torch.testing.assert_close(layer(x, edges), expected)


@pytest.mark.parametrize(
    ("name", "step"),
    [
        ("add_remaining_self_loops", lambda edges, weights, *_: (edges, weights)),
        ("scatter", lambda ones, *_, **__: ones.new_full((NODES,), 4)),
    ],
)
def test_a_programs_own_step_of_the_norm_stays(device, monkeypatch, name, step):
    edges = random_graph(device)[1]
    with monkeypatch.context() as patch:
        patch.setattr(gcn_conv, name, step)
        expected = gcn_conv.gcn_norm(edges, None, NODES)
    pyg.enable()
    with monkeypatch.context() as patch:
        patch.setattr(gcn_conv, name, step)
        torch.testing.assert_close(gcn_conv.gcn_norm(edges, None, NODES), expected)


def test_scripting_between_switches():
    """TorchScript compiles a function's overloads only once, so this needs a new process."""
    run_python(
        """
import torch
from torch_geometric import nn
from torch_tileops import pyg
x, edges = torch.randn(5, 3), torch.randint(5, (2, 9))
layers = nn.GCNConv(3, 2), nn.SGConv(3, 2), nn.ClusterGCNConv(3, 2), nn.AGNNConv()
for switch, layer in zip([pyg.enable, pyg.disable] * 2, layers):
    switch()
    scripted = torch.jit.script(layer)
    torch.testing.assert_close(scripted(x, edges), layer(x, edges))
    assert "torch_tileops::" not in str(scripted.inlined_graph)
"""
    )
