"""Streams and graph capture on a real GPU."""

import pytest
import torch

import torch_tileops
from tests.support.processes import run_python
from tests.support.strategies import forced
from torch_tileops import (
    atomic_add,
    bincount,
    gather,
    gather_tiles,
    scatter,
    scatter_reduce_,
    synchronize,
    tile_atomic_add,
)

pytestmark = pytest.mark.backends("cuda")


def test_the_very_first_call_can_be_captured(device):
    done = run_python(
        "index, graph = torch.tensor([0, 3, 3], device='cuda'), torch.cuda.CUDAGraph()\n"
        "with torch.cuda.graph(graph):\n"
        "    counts = torch_tileops.bincount(index, 4)\n"
        "graph.replay()\n"
        "print(counts.tolist())"
    )
    assert done.stdout == "[1, 0, 0, 2]\n"


@pytest.mark.parametrize("sync", ["0", "1"])
def test_every_op_replays_and_reports_a_bad_index(device, monkeypatch, sync):
    monkeypatch.setenv("TORCH_TILEOPS_SYNC", sync)
    src = torch.ones(50_000, device=device)
    index = torch.zeros(50_000, dtype=torch.int16, device=device)

    def step():
        means = scatter(src, index, 0, 20_000, "mean", fill_value=-1)
        scatter_reduce_(means, 0, index, src, "sum")
        return gather(means, 0, index) + bincount(index, 20_000)[0]

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = step()
    for _ in range(2):
        index.random_(20_000)
        graph.replay()
        assert torch.equal(result, step())
        index[7] = -5
        graph.replay()
        with pytest.raises(IndexError, match="index -5 at position 7"):
            synchronize()


@pytest.mark.parametrize("deterministic", [False, True])
@pytest.mark.parametrize("cells", [10, 100_000])
def test_atomics_replay(device, cells, deterministic):
    counts = torch.zeros(cells, device=device)
    index = torch.arange(9000, device=device) % 10
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        old = atomic_add(counts, index, 1, memory_order="acq_rel", deterministic=deterministic)
        tile_atomic_add(counts, 0, gather_tiles(counts, 0, (10,)), deterministic=deterministic)
    graph.replay()
    graph.replay()
    assert (old.min(), old.max(), counts[9]) == (1800, 2699, 5400)


@pytest.mark.parametrize("family", ["grouped", "partition", "vector"])
def test_every_strategy_replays(device, family):
    src = torch.ones(50_000, *[4] * (family != "partition"), device=device)
    index = torch.zeros(50_000, dtype=torch.int16, device=device)

    def step():
        shares = torch_tileops.scatter_softmax(src, torch_tileops.plan(index, 20_000))
        return scatter(shares, index, 0, 20_000)

    graph = torch.cuda.CUDAGraph()
    with forced(family), torch.cuda.graph(graph):
        result = step()
    index.random_(20_000)
    graph.replay()
    torch.testing.assert_close(result, step())


def test_a_capture_does_not_raise_an_earlier_error(device):
    index = torch.tensor([0, 9], device=device)
    bincount(index, 3)
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        bincount(index, 10)
    with pytest.raises(IndexError, match="index 9"):
        synchronize("cuda")


def test_a_size_is_inferred_on_the_current_stream(device):
    with torch.cuda.stream(torch.cuda.Stream()):
        index = torch.zeros(2, dtype=torch.int8, device=device)
        torch.cuda._sleep(100_000_000)
        index[1:] += 4
        assert bincount(index).tolist() == [1, 0, 0, 0, 1]


def test_given_a_size_nothing_waits(device):
    src = torch.ones(9000, device=device, requires_grad=True)
    index = torch.zeros(9000, dtype=torch.int8, device=device)

    def step():
        gather(scatter(src, index, 0, 4, "mean"), 0, index).sum().backward()

    step()
    step()  # every kernel is loaded by now
    torch.cuda._sleep(1_000_000_000)
    step()
    assert not torch.cuda.current_stream().query()


@pytest.mark.parametrize("is_captured", [False, True])
def test_overlapping_levels_never_read_an_earlier_calls_chunks(device, is_captured):
    src = torch.zeros(400_000, 32, device=device)
    index = torch.zeros(len(src), dtype=torch.int16, device=device)
    graph = torch.cuda.CUDAGraph()
    with forced("grouped"):
        if is_captured:
            with torch.cuda.graph(graph):
                sums = scatter(src, index, 0, 5000)
        for _ in range(100):
            src.random_(-8, 9)
            index.copy_(5000 ** torch.rand(len(src), device=device) ** 2 - 1)
            if is_captured:
                graph.replay()
            else:
                sums = scatter(src, index, 0, 5000)
            assert torch.equal(sums, torch.zeros_like(sums).index_add_(0, index.long(), src))
