"""Unmodified PyTorch Geometric, with `pyg.enable()` against without."""

import pytest
import torch

pytest.importorskip("torch_geometric")

from torch_geometric import EdgeIndex, nn, utils
from torch_geometric.datasets import KarateClub

from tests.compat.pyg.layers import LAYERS, NODES, WIDTH, Calls, random_graph, with_gradients
from torch_tileops import pyg

pytestmark = pytest.mark.backends("cpu", "cuda")

PTR = [0, 3, 3, 11, NODES]


def steps_behind(step):
    earlier = (steps_behind(before) for before, _ in step.next_functions if before is not None)
    return {step.name()}.union(*earlier)


def compare(function, *arguments, **options):
    """Checks that enable() changes no result or gradient, and returns what ran under it."""
    expected = with_gradients(function, *arguments, **options)
    pyg.enable()
    with Calls() as calls:
        found = with_gradients(function, *arguments, **options)
    pyg.disable()
    torch.testing.assert_close(found, expected)
    return calls


@pytest.mark.parametrize("name", LAYERS)
def test_layers(device, name):
    calls = compare(LAYERS[name]().to(device, torch.float64), *random_graph(device))
    assert {"gather", "scatter"} <= calls.ours
    assert ("scatter_softmax" in calls.ours) == (name == "gat")
    stock = {"aten::index_select", "aten::index_add", "aten::scatter_reduce_", "aten::gather"}
    assert not calls.names & stock


@pytest.mark.parametrize("name", ["gcn", "sage", "gat"])
@pytest.mark.parametrize("form", ["sorted EdgeIndex", "EdgeIndex", "int32", "no edges"])
def test_other_forms_of_edges(device, name, form):
    x, edges = random_graph(device)
    layer = LAYERS[name]().to(device, torch.float64)
    expected = with_gradients(layer, x, edges[:, :0] if form == "no edges" else edges)
    edges = {
        "sorted EdgeIndex": EdgeIndex(edges, sparse_size=(NODES, NODES)).sort_by("col")[0],
        "EdgeIndex": EdgeIndex(edges),
        "int32": edges.int(),
        "no edges": edges[:, :0],
    }[form]
    pyg.enable()
    found = with_gradients(layer, x, edges)
    torch.testing.assert_close(found, expected)
    assert {"TileOpsGatherBackward", "TileOpsScatterBackward"} <= steps_behind(found[0].grad_fn)


@pytest.mark.parametrize("pool", [nn.global_add_pool, nn.global_mean_pool, nn.global_max_pool])
@pytest.mark.parametrize("size", [None, 6])
def test_global_pooling(device, pool, size):
    batch = torch.randint(4, (NODES,), device=device).sort().values
    assert "scatter" in compare(pool, random_graph(device)[0], batch, size).ours


@pytest.mark.parametrize("reduce", ["sum", "add", "mean", "min", "max", "amax", "mul", "any"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.int64], ids=str)
@pytest.mark.parametrize("dim", [0, -1])
def test_scatter(device, reduce, dtype, dim):
    src = torch.randint(1, 4, (7, 7), device=device).to(dtype)  # with ties
    src.requires_grad_(dtype.is_floating_point)
    index = torch.randperm(7, device=device) // (1 if reduce == "any" else 3)
    calls = compare(lambda x: utils.scatter(x, index, dim, 8, reduce=reduce), src)
    assert bool(calls.ours) == (reduce != "any")


@pytest.mark.parametrize("reduce", ["sum", "mean", "min", "max"])
def test_segment(device, reduce):
    x, ptr = random_graph(device)[0], torch.tensor(PTR, device=device)
    calls = compare(lambda x: utils.segment(x, ptr, reduce), x)
    assert {"plan_from_offsets", "scatter"} <= calls.ours
    expected = utils.segment(x, ptr, reduce)
    pyg.enable()
    torch.testing.assert_close(utils.segment(x.T, ptr[None], reduce).T, expected)


@pytest.mark.parametrize("given", [["index"], ["index", "num_nodes"], ["ptr"], ["index", "ptr"]])
def test_softmax(device, given):
    ptr = torch.tensor(PTR, device=device)
    known = {"ptr": ptr, "index": torch.repeat_interleave(ptr.diff()), "num_nodes": 6}
    options = {name: known[name] for name in given}
    x = random_graph(device)[0]
    assert "scatter_softmax" in compare(lambda x: utils.softmax(x, **options), x).ours
    expected = utils.softmax(x, **options)
    pyg.enable()
    torch.testing.assert_close(utils.softmax(x.T, dim=-1, **options).T, expected)


def test_a_gcn_learns_the_karate_club(device):
    pyg.enable()
    club = KarateClub()[0].to(device)
    model = nn.GCN(club.num_features, 16, num_layers=2, out_channels=4).to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    for _ in range(60):
        optimizer.zero_grad()
        logits, known = model(club.x, club.edge_index), club.train_mask
        torch.nn.functional.cross_entropy(logits[known], club.y[known]).backward()
        optimizer.step()
    assert known.sum() == 4
    assert (logits.argmax(1) == club.y).float().mean() > 0.7


CALLS = {
    "sum": lambda x, index, ptr: utils.scatter(x, index),
    "mean": lambda x, index, ptr: utils.scatter(x, index, reduce="mean"),
    "segment": lambda x, index, ptr: utils.segment(x, ptr, "max"),
    "softmax": lambda x, index, ptr: utils.softmax(x, index),
    "softmax by ptr": lambda x, index, ptr: utils.softmax(x, ptr=ptr),
    "look-up": lambda x, index, ptr: nn.SimpleConv()._index_select(x, index),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_result_may_be_edited_in_place(device, name):
    def edited(x):
        result = CALLS[name](x, torch.repeat_interleave(ptr.diff()), ptr)
        return result.mul_(torch.arange(WIDTH, device=device))

    ptr = torch.tensor(PTR, device=device)
    assert compare(edited, random_graph(device)[0]).ours


@pytest.mark.parametrize("name", CALLS)
def test_autocast_gives_the_same_types(device, name):
    x, ptr = random_graph(device)[0].bfloat16(), torch.tensor(PTR, device=device)
    inputs = x, torch.repeat_interleave(ptr.diff()), ptr
    with torch.autocast(device.type, torch.bfloat16):
        expected = CALLS[name](*inputs)
        pyg.enable()
        torch.testing.assert_close(CALLS[name](*inputs), expected, atol=0.1, rtol=0.05)


def test_a_subclass_keeps_its_own_indexing(device):
    class Reversed(torch.Tensor):
        def index_select(self, dim, index):
            return torch.index_select(self.flip(dim), dim, index)

    x, edges = random_graph(device)
    assert not compare(nn.SimpleConv(), x.as_subclass(Reversed), edges).ours
