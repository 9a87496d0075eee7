"""Backward passes of eager calls, captured by compiled autograd."""

import functools

import pytest
import torch
from torch._dynamo import compiled_autograd
from torch.utils.checkpoint import checkpoint

import torch_tileops as t
from tests.support import programs
from tests.support.programs import assert_same, with_gradients

pytestmark = [pytest.mark.backends("cpu", "cuda"), pytest.mark.usefixtures("fresh_compiler")]


def check(graphs, program, *inputs, compiler=lambda graph: graph):
    """Compares with the eager engine. `graphs` gains whatever is captured anew."""
    expected = with_gradients(program, *inputs)
    with compiled_autograd._enable(lambda graph: graphs.append(graph) or compiler(graph)):
        assert_same(with_gradients(program, *inputs), expected)


@programs.over(programs.SIZED)
def test_one_graph_serves_every_shape(device, program):
    graphs = []
    for length, bins in (20, 6), (33, 9), (7, 5):
        check(graphs, program, *programs.inputs(device, length, bins))
    assert len(graphs) == 1


def test_the_graph_compiles_whole_and_with_dynamic_shapes(device):
    def program(x, index, table):
        table = table.clone()
        t.scatter_reduce_(table[1:], 0, index, x, "amax", out_of_range="skip")
        shares = t.scatter_softmax(x, index, 0, len(table))
        t.tile_atomic_add(table, (index, 0), shares[:, None])
        return (t.scatter(table, index, 0, len(table), "mean", src_index=index, weight=x[:, 0]),)

    compiler = torch.compile(backend="aot_eager", fullgraph=True, dynamic=True)
    for length, bins in (20, 7), (33, 9):
        check([], program, *programs.inputs(device, length, bins), compiler=compiler)


def test_calls_that_differ_only_in_an_option_share_no_graph(device):
    x, index, table = programs.inputs(device, length=4, bins=4)
    calls = [
        *(functools.partial(t.scatter, x, index, dim, 4) for dim in (0, 1)),
        *(functools.partial(t.scatter, x, index, 0, 4, r) for r in ("mean", "amax", "amin")),
        *(functools.partial(t.scatter_var, x, index, 0, 4, correction=c) for c in (0, 0.5)),
        *(
            functools.partial(op, x, index, 0, 4)
            for op in (t.scatter_softmax, t.scatter_log_softmax)
        ),
        *(
            functools.partial(t.scatter_reduce, table, 0, index, x, "mean", include_self=own)
            for own in (False, True)
        ),
        *(functools.partial(t.gather_tiles, x, (index, 0), (1, 2), step=(s, 1)) for s in (1, 2)),
    ]
    for call in calls:
        check([], lambda *leaves, call=call: (call() + sum(leaves).sum(),), x, table)


def test_checkpointed_calls(device):
    program = functools.partial(checkpoint, programs.messages, use_reentrant=False)
    check([], program, *programs.inputs(device))
