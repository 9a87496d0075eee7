"""Ranks round, wrap and overflow only where one device does. Each rank of a test runs this.

The half values are small integers. Their float32 sums are exact in any order, so results must have
the bits of one device's, while a rank that rounds its part gets others.
"""

import math

import pytest
import torch
from torch.distributed.tensor import DTensor, Partial, Shard
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import torch_tileops as t
from tests.pytorch.dtensor.mesh import DEVICE, WHOLE, spread, take_share, whole

BINS, ENTRIES, WIDTH = 5, 37, 8
ROWS = Shard(0)
half_types = pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)


def draw(*shape, dtype):
    """Integers that fill the type's digits, so that their sums do not fit."""
    limit = int(1 / torch.finfo(dtype).eps) if dtype.itemsize == 2 else 1000
    return torch.randint(-2 * limit, 2 * limit, shape).to(dtype)


def draw_index(*shape):
    """The last bin stays empty."""
    return torch.randint(BINS - 1, shape or (ENTRIES,), dtype=torch.int16)


def partial(mesh, parts, kind="sum"):
    return DTensor.from_local(parts[mesh.get_local_rank()].clone(), mesh, [Partial(kind)])


def draw_partial(mesh, *shape, dtype):
    """A partial tensor, and its value: the exact sum of its parts, rounded once."""
    parts = draw(mesh.size(), *shape, dtype=dtype)
    return partial(mesh, parts), parts.double().sum(0).to(dtype)


def assert_equal(found, expected):
    torch.testing.assert_close(whole(found), expected, rtol=0, atol=0, equal_nan=True)


def check(mesh, function, *operands, distributed=None, ulps=0, is_partial=True):
    """Compares a result and its gradients, from a gradient that is partial, with one device's.

    An operand is a tensor and its placement, or a DTensor and its value.
    """

    def run(function, inputs, side):
        leaves = [tensor.requires_grad_() for tensor in inputs if tensor.is_floating_point()]
        result = tree_leaves(function(*inputs))[0]
        torch.manual_seed(1)
        gradient, value = draw_partial(mesh, *result.shape, dtype=result.dtype)
        gradient = gradient if is_partial else spread(mesh, value, WHOLE)
        return result, *torch.autograd.grad(result, leaves, (gradient, value)[side])

    pairs = [(a, b) if isinstance(a, DTensor) else (spread(mesh, a, b), a) for a, b in operands]
    ours, plain = zip(*((a.detach(), b.detach()) for a, b in pairs), strict=True)
    results = whole(run(distributed or function, ours, 0)), run(function, plain, 1)
    for found, expected in zip(*results, strict=True):
        error = ulps * torch.finfo(expected.dtype).eps
        largest = expected.abs().nan_to_num(posinf=0).max().item()
        torch.testing.assert_close(found, expected, rtol=error, atol=error * largest / 1000)


@half_types
@pytest.mark.parametrize("reduce", ["sum", "mean", "amax"])
def test_sharded_half_entries(mesh, reduce, dtype):
    src, index = (draw(ENTRIES, WIDTH, dtype=dtype), ROWS), (draw_index(), ROWS)
    check(mesh, lambda s, i: t.scatter(s, i, 0, BINS, reduce, fill_value=3), src, index)
    for includes in True, False:

        def into(input, src, index, includes=includes):
            return t.scatter_reduce(input, 0, index, src, reduce, include_self=includes)

        check(mesh, into, (draw(BINS, WIDTH, dtype=dtype), WHOLE), src, index)


@pytest.mark.parametrize("reduce", ["sum", "sub", "mean", "prod", "div"])
def test_a_part_may_leave_the_range_of_float16(mesh, reduce):
    src = [6e4, 6e4, -6e4, -5e4] if reduce in ("sum", "sub", "mean") else [512, 512, 2**-9, 2**-8]
    src, index, input = torch.tensor(src).half(), torch.tensor([0] * 4), torch.tensor([8, 3]).half()
    sharded = spread(mesh, (index, src), ROWS)
    expected = t.scatter_reduce(input, 0, index, src, reduce)
    assert expected.isfinite().all()
    assert_equal(t.scatter_reduce(spread(mesh, input, WHOLE), 0, *sharded, reduce), expected)


@half_types
def test_the_gradient_of_gather(mesh, dtype):
    table = draw(BINS, WIDTH, dtype=dtype)
    check(mesh, lambda b, i: t.gather(b, 0, i), (table, WHOLE), (draw_index(), ROWS))


