"""Unmodified PyTorch Geometric, with `pyg.enable()` against without."""

import sys
import types

import pytest
import torch

pytest.importorskip("torch_geometric")

import torch_geometric
from torch.utils._python_dispatch import TorchDispatchMode
from torch_geometric import EdgeIndex, nn, utils
from torch_geometric.datasets import KarateClub

import torch_tileops
from tests.support.processes import run_python
from torch_tileops import pyg

pytestmark = pytest.mark.backends("cpu", "cuda")

NODES, WIDTH = 20, 8
PTR = [0, 3, 3, 11, NODES]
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


@pytest.fixture(autouse=True)
def _stock_before_and_after(monkeypatch):
    # The baseline is the same whether or not the real torch_scatter is installed.
    monkeypatch.setattr(torch_geometric.typing, "WITH_TORCH_SCATTER", False)
    yield
    pyg.disable()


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


@pytest.mark.parametrize("name", ["gcn", "sage", "gat", "gin", "pna"])
def test_compiled_layers(device, name):
    layer, inputs = LAYERS[name]().to(device, torch.float64), random_graph(device)
    expected, graphs = with_gradients(layer, *inputs), []

    def backend(graph, example_inputs):
        graphs.append(graph.code)
        return torch._dynamo.lookup_backend("aot_eager")(graph, example_inputs)

    torch.compiler.reset()
    pyg.enable()
    compiled = torch.compile(layer, backend=backend, fullgraph=True)
    torch.testing.assert_close(with_gradients(compiled, *inputs), expected)
    assert "torch_tileops.gather" in graphs[0]
    assert "torch_tileops.scatter" in graphs[0]
    assert "index_select" not in graphs[0]


