"""A program that backend="tileops" has rewritten does what it did before."""

import functools
import os

import pytest
import torch
import torch._inductor.compile_fx
import torch.nn.functional as F

from tests.pytorch.backend import generated_programs
from tests.pytorch.backend.compiling import always, with_gradients
from tests.pytorch.backend.stock_patterns import PATTERNS, Inputs, zeros
from tests.support.programs import assert_same

pytestmark = [pytest.mark.backends("cpu", "cuda"), pytest.mark.usefixtures("fresh_compiler")]


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("name", PATTERNS)
def test_a_rewrite_keeps_values_and_gradients(device, log, graphs, name, dynamic):
    function, rewrites = PATTERNS[name]
    inputs = Inputs.draw(device)
    found = with_gradients(always(function, dynamic=dynamic), inputs)
    assert_same(found, with_gradients(function, inputs))
    assert [line.rpartition(" as ")[2] for line in log()] == rewrites, log()


@pytest.mark.parametrize("seed", range(int(os.environ.get("TILEOPS_TEST_PROGRAMS", "25"))))
def test_a_generated_program_does_what_it_does_in_eager_mode(device, graphs, seed):
    options = {"tileops.always": True, "fallback_random": True}
    compiler = functools.partial(always, dynamic=seed % 8 == 7, options=options)
    generated_programs.compare_with_eager(compiler, seed, device)


@pytest.mark.parametrize("is_within", [True, False])
def test_an_index_may_change_once_it_has_been_widened(device, graphs, is_within):
    def look_up(codes, table):
        rows = F.embedding(codes.long(), table)
        codes.add_(1) if is_within else None
        return rows

    codes = torch.zeros(3, dtype=torch.int32, device=device)
    table = torch.zeros(3, 1, device=device, requires_grad=True)
    rows = always(look_up)(codes, table)
    codes.add_(1)
    assert torch.autograd.grad(rows.sum(), table)[0].tolist() == [[3], [0], [0]]


def test_no_division_meets_a_row_that_no_index_names(device, graphs):
    def sum_quotients(total, count, ids):
        return torch.zeros_like(total).index_add(0, ids, total[ids] // count[ids])

    count = torch.arange(3, device=device)[:, None].repeat(1, 32)
    found = always(sum_quotients)(count * 7, count, torch.tensor([1, 2, 2, 2], device=device))
    assert found[:, 0].tolist() == [0, 7, 21]


@pytest.mark.parametrize("dynamic", [False, True])
def test_no_work_is_done_on_rows_that_no_index_names(device, log, graphs, dynamic):
    def pool(table, ids):
        bags = table.new_zeros(2, 32)
        return [bags.index_add(0, ids % 2, rows) for rows in (table[ids].exp(), table.exp()[ids])]

    compiled, ids = always(pool, dynamic=dynamic), torch.arange(6, device=device).repeat(2)
    for rows in 6, 1000:
        table = torch.randn(rows, 32, device=device)
        assert_same(compiled(table, ids), pool(table, ids))
    found = [line.rpartition(" as ")[2] for line in log()]
    assert found == ["scatter with src_index"] * 2 + ["scatter"] * 2


def test_equal_results_are_separate_tensors(device, graphs):
    def twice(a):
        entries = a.edges, a.nodes[a.index], torch.ones_like(a.edges)
        return [zeros(a).index_add(0, a.index, values) for values in entries for _ in "ab"]

    with torch.no_grad():
        results = always(twice)(Inputs.draw(device))
    assert len({result.data_ptr() for result in results}) == 6


@pytest.mark.parametrize(
    ("dtype", "fill", "held"),
    [(torch.uint8, -1, 255), (torch.int16, 2.5, 2), (torch.bfloat16, 257, 256)],
)
def test_a_constant_is_what_its_type_holds(device, log, graphs, dtype, fill, held):
    def reduce(index, values):
        full = torch.full((3,), fill, dtype=dtype, device=device)
        largest = full.scatter_reduce(0, index, values, "amax", include_self=False)
        return largest, torch.zeros_like(full).index_add(0, index, full)

    inputs = torch.tensor([0, 0, 0], device=device), torch.ones(3, dtype=dtype, device=device)
    found = always(reduce)(*inputs)
    assert found[0].tolist() == [1, held, held]
    assert torch.equal(found[1], reduce(*inputs)[1])
    assert [line.rpartition(" as ")[2] for line in log()] == ["scatter", "bincount"]


def test_the_index_stays_narrow_and_no_message_is_stored(device, graphs):
    inputs = Inputs.draw(device)
    with_gradients(always(PATTERNS["repeated_index"][0]), inputs)
    assert len(graphs) == 2
    made = [node for g in graphs for node in g.graph.nodes if node.op == "call_function"]
    values = [node.meta["val"] for node in made if node.meta["val"] is not None]
    assert not any(v.is_floating_point() and len(v) == len(inputs.edges) for v in values)
    assert not any(v.dtype == torch.int64 for v in values)
