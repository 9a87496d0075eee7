"""Which calls the backend leaves alone, and the reason that it logs."""

import pytest
import torch
import torch._inductor.compile_fx
import torch.nn.functional as F

from tests.pytorch.backend.compiling import always, with_gradients
from tests.pytorch.backend.stock_patterns import LEFT_ALONE, PATTERNS, Inputs, zeros
from tests.support.programs import assert_same

pytestmark = [pytest.mark.backends("cpu", "cuda"), pytest.mark.usefixtures("fresh_compiler")]


@pytest.mark.parametrize("reason", LEFT_ALONE)
def test_the_log_says_why_not(device, log, graphs, reason):
    inputs, function = Inputs.draw(device), LEFT_ALONE[reason]
    assert_same([always(function)(inputs)], [function(inputs)])
    [line] = log()
    assert line.startswith("left ")
    assert reason in line.rpartition(" alone: ")[2]


def test_by_default_only_large_calls_are_rewritten(device, log):
    def pool(sums, labels, values):
        return sums.index_add_(0, labels.long(), values)

    for length in 100, 2**22:
        labels = torch.arange(length, device=device).remainder(4).to(torch.int8)
        sums, ones = torch.ones(4, device=device), torch.ones(length, device=device)
        torch.compile(pool, backend="tileops", dynamic=False)(sums, labels, ones)
        assert sums.tolist() == [1 + length / 4] * 4
    source = "(`return sums.index_add_(0, labels.long(), values)`)"
    assert log() == [
        f"left index_add {source} alone: 100 elements are too few",
        f"rewrote index_add {source} as scatter_reduce",
    ]


NO_GAIN = {
    "a pattern": lambda a: F.interpolate(a.edges[None, None], scale_factor=2.0, mode="bilinear"),
    "without storing": lambda a: zeros(a).index_add(0, a.index, a.nodes[a.signed] * a.edges),
    "Inductor computes its": lambda a: (
        zeros(a)
        .view(-1, 16, 2)
        .index_add(0, a.index, a.nodes.view(-1, 16, 2)[a.signed] * a.edges[:, :16, None])
    ),
    "only those of its values": lambda a: a.nodes.detach().scatter_reduce(
        0, a.index[:, None].expand(-1, 16), a.edges.detach().exp(), "amax"
    ),
}


@pytest.mark.parametrize("reason", NO_GAIN)
def test_what_inductor_does_better_stays(device, log, graphs, reason):
    inputs = Inputs.draw(device, 2**17 if device.type == "cuda" else 2**11, 300)
    with_gradients(torch.compile(NO_GAIN[reason], backend="tileops"), inputs)
    assert log()
    assert all(reason in line.partition(" alone: ")[2] for line in log()), log()


@pytest.mark.backends("cpu")
def test_one_thread_keeps_the_stock_loop_for_weighted_rows(device, log, graphs, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    with torch.no_grad():
        torch.compile(PATTERNS["residual"][0], backend="tileops")(Inputs.draw(device, 2**11))
    [line] = log()
    assert line.endswith("needs no atomics")


@pytest.mark.backends("cpu")
def test_a_later_call_with_a_huge_target_is_not_rewritten(device, log, graphs):
    add = torch.compile(lambda x, i, y: x.index_add_(0, i, y), backend="tileops", dynamic=True)
    for bins, length in (4, 2**15), (9, 2**16), (2**20, 2**15):
        index = torch.zeros(length, dtype=torch.int64)
        assert add(torch.zeros(bins), index, torch.ones(length))[0] == length
    assert [line.split()[0] for line in log()] == ["rewrote", "left"]
