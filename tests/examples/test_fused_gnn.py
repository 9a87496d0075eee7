"""The fused example layers against PyTorch Geometric's."""

import re

import pytest
import torch

pytest.importorskip("torch_geometric")

from torch_geometric.nn import GATConv, GCNConv

import torch_tileops
from examples.fused_gnn import FusedGAT, FusedGCN, Graph, main

pytestmark = pytest.mark.backends("cpu", "cuda")

NODES = 30


def results(layer, x, edges):
    result, inputs = layer(x, edges), {"x": x, **dict(layer.named_parameters())}
    gradients = torch.autograd.grad(result.sin().sum(), list(inputs.values()))
    return result, dict(zip(inputs, gradients, strict=True))


@pytest.mark.parametrize(
    ("fused_class", "stock_class", "sizes"),
    [(FusedGCN, GCNConv, (6, 16)), (FusedGAT, GATConv, (6, 16)), (FusedGAT, GATConv, (6, 16, 3))],
)
@pytest.mark.parametrize("edges", [0, 200])
def test_the_same_results_and_gradients(device, fused_class, stock_class, sizes, edges):
    fused, stock = (kind(*sizes).to(device, torch.float64) for kind in (fused_class, stock_class))
    torch.nn.init.normal_(stock.bias)
    fused.load_state_dict(stock.state_dict())
    x = torch.randn(NODES, 6, dtype=torch.float64, device=device, requires_grad=True)
    # So dense that it has self-loops and repeated edges. The last nodes have none.
    edge_index = torch.randint(NODES - 9, (2, edges), device=device)
    graph = Graph(edge_index.to(torch.uint8), NODES, torch.float64)
    torch.testing.assert_close(results(fused, x, graph), results(stock, x, edge_index))


def test_attention_dropout_drops_whole_weights_in_training(device):
    layer, stock = FusedGAT(6, 5, heads=2, dropout=0.6).to(device), GATConv(6, 5, 2).to(device)
    stock.load_state_dict(layer.state_dict())
    x, edges = torch.randn(1000, 6, device=device), torch.zeros(2, 0, device=device).long()
    graph, whole = Graph(edges, len(x)), stock(x, edges).unflatten(1, (2, 5))
    torch.testing.assert_close(layer.eval()(x, graph), whole.flatten(1))
    # With only its self-loop, a node keeps or loses each head.
    dropped = layer.train()(x, graph).view_as(whole)
    is_kept = dropped.any(2, keepdim=True)
    torch.testing.assert_close(dropped, whole * is_kept / 0.4)
    assert 0.35 < is_kept.float().mean() < 0.45


def random_inputs(device):
    x = torch.randn(NODES, 6, device=device, requires_grad=True)
    return x, Graph(torch.randint(NODES, (2, 500), device=device), NODES)


@pytest.mark.parametrize("kind", [FusedGCN, FusedGAT])
def test_no_message_is_stored(device, kind):
    (x, graph), layer = random_inputs(device), kind(6, 16).to(device)
    with torch.profiler.profile(record_shapes=True, acc_events=True) as profile:
        results(layer, x, graph)
    edges = len(graph.gcn_weight)
    shapes = [shape for event in profile.events() for shape in event.input_shapes]
    per_edge = {tuple(shape[1:]) for shape in shapes if shape[:1] == [edges]}
    assert per_edge
    assert per_edge <= {(), (1,)}


def test_compiled(device):
    (x, graph), layer = random_inputs(device), FusedGAT(6, 4, heads=2).to(device)
    expected = results(layer, x, graph)
    layer.compile(backend="aot_eager", fullgraph=True)
    torch.testing.assert_close(results(layer, x, graph), expected)


def test_bad_edges(device):
    with pytest.raises(ValueError, match=r"edge_index must be \[2, E\], but is \[3, 2\]"):
        Graph(torch.zeros(3, 2, dtype=torch.int64, device=device), NODES)
    with pytest.raises(IndexError, match=f"index {2**32} at position 1"):  # noqa: PT012
        Graph(torch.tensor([[0], [2**32]], device=device), NODES)
        torch_tileops.synchronize()


def test_the_program_trains_both_models(capsys):
    main()
    accuracies = re.findall(r"(\d+)%", capsys.readouterr().out)
    assert [int(accuracy) > 90 for accuracy in accuracies] == [True, True]