@pytest.mark.parametrize("placement", [ROWS, Shard(1)], ids=["entries", "features"])
@pytest.mark.parametrize(
    ("reduce", "dtype"), [("sum", None), ("sum", torch.float32), ("mean", None), ("amax", None)]
)
def test_half_messages_and_weights(mesh, reduce, dtype, placement):
    def propagate(src, weight, index, sources):
        return t.scatter(src, index, 0, BINS, reduce, dtype=dtype, src_index=sources, weight=weight)

    # Eight entries a bin keep the mean's gradient exact in float32, and distinct weights the ties'.
    index, weight = torch.randperm(32) % 4, torch.randperm(32).bfloat16() + 1
    src = draw(BINS, WIDTH, dtype=torch.bfloat16)
    of_edges, of_src = (ROWS, WHOLE) if placement == ROWS else (WHOLE, placement)
    edges = [(tensor, of_edges) for tensor in (weight, index, draw_index(32))]
    check(mesh, propagate, (src, of_src), *edges)


@pytest.mark.parametrize("function", [t.scatter, t.scatter_max], ids=lambda f: f.__name__)
def test_the_gradient_of_a_half_src_that_broadcasts(mesh, function):
    src, index = draw(ENTRIES, 1, dtype=torch.bfloat16), draw_index(ENTRIES, WIDTH)
    check(mesh, lambda s, i: function(s, i, 0, BINS), (src, WHOLE), (index, Shard(1)))


@pytest.mark.parametrize(
    "name", ["max", "softmax", "log_softmax", "logsumexp", "var", "std"], ids=str
)
def test_statistics_of_a_partial_half_operand(mesh, name):
    function = getattr(t, f"scatter_{name}")
    parts = draw(mesh.size(), ENTRIES, WIDTH, dtype=torch.bfloat16) / 64
    parts[0] += 64  # so that rounding the sum matters to the deviations
    src = partial(mesh, parts), parts.double().sum(0).bfloat16()
    check(mesh, lambda s, i: function(s, i, 0, BINS), src, (draw_index(), ROWS), ulps=1)


@pytest.mark.parametrize("reduce", ["sum", "mean", "amax"])
def test_partial_half_operands(mesh, reduce):
    def into(input, src, index):
        return t.scatter_reduce(input, 0, index, src, reduce)

    def widened(src, index):
        return t.scatter(src, index, 0, BINS, reduce, dtype=torch.float32)

    input, src = (draw_partial(mesh, n, WIDTH, dtype=torch.bfloat16) for n in (BINS, ENTRIES))
    check(mesh, into, input, src, (draw_index(), ROWS))
    check(mesh, widened, src, (draw_index(), WHOLE))


def test_a_partial_operand_that_autocast_widens(mesh):
    def into(input, src, index):
        with torch.autocast(DEVICE, torch.bfloat16):
            return t.scatter_reduce(input, 0, index, src, "sum")

    input = draw_partial(mesh, BINS, WIDTH, dtype=torch.bfloat16)
    src = draw(ENTRIES, WIDTH, dtype=torch.float32)
    check(mesh, into, input, (src, ROWS), (draw_index(), ROWS))


def test_half_parts_travel_as_float32(mesh):
    """Two ranks round once either way. More would round at every step of the collective."""
    types = []

    class Traffic(TorchDispatchMode):
        def __torch_dispatch__(self, op, kinds, args=(), kwargs=None):
            if DTensor in kinds:
                return NotImplemented
            if "all_reduce" in op.name():
                types.append(args[0].dtype)
            return op(*args, **(kwargs or {}))

    table, _ = draw_partial(mesh, BINS, dtype=torch.bfloat16)
    index = spread(mesh, draw_index(), ROWS)
    with Traffic():
        t.scatter(t.gather(table, 0, index), index, 0, BINS)
    assert types == [torch.float32] * 2


def test_it_compiles_with_half_and_partial_operands(mesh):
    def propagate(src, index):
        return t.scatter(src, index, 0, BINS, "mean", src_index=index // 2)

    compiled = torch.compile(propagate, fullgraph=True, backend="aot_eager")
    src, index = draw_partial(mesh, BINS, WIDTH, dtype=torch.bfloat16), torch.randperm(32) % 4
    check(mesh, propagate, src, (index, ROWS), distributed=compiled)


@pytest.mark.parametrize("reduce", ["sum", "prod"])
def test_a_partial_half_target_in_place(mesh, reduce):
    def update(input, src, index):
        result = t.scatter_reduce_(input.clone(), 0, index, src, reduce)
        assert getattr(result, "placements", None) == getattr(input, "placements", None)
        return result

    input = draw_partial(mesh, BINS, WIDTH, dtype=torch.bfloat16)
    src = torch.randint(1, 4, (12, WIDTH)).bfloat16()
    check(mesh, update, input, (src, ROWS), (draw_index(12), ROWS))


@pytest.mark.parametrize("kind", ["sum", "product", "max"])
def test_a_partial_integer_target_keeps_every_digit(mesh, kind):
    parts = torch.ones(mesh.size(), 2, dtype=torch.int64)
    parts[0, 0] = 2**40 + 1
    value = {"sum": parts.sum(0), "product": parts.prod(0), "max": parts.amax(0)}[kind].tolist()
    index, src = spread(mesh, (torch.tensor([1, 1]), torch.tensor([7, 9])), ROWS)
    target = t.scatter_reduce_(partial(mesh, parts, kind), 0, index, src, "amax")
    assert whole(target).tolist() == [value[0], 9]


@pytest.mark.parametrize(
    ("dtype", "part"), [(torch.int8, 100), (torch.int16, 30000), (torch.bool, True)], ids=str
)
def test_narrow_integers_wrap_as_a_whole(mesh, dtype, part):
    parts, index = torch.full((mesh.size(), 6), part, dtype=dtype), torch.tensor([0] * 5 + [1])
    src, sharded = parts.sum(0).to(dtype), spread(mesh, index, ROWS)
    for result_type in None, torch.int64, torch.float16:
        for reduce in "sum", "amax":
            expected = t.scatter(src, index, 0, 3, reduce, dtype=result_type)
            found = t.scatter(partial(mesh, parts), sharded, 0, 3, reduce, dtype=result_type)
            assert_equal(found, expected)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int16, torch.int32, torch.int64], ids=str)
