"""The placements and traffic of every op. Each rank of test_dtensor.py runs this."""

import itertools
import math

import pytest
import torch
from torch.distributed.tensor import Partial, Shard, init_device_mesh
from torch.distributed.tensor.debug import CommDebugMode
from torch.utils._pytree import tree_leaves

import torch_tileops as t
from tests.pytorch.dtensor.mesh import DEVICE, WHOLE, spread, take_share, whole
from tests.support import forms, programs, reference

KINDS = {"sum": "sum", "mean": "sum", "prod": "product", "amax": "max", "amin": "min"}


def with_gradients(function, *inputs):
    results = tree_leaves(function(*inputs))
    loss = sum(r.sin().sum() for r in whole(results) if r.is_floating_point())
    leaves = [i for i in tree_leaves(inputs) if i.requires_grad]
    gradients = torch.autograd.grad(loss, leaves, allow_unused=True)
    return whole([*results, *(g for g in gradients if g is not None)])


def check(mesh, function, inputs, placements):
    sharded = [spread(mesh, *pair) for pair in zip(inputs, placements, strict=True)]
    found, expected = with_gradients(function, *sharded), with_gradients(function, *inputs)
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("reduce", reference.REDUCTIONS)
@pytest.mark.parametrize("name", forms.COMMON)
def test_every_form_sharded_on_every_axis(mesh, name, reduce):
    def calls(input, src, index):
        return (
            t.scatter(src, index, form.dim, form.bins, reduce, fill_value=3),
            t.scatter_reduce(input, form.dim, index, src, reduce),
            t.scatter_reduce(input, form.dim, index, src, reduce, include_self=False),
            t.gather(input, form.dim, index),
            t.bincount(index, form.bins),
        )

    form = forms.COMMON[name]
    input, src = (torch.randn(shape, requires_grad=True) for shape in (form.target, form.src))
    for axis in range(len(form.src)):
        check(mesh, calls, (input, src, form.make_index(DEVICE)), [Shard(axis)] * 3)


@pytest.mark.parametrize("placement", [Shard(0), Shard(1)], ids=str)
def test_indices_that_broadcast_or_are_smaller(mesh, placement):
    for name in "broadcast", "broadcast_src":
        form = forms.SCATTER[name]
        inputs = torch.randn(form.src, requires_grad=True), form.make_index(DEVICE)
        check(mesh, lambda s, i: t.scatter(s, i, 0, 4, "mean"), inputs, [placement] * 2)
    for name in "smaller", "narrowest", "shorter":
        form = forms.SCATTER_REDUCE[name]
        input, src = (torch.randn(shape, requires_grad=True) for shape in (form.target, form.src))
        inputs = input, form.make_index(DEVICE), src
        check(mesh, lambda b, i, s: t.scatter_reduce(b, 0, i, s, "mean"), inputs, [placement] * 3)


@pytest.mark.parametrize(
    "placements",
    [(Shard(0), Shard(0), WHOLE), (Shard(1), WHOLE, Shard(1)), (WHOLE, Shard(0), Shard(0))],
    ids=["entries", "features", "mixed"],
)
@programs.over([p for p in programs.ALL if p not in (programs.atomics, programs.exact)])
def test_every_op(mesh, program, placements):
    check(mesh, program, programs.inputs(DEVICE, 21), placements)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int8, torch.bool])
@pytest.mark.parametrize("reduce", KINDS)
def test_the_result_of_sharded_entries_with_bins_empty_on_some_ranks(mesh, reduce, dtype):
    if (reduce, dtype) == ("mean", torch.bool):
        pytest.skip("bool has no mean")
    src = torch.tensor([-4, -7, 100, 100, 0, 3]).to(dtype)
    index = torch.tensor([0, 0, 1, 1, 1, 3], dtype=torch.int8)
    rounds = {torch.bfloat16: ("sum", "mean", "prod"), torch.int8: ("mean",)}.get(dtype, ())
    placement = WHOLE if reduce in rounds else Partial(KINDS[reduce])
    for fill in None, 1:
        result = t.scatter(*spread(mesh, (src, index), Shard(0)), 0, 5, reduce, fill_value=fill)
        assert dtype == torch.bool or result.placements == (placement,)
        expected = t.scatter(src, index, 0, 5, reduce, fill_value=fill)
        torch.testing.assert_close(result.full_tensor(), expected)


@pytest.mark.parametrize("reduce", ["amax", "amin"])
def test_nan_and_infinity_survive_from_any_rank(mesh, reduce):
    src = torch.tensor([math.nan, 1, -math.inf, 1, math.nan, math.inf])
    index = torch.tensor([0, 1, 2, 0, 1, 3])
    result = t.scatter(*spread(mesh, (src, index), Shard(0)), 0, 5, reduce).full_tensor()
    assert str(result.tolist()) == "[nan, nan, -inf, inf, 0.0]"


@pytest.mark.parametrize(("reduce", "winner"), [("amax", 0.0), ("amin", -0.0)])
def test_negative_zero_is_below_zero_on_any_rank(mesh, reduce, winner):
    src, index = torch.tensor([0.0, -0.0, -0.0, 0.0]), torch.tensor([0, 1, 0, 1])
    result = t.scatter(*spread(mesh, (src, index), Shard(0)), 0, 2, reduce).full_tensor()
    assert str(result.tolist()) == str([winner] * 2)


