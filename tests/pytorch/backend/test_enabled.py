"""Plain torch.compile under enable()."""

import pytest
import torch

import torch_tileops

pytestmark = [pytest.mark.usefixtures("fresh_compiler"), pytest.mark.newest]


def largest(index, values):
    return values.new_zeros(4).scatter_reduce(0, index, values, "amax")


@pytest.mark.parametrize("place", ["config", "options"])
def test_the_pass_comes_and_goes_beside_the_users(graphs, place):
    seen, index = [], torch.arange(2**16) % 4
    own_pass = {"joint_custom_pre_pass": seen.append}
    compiled = torch.compile(largest, options=own_pass if place == "options" else None)
    with torch._inductor.config.patch(own_pass if place == "config" else {}):
        results = [compiled(index, index.float())]
        with torch_tileops.enable():
            results += [compiled(index, index.float()) for _ in range(2)]
        results.append(compiled(index, index.float()))
    assert [result.tolist() for result in results] == [[0, 1, 2, 3]] * 4
    assert ["torch_tileops" in graph.code for graph in graphs] == [False, True, False]
    assert len(seen) == 3


def test_no_graph_comes_from_the_other_sides_cache():
    index, compiled = torch.arange(2**16) % 4, torch.compile(largest)

    def uses_our_op():
        compiled(index, index.float())
        with torch.profiler.profile() as profile:
            compiled(index, index.float())
        return "torch_tileops::scatter_reduce" in {event.name for event in profile.events()}

    assert not uses_our_op()
    with torch_tileops.enable():
        assert uses_our_op()
    assert not uses_our_op()


def test_a_report_compiles_nothing_of_ours():
    @torch.compile(backend="eager")
    def look_up(x, index):
        torch._dynamo.graph_break()
        return x[index]

    with torch_tileops.enable():
        assert look_up(torch.ones(2), torch.tensor([1])).tolist() == [1]
    assert "x[index]" in torch_tileops.report()
