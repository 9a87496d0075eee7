"""With `pyg.enable()`, bad input gets PyTorch Geometric's own errors where it has them."""

import pytest
import torch

pytest.importorskip("torch_geometric")

from torch_geometric import nn, utils

import torch_tileops
from tests.compat.pyg.layers import NODES, random_graph
from torch_tileops import pyg

pytestmark = pytest.mark.backends("cpu", "cuda")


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
        lambda x: utils.degree(torch.arange(70_000), 3),
        lambda x: utils.degree(torch.arange(-1, 70_000)),
        lambda x: utils.add_self_loops(torch.tensor([[0], [1], [2]])),
        lambda x: utils.add_self_loops(torch.tensor([[0], [1]]), num_nodes=-1),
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
