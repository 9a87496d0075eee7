"""What `pyg.enable()` replaces, and what `pyg.disable()` restores."""

import sys
import types

import pytest
import torch

pytest.importorskip("torch_geometric")

import torch_geometric
from torch_geometric import nn, utils

from tests.compat.pyg.layers import Calls
from tests.support.processes import run_python
from torch_tileops import pyg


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