@pytest.mark.parametrize("reduce", ["sub", "div"])
def test_input_counts_once(mesh, reduce):
    x, index, table = programs.inputs(DEVICE)

    def call(x, index, table):
        return t.scatter_reduce(table.double(), 0, index, x.double().abs() + 1, reduce)

    check(mesh, call, (x, index, table), (Shard(0), Shard(0), WHOLE))


def test_an_exact_sum_needs_its_entries_on_one_rank(mesh):
    def calls(x, index, table):
        sums = t.scatter(x, index, 0, 6, exact=True)
        return sums, t.gather(table, 0, index, exact=True)

    x, index, table = programs.inputs(DEVICE)
    check(mesh, calls, (x, index, table), (Shard(1), WHOLE, Shard(1)))
    x, index = spread(mesh, (x, index), Shard(0))
    with pytest.raises(NotImplementedError, match="exact=True needs all entries of a bin"):
        t.scatter(x, index, 0, 6, exact=True)
    assert t.scatter(x, index, 0, 6, "amax", exact=True).placements == (Partial("max"),)


def test_a_rank_may_have_no_entries(mesh):
    x, index = torch.tensor([[-2.0, -3.0]]), torch.tensor([1])
    sharded = [take_share(tensor, mesh, [Shard(0)]) for tensor in (x, index)]
    for reduce in KINDS:
        assert torch.equal(
            whole(t.scatter(*sharded, reduce=reduce)), t.scatter(x, index, reduce=reduce)
        )


def test_what_needs_no_traffic(mesh):
    x, index, table = programs.inputs(DEVICE)
    by_feature = spread(mesh, x, Shard(1)), spread(mesh, index, WHOLE)
    by_entry = spread(mesh, (x, index), Shard(0))
    table, replicated = spread(mesh, table, Shard(1)), spread(mesh, table, WHOLE)
    with CommDebugMode() as traffic:
        results = [t.scatter(*by_feature, 0, 6, reduce) for reduce in KINDS]
        results += [t.scatter_softmax(*by_feature, 0, 6), t.scatter_max(*by_feature, 0, 6)[0]]
        results.append(t.scatter(table, by_feature[1], 0, 6, src_index=by_feature[1]))
        gradients = torch.autograd.grad(results, (by_feature[0], table), results)
        sums, counts = t.scatter(*by_entry, 0, 6), t.bincount(by_entry[1], 6)
        widened = t.scatter(by_entry[0].bfloat16(), by_entry[1], 0, 6, dtype=torch.float32)
        messages = t.scatter(replicated, by_entry[1], 0, 6, src_index=by_entry[1])
        rows = t.gather(replicated, 0, by_entry[1])
        parts = torch.autograd.grad((messages, rows), replicated, (replicated, rows))
    assert traffic.get_total_counts() == 0
    assert {tensor.placements for tensor in (*results, *gradients)} == {(Shard(1),)}
    assert {part.placements for part in (sums, counts, widened, messages, *parts)} == {(Partial(),)}


def test_a_mesh_of_two_dimensions(mesh):
    x, index, table = programs.inputs(DEVICE)
    expected = with_gradients(programs.reductions, x, index, table)
    for shape in itertools.permutations((mesh.size(), 1)):
        grid = init_device_mesh(DEVICE, shape)
        placements = (Shard(0), Shard(1)), (Shard(0), WHOLE), (WHOLE, Shard(1))
        inputs = map(take_share, (x, index, table), [grid] * 3, placements)
        programs.assert_same(with_gradients(programs.reductions, *inputs), expected)


def test_it_compiles(mesh):
    def pool(x, index):
        return t.scatter(x, index, 0, 6, "mean"), t.scatter(x, index, 0, 6, "amax")

    x, index, _ = programs.inputs(DEVICE)
    compiled = torch.compile(pool, fullgraph=True, backend="aot_eager")
    found = with_gradients(compiled, *spread(mesh, (x, index), Shard(0)))
    programs.assert_same(found, with_gradients(pool, x, index))


def test_what_is_not_supported_says_so(mesh):
    x, index, table = programs.inputs(DEVICE)
    with pytest.raises(TypeError, match=r"index\[0\] must be a DTensor"):
        t.scatter(spread(mesh, x, Shard(1)), index, 0, 6)
    x, index, table = spread(mesh, (x.detach(), index, table.detach()), Shard(0))
    with pytest.raises(NotImplementedError, match=r"atomic_add.*sharding strategy"):
        t.atomic_add(table, (index, index), x[:, 0])
    with pytest.raises(ValueError, match="reduce must be"):
        t.scatter(x, index, 0, 6, "median")
    with pytest.raises(TypeError, match="dtype must be src's type"):
        t.scatter(x, index, 0, 6, dtype=torch.float16)
    with pytest.raises(TypeError, match="src must have the type of input"):
        t.scatter_reduce(table.half(), 0, index, x, "sum")
    with pytest.raises(ValueError, match="fill_value must be"):
        t.scatter(x.half(), index, 0, 6, fill_value=1e5)
    with pytest.raises(ValueError, match="index must have shape"):
        t.scatter(x, index[1:], 0, 6)