def test_an_integer_mean_is_the_floor_of_the_true_mean(mesh, dtype):
    def floor_mean(values):
        return sum(values) // len(values)

    low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max
    timestamps = [min(1_700_000_000_000_000_000, high - 99) + 7 * n for n in range(12)]
    mixed = torch.randint(low, high, (12,)).tolist()
    bins = [timestamps, [high] * 12, [low] * 11 + [low + 1], [low, high] * 6, mixed]
    src = take_share(torch.tensor(bins, dtype=dtype).T.flatten(), mesh, [ROWS])
    index = take_share(torch.arange(60) % 5, mesh, [ROWS])
    found = t.scatter(src, index, 0, 6, "mean", fill_value=1)
    assert whole(found).tolist() == [*map(floor_mean, bins), 1]
    input = spread(mesh, torch.full((6,), high, dtype=dtype), WHOLE)
    found = t.scatter_reduce(input, 0, index, src, "mean")
    assert whole(found).tolist() == [floor_mean([*values, high]) for values in (*bins, [])]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64], ids=str)
def test_a_mean_of_the_largest_floats(mesh, dtype):
    largest = torch.finfo(dtype).max
    src = torch.tensor([largest, -largest, math.inf], dtype=dtype).repeat(mesh.size())
    index = torch.arange(3).repeat(mesh.size())
    found = t.scatter(*spread(mesh, (src, index), ROWS), 0, 3, "mean")
    torch.testing.assert_close(whole(found), src[:3])

    # Now each rank's own sum is out of range too.
    src, index = src.repeat(3), index.repeat(3)
    found = t.scatter(*spread(mesh, (src, index), ROWS), 0, 3, "mean")
    expected = src[:3] if dtype == torch.bfloat16 else t.scatter(src, index, 0, 3, "mean")
    torch.testing.assert_close(whole(found), expected)


def test_a_complex_mean(mesh):
    src, index = torch.randn(ENTRIES, 2, dtype=torch.complex64), draw_index()
    found = t.scatter(*spread(mesh, (src, index), ROWS), 0, BINS, "mean")
    torch.testing.assert_close(whole(found), t.scatter(src, index, 0, BINS, "mean"))


@pytest.mark.parametrize(
    "function",
    [
        lambda src, index: t.scatter(src, index, 0, 4, "mean"),
        lambda src, index: t.scatter(src, index, 0, 4, "mean", weight=index.float() + 1),
        lambda src, index: t.scatter_logsumexp(src, index, 0, 4),
    ],
    ids=["mean", "messages", "logsumexp"],
)
def test_half_second_derivatives(mesh, function):
    def slope(gradient, index):
        src = torch.zeros(32, WIDTH, dtype=torch.bfloat16)
        src = (spread(mesh, src, WHOLE) if isinstance(index, DTensor) else src).requires_grad_()
        return torch.autograd.grad(function(src, index), src, gradient, create_graph=True)

    gradient = draw(4, WIDTH, dtype=torch.bfloat16)
    check(mesh, slope, (gradient, WHOLE), (torch.randperm(32) % 4, ROWS), is_partial=False)


def test_second_derivatives_pass_through_partial_operands(mesh):
    def curvature(src, index):
        loss = t.scatter(src.requires_grad_(), index, 0, BINS, "mean").square().sum()
        (slope,) = torch.autograd.grad(loss, src, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), src)[0]

    (src, value), index = draw_partial(mesh, ENTRIES, dtype=torch.float64), draw_index()
    found = curvature(src, spread(mesh, index, ROWS))
    torch.testing.assert_close(whole(found), curvature(value, index))