def test_a_compiled_model_follows_the_switch(device):
    layer, inputs = LAYERS["sage"]().to(device, torch.float64), random_graph(device)
    ran = []

    def backend(graph, _):
        count = graph.code.count("torch.ops.torch_tileops")
        return lambda *arguments: ran.append(count) or graph(*arguments)

    torch.compiler.reset()
    compiled = torch.compile(layer, backend=backend, fullgraph=True)
    for switch in pyg.disable, pyg.enable, pyg.disable:
        switch()
        torch.testing.assert_close(compiled(*inputs), layer(*inputs))
    assert ran == [0, 2, 0]


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore:`torch.jit")
@pytest.mark.parametrize("how", ["script", "trace"])
def test_torchscript_keeps_the_stock_ops(device, how):
    layer, inputs = nn.AGNNConv().to(device, torch.float64), random_graph(device)
    pyg.enable()
    frozen = torch.jit.script(layer) if how == "script" else torch.jit.trace(layer, inputs)
    torch.testing.assert_close(frozen(*inputs), layer(*inputs))
    assert "torch_tileops::" not in str(frozen.inlined_graph)


@pytest.mark.parametrize("is_for_onnx", [False, True])
def test_an_export_keeps_the_stock_ops_only_for_onnx(device, monkeypatch, is_for_onnx):
    monkeypatch.setattr(torch.onnx, "is_in_onnx_export", lambda: is_for_onnx)
    pyg.enable()
    program = torch.export.export(nn.SimpleConv(), random_graph(device))
    assert ("torch_tileops" in program.graph_module.code) != is_for_onnx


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


@pytest.mark.usefixtures("fresh_compiler")
def test_compiled_autograd(device):
    layer, inputs = LAYERS["gat"]().to(device, torch.float64), random_graph(device)
    expected = with_gradients(layer, *inputs)
    pyg.enable()
    with torch._dynamo.compiled_autograd._enable(torch.compile(backend="eager")):
        torch.testing.assert_close(with_gradients(layer, *inputs), expected)


def test_a_subclass_keeps_its_own_indexing(device):
    class Reversed(torch.Tensor):
        def index_select(self, dim, index):
            return torch.index_select(self.flip(dim), dim, index)

    x, edges = random_graph(device)
    assert not compare(nn.SimpleConv(), x.as_subclass(Reversed), edges).ours


def test_bad_input(device):
    x, edges = random_graph(device)
    pyg.enable()
    with pytest.raises(ValueError, match="must be one-dimensional"):
        utils.scatter(x, edges)
    with pytest.raises(ValueError, match="invalid `reduce`"):
        utils.scatter(x, edges[0, :NODES], reduce="median")
    with pytest.raises(NotImplementedError, match="requires 'index'"):
        utils.softmax(x)


@pytest.mark.backends("cpu")
@pytest.mark.parametrize(
    "call",
    [
        lambda x: nn.SimpleConv()(x, torch.tensor([[0, 9], [1, 1]])),
        lambda x: nn.SimpleConv()(x, torch.tensor([[0, 1], [1, 9]])),
        lambda x: nn.SAGEConv(2, 2)(x, torch.tensor([[0, -1], [1, 1]])),
        lambda x: nn.GCNConv(2, 2)(x, torch.tensor([[0, 1], [1, 9]])),
        lambda x: nn.GATConv(2, 2)(x, torch.tensor([[0, 9], [1, 1]])),
        lambda x: nn.SimpleConv()._index_select(x, torch.tensor([[0, 1]])),
        lambda x: nn.SimpleConv()._index_select(x, torch.tensor([0.0])),
        lambda x: nn.SumAggregation()(x, torch.tensor([0, 1, 2]), dim_size=2),
        lambda x: utils.scatter(x, torch.tensor([0, -1, 1])),
        lambda x: utils.scatter(x, torch.tensor([0, 9, 1]), dim_size=2, reduce="max"),
        lambda x: utils.scatter(x, torch.tensor([0.0, 1, 1])),
        lambda x: utils.scatter(x, torch.tensor([0, 1, 1]), dim_size=-1),
        lambda x: utils.softmax(x, torch.tensor([0, 9, 1]), num_nodes=2),
        lambda x: utils.softmax(x, ptr=torch.tensor([0, 2])),
        lambda x: utils.softmax(x, ptr=torch.tensor([1, 3])),
        lambda x: utils.segment(x, torch.tensor([0.0, 3])),
    ],
)
def test_an_error_is_its_own(device, call):
    def error():
        with pytest.raises((IndexError, RuntimeError, ValueError)) as caught:
            call(torch.ones(3, 2))
        return caught.type, str(caught.value)

    expected = error()
    pyg.enable()
    assert error() == expected


def test_bad_offsets_never_reach_the_stock_op_which_would_follow_them(device):
    x, ptr = torch.ones(3, device=device), torch.tensor([0, 2**40], device=device)
    pyg.enable()
    with pytest.raises(IndexError, match="offsets must not"):  # noqa: PT012
        utils.segment(x, ptr)
        torch_tileops.synchronize()


@pytest.mark.backends("cuda")
def test_a_bad_index_on_a_gpu_is_raised_later_and_not_lost(device):
    x, edges = random_graph(device)
    edges[0, 5] = 99
    pyg.enable()
    with pytest.raises(IndexError, match="index 99 at position 5"):  # noqa: PT012
        rows = nn.SimpleConv()._index_select(x, edges[0])
        torch.cuda.synchronize()
        utils.scatter(rows, edges[1], dim_size=NODES)
        torch_tileops.synchronize()


def bindings():
    """Every function that PyTorch Geometric's modules and its base layer hold."""
    owners = [m for name, m in sys.modules.items() if name.startswith("torch_geometric")]
    return {
        (owner, name): value
        for owner in [*owners, nn.MessagePassing]
        for name, value in vars(owner).items()
        if isinstance(value, types.FunctionType)
    }


def test_it_reaches_earlier_and_later_imports_and_restores_both(monkeypatch):
    def module(name):
        made = types.ModuleType(name)
        monkeypatch.setitem(sys.modules, name, made)
        exec("from torch_geometric.utils import scatter as pool", vars(made))
        return made

    before, original, earlier = bindings(), utils.scatter, module("earlier")
    pyg.enable()
    pyg.enable()
    later, kept = module("later"), utils.scatter
    assert earlier.pool is later.pool is kept is not original
    assert original not in bindings().values()
    assert sum(value is not before[key] for key, value in bindings().items()) > 50

    pyg.disable()
    pyg.disable()
    assert bindings() == before
    assert earlier.pool is later.pool is original
    with Calls() as calls:
        assert kept(torch.ones(2), torch.tensor([0, 0])).tolist() == [2]
    assert not calls.ours


def test_an_untested_version_gets_warnings(monkeypatch):
    def softmax(src, groups):
        return src

    monkeypatch.setattr(torch_geometric, "__version__", "2.80.0")
    monkeypatch.setattr(utils, "softmax", softmax)
    monkeypatch.delattr(nn.MessagePassing, "_index_select")
    with pytest.warns(UserWarning, match=r"2\.80\.0") as caught:
        pyg.enable()
    topics = ["is tested with", "utils.softmax is", "MessagePassing._index_select is"]
    assert all(topic in str(w.message) for topic, w in zip(topics, caught, strict=True))
    assert {w.filename for w in caught} == {__file__}
    assert utils.softmax is softmax
    with Calls() as calls:
        nn.global_add_pool(torch.ones(2), torch.tensor([0, 0]))
    assert "scatter" in calls.ours


def test_without_pytorch_geometric(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch_geometric", None)
    with pytest.raises(ImportError, match="pip install torch_geometric"):
        pyg.enable()


def test_both_switches_before_any_import():
    """PyTorch Geometric then takes ours for torch_scatter, and TorchScript compiles that."""
    run_python(
        """
import sys, torch_tileops.compat, torch_tileops.pyg
assert not {"torch_geometric", "torch_scatter"} & set(sys.modules)
torch_tileops.compat.install()
torch_tileops.pyg.enable()
from torch_geometric import nn, typing, utils
assert typing.torch_scatter is torch_tileops.compat.torch_scatter
x, batch = torch.ones(3, 1, requires_grad=True), torch.tensor([0, 0, 1])
assert "TileOps" in nn.global_add_pool(x, batch).grad_fn.name()
scripted = torch.jit.script(utils.segment)
assert scripted(x, torch.tensor([0, 2, 3])).tolist() == [[2], [1]]
assert "torch_tileops::" not in str(scripted.inlined_graph)
"""
    )
