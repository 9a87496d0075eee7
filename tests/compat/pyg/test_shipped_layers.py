"""Every convolution of PyTorch Geometric gives the same results under `enable()`."""

import functools
import inspect
import re
import sys
import types

import pytest
import torch

pytest.importorskip("torch_geometric")

from torch_geometric import EdgeIndex, nn
from torch_geometric.nn.conv import cugraph

import torch_tileops
from tests.compat.pyg.layers import NODES, WIDTH, is_fused, random_graph

pytestmark = [pytest.mark.backends("cpu", "cuda"), pytest.mark.usefixtures("fused_at_any_size")]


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


NEED_TORCH_SPARSE = ("PAN",)
TESTED_APART = "HGT", "HAN", "Hetero", "WLConv$", "DNA", "MeshCNN", "MessagePassing"
TESTED_APART += "Spline", "GravNet", "DynamicEdge", "XConv", "FusedGAT", "CuGraph"
SHIPPED = sorted({getattr(nn.conv, name).__name__ for name in nn.conv.__all__})
USUAL = [n for n in SHIPPED if not re.match("|".join(NEED_TORCH_SPARSE + TESTED_APART), n)]


@pytest.mark.parametrize("name", USUAL)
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


def test_layers_with_arguments_of_another_form(device):
    x, edges = random_graph(device)
    is_fused(nn.DNAConv(WIDTH, heads=2).to(x), torch.stack([x, x.cos()], 1), edges, order=1)

    colours = edges[0, :NODES] % 3
    expected = nn.WLConv()(colours, edges)
    with torch_tileops.enable():
        assert torch.equal(nn.WLConv()(colours, edges), expected)


@pytest.mark.backends("cpu")  # The stock layer always makes its messages there.
def test_a_mesh(device):
    x = random_graph(device)[0]
    targets = torch.arange(NODES).repeat_interleave(4)  # A mesh's edge has four neighbours.
    mesh = torch.stack([torch.randint_like(targets, NODES), targets])
    assert not is_fused(nn.conv.MeshCNNConv(WIDTH, 4).to(x), x, mesh, order=1)


def nearest_neighbours(points, queries, points_ptr, queries_ptr, k, *_):
    """Stands in for the search of pyg-lib, on one cloud."""
    nearest = torch.cdist(queries, points).topk(k, largest=False).indices
    asking = torch.arange(len(queries), device=queries.device).repeat_interleave(k)
    return torch.stack([asking, nearest.flatten()])


def test_layers_that_search_for_neighbours(device, monkeypatch):
    monkeypatch.setattr("torch_geometric.typing.WITH_KNN", True)
    monkeypatch.setattr(torch.ops.pyg, "knn", nearest_neighbours, raising=False)
    x = random_graph(device)[0]
    is_fused(nn.GravNetConv(WIDTH, 4, 2, 5, k=3).to(x), x / 4)
    is_fused(nn.DynamicEdgeConv(torch.nn.Linear(2 * WIDTH, 4), k=3).to(x), x)
    is_fused(nn.XConv(WIDTH, 4, dim=3, kernel_size=3).to(x).eval(), x, x[:, :3])


@pytest.mark.filterwarnings("ignore:We do not recommend")
def test_a_spline(device, monkeypatch):
    """Plain ops stand in for those of pyg-lib: a straight line between two matrices."""
    module = inspect.getmodule(nn.SplineConv)
    monkeypatch.setattr(module, "spline_basis", lambda at, *_: [torch.cat([1 - at, at], 1)])
    monkeypatch.setattr(
        module, "spline_weighting", functools.partial(torch.einsum, "ei,kio,ek->eo")
    )
    x, edges = random_graph(device)
    positions = x.new_empty(edges.size(1), 1).uniform_()
    assert not is_fused(nn.SplineConv(WIDTH, 4, dim=1, kernel_size=2).to(x), x, edges, positions)


def sum_of_neighbours(x, offsets, sources):
    """The heart of the plain ops that stand in for the kernels of dgNN and cuGraph."""
    return torch.zeros_like(x).index_add(0, torch.repeat_interleave(offsets.diff()), x[sources])


def test_the_layer_of_dgnn(device, monkeypatch):
    def attend(of_targets, of_sources, offsets, sources, *others):
        *_, x, _ = others
        return of_targets[..., None] * sum_of_neighbours(
            of_sources[..., None] * x, offsets, sources
        )

    monkeypatch.setitem(sys.modules, "dgNN.operators", types.SimpleNamespace(GATConvFuse=attend))
    x, edges = random_graph(device)
    layer = nn.FusedGATConv((WIDTH, WIDTH), 4, heads=2, add_self_loops=False).to(x)
    assert not is_fused(layer, x, *layer.to_graph_format(edges, (NODES, NODES)))


@pytest.mark.backends("cuda")
def test_the_layers_of_cugraph(device, monkeypatch):
    def beside_own(x, graph, *_):
        return torch.cat([sum_of_neighbours(x, *graph), x], 1)

    for module, name, stand_in in (
        (cugraph.base, "HAS_PYLIBCUGRAPHOPS", True),
        (cugraph.base, "CSC", lambda *graph, **_: graph[:2]),
        (cugraph.base, "HeteroCSC", lambda *graph: graph[:2]),
        (cugraph.sage_conv, "SAGEConvAgg", beside_own),
        (cugraph.rgcn_conv, "RGCNConvAgg", lambda x, _, graph, **__: beside_own(x, graph)),
        (
            cugraph.gat_conv,
            "GATConvAgg",
            lambda x, _, graph, *__, **___: sum_of_neighbours(x, *graph),
        ),
    ):
        monkeypatch.setattr(module, name, stand_in, raising=False)
    x, edges = random_graph(device)
    graph = EdgeIndex(edges, sparse_size=(NODES, NODES))
    assert not is_fused(cugraph.CuGraphSAGEConv(WIDTH, 4).to(x), x, graph)
    assert not is_fused(cugraph.CuGraphGATConv(WIDTH, 4).to(x), x, graph, None)
    assert not is_fused(cugraph.CuGraphRGCNConv(WIDTH, 4, 1).to(x), x, graph, edges[0] * 0)
