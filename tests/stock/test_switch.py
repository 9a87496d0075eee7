"""enable(), disable() and report()."""

import sys
import threading

import pytest
import torch

import torch_tileops
from tests.stock.comparing import overridden
from tests.support.processes import run_python
from torch_tileops import disable, enable, report

pytestmark = pytest.mark.newest


def is_on():
    try:
        torch.ones(2).gather(0, torch.zeros(1, dtype=torch.int8))
    except RuntimeError:
        return False
    return True


def test_any_order():
    before = (
        torch._C._dispatch_dump("aten::scatter_add"),
        torch._TorchCompileInductorWrapper.__call__,
    )
    disable()
    with enable():
        with enable():
            assert is_on()
        assert is_on()
    assert not is_on()
    enable()
    enable()
    with enable():
        pass
    assert is_on()
    with enable():
        disable()
        assert not is_on()
    after = (
        torch._C._dispatch_dump("aten::scatter_add"),
        torch._TorchCompileInductorWrapper.__call__,
    )
    assert after == before


def test_it_prints_nothing_and_reaches_a_later_pytorch_geometric():
    pytest.importorskip("torch_geometric")
    done = run_python(
        """
torch_tileops.enable()
import sys, warnings
assert "torch._dynamo" not in sys.modules
with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    import torch_geometric.utils as utils
assert hasattr(utils.scatter, "__wrapped__")
torch_tileops.disable()
assert not hasattr(utils.scatter, "__wrapped__")
"""
    )
    assert done.stdout + done.stderr == ""


def test_beside_other_threads():
    index, stops, sums = torch.arange(50_000) % 5, threading.Event(), set()

    def add():
        while not stops.is_set():
            for rows in index[:5], index:
                ones = torch.ones(len(rows), 4)
                sums.add(torch.zeros(5, 4).index_add_(0, rows, ones)[index[:1]].sum().item())

    threads = [threading.Thread(target=add) for _ in range(2)]
    for thread in threads:
        thread.start()
    for _ in range(12):
        with enable():
            assert is_on()
    stops.set()
    for thread in threads:
        thread.join()
    assert sums == {4, 40_000}


def test_the_report_names_lines_and_reasons():
    x, index = torch.ones(3, requires_grad=True), torch.tensor([2, 2], dtype=torch.int8)
    with enable():
        rows, line = x[index], sys._getframe().f_lineno
        rows.sum().backward()
        for _ in range(103):
            x.gather(0, index.long())
    found = [[cell.strip() for cell in row.split("  ") if cell] for row in report().splitlines()]
    place = "tests/stock/test_switch.py"
    assert found == [
        ["line", "op", "calls", "ran on"],
        [f"{place}:{line}", "x[index]", "1", "torch_tileops"],
        [f"{place}:{line} (backward)", "index_put", "1", "torch_tileops"],
        [f"{place}:{line + 3}", "gather", "100", "PyTorch: it is too small"],
        ["(not traced)", "gather", "3", "PyTorch: it is too small"],
    ]


@pytest.mark.backends("cuda")
def test_a_graph_replays_an_override(device):
    x, index = torch.ones(9, 4, device=device), torch.arange(-9, 9, device=device)
    graph = torch.cuda.CUDAGraph()
    with overridden():
        x.index_put((index,), x[index], accumulate=True)
        with torch.cuda.graph(graph):
            found = x.index_put((index,), x[index], accumulate=True)
    x.fill_(2)
    graph.replay()
    assert (found == 6).all()
    torch_tileops.synchronize()
