"""The derivatives of messages, by their source and by their weight."""

import math

import pytest
import torch

from benchmarks.timing import workspace_bytes
from tests.ops.messages.calls import FORMS, fused, make
from tests.support import reference
from tests.support.derivatives import check_derivatives
from tests.support.reference import assert_matches, short_name
from tests.support.strategies import forced
from torch_tileops import plan, scatter

pytestmark = pytest.mark.sanitized


def as_function(form, reduce, device, with_plans=False):
    src, index, dim, sources, weight = make(form, device, 9)
    if with_plans:
        index = plan(index, 5, out_of_range="skip")
        sources = plan(sources, src.shape[dim], out_of_range="skip")

    def function(src, weight=None):
        return fused(src, index, dim, sources, weight, reduce).square()

    return function, tuple(x.requires_grad_() for x in (src, weight) if x is not None)


@pytest.mark.parametrize("reduce", ["sum", "mean", "amax"])
@pytest.mark.parametrize("form", FORMS)
def test_derivatives_in_both_modes_and_to_second_order(device, form, reduce):
    function, inputs = as_function(form, reduce, device, with_plans=form == "heads")
    check_derivatives(function, *inputs)


@pytest.mark.backends("cpu", "cuda")
@pytest.mark.parametrize("reduce", ["mean", "amin"])
@pytest.mark.parametrize("form", ["heads", "middle", "pairs", "own_slices"])
def test_torch_func(device, form, reduce):
    function, inputs = as_function(form, reduce, device, with_plans=form == "heads")
    expected = torch.autograd.functional.jacobian(function, inputs)
    torch.testing.assert_close(torch.func.jacrev(function, (0, 1))(*inputs), expected)
    torch.testing.assert_close(torch.func.jacfwd(function, (0, 1))(*inputs), expected)

    def loss(*inputs):
        return function(*inputs).sum()

    expected = torch.autograd.functional.hessian(loss, inputs)
    torch.testing.assert_close(torch.func.hessian(loss, (0, 1))(*inputs), expected)


@pytest.mark.parametrize("dtype", reference.FLOAT_TYPES[1:], ids=short_name)
@pytest.mark.parametrize("width", [1, 100, 600])
def test_gradients_of_wide_rows(device, width, dtype):
    src, weight = (torch.randint(-3, 4, shape).double() for shape in ((6, width), (50,)))
    sources, index = torch.randint(6, (2, 50))
    upstream = torch.randint(-1, 2, (6, width)).double()
    inputs = [x.to(device, dtype, copy=True).requires_grad_() for x in (src, weight)]
    result = scatter(
        inputs[0], index.to(device), 0, 6, src_index=sources.to(device), weight=inputs[1]
    )
    found = torch.autograd.grad(result, inputs, upstream.to(result))
    expected = reference.scatter(upstream[index] * weight[:, None], sources, 0, 6)
    assert_matches(found[0], expected.to(dtype))
    assert_matches(found[1], (src[sources] * upstream[index]).sum(1).to(dtype))


# The shape of a row, and the axes of a weight after its first.
WEIGHED_ROWS = [
    ((2,), ()),
    ((7,), ()),
    ((80,), ()),
    ((48,), ()),
    ((2560,), ()),
    ((4, 16), (4,)),
    ((3, 10), (3,)),
    ((24,), (24,)),
    ((5,), (5,)),
    ((2, 8), (1, 8)),
]


@pytest.mark.without_simd
@pytest.mark.parametrize("wanted", ["both", "src", "weight"])
@pytest.mark.parametrize(
    ("reduce", "dtype", "sources", "strategy"),
    [
        ("sum", torch.float32, 6, None),
        ("sum", torch.bfloat16, 6, "slabs"),
        ("sum", torch.float32, 9000, None),
        ("mean", torch.float16, 40, None),
        ("amax", torch.float32, 6, "slabs"),
        ("amin", torch.bfloat16, 40, None),
    ],
    ids=str,
)
@pytest.mark.parametrize(("row", "heads"), WEIGHED_ROWS, ids=str)
def test_both_gradients(
    device, guarded_memory, row, heads, reduce, dtype, sources, strategy, wanted
):
    """Few sources give long groups, and many give sparse ones. Small integers give many ties."""
    edges, sources = (140, min(sources, 1200)) if row == (2560,) else (900, sources)
    src, weight = (
        torch.randint(-3, 4, shape).double() for shape in ((sources, *row), (edges, *heads))
    )
    src_index, index = torch.randint(-1, sources, (edges,)), torch.randint(-1, 5, (edges,))
    upstream = torch.randint(1, 3, (5, *row)).double()

    is_kept = (src_index >= 0) & (index >= 0)
    operands = [src.requires_grad_(), weight.requires_grad_()]
    factors = weight[is_kept][(..., *[None] * (len(row) - len(heads)))]
    messages = src[src_index[is_kept]] * factors
    bins = torch.stack([getattr(messages[index[is_kept] == n], reduce)(0) for n in range(5)])
    expected = torch.autograd.grad(bins, operands, upstream)

    operands = src.detach().to(device, dtype), weight.detach().float().to(device)
    chosen = {"both": [0, 1], "src": [0], "weight": [1]}[wanted]
    leaves = [operands[number].requires_grad_() for number in chosen]
    with forced(strategy):
        result = fused(operands[0], index.to(device), 0, src_index.to(device), operands[1], reduce)
        found = torch.autograd.grad(result, leaves, upstream.to(result))
    for number, gradient in zip(chosen, found, strict=True):
        rtol = 1e-4 if gradient.dtype == torch.float32 else 1e-2
        torch.testing.assert_close(gradient.cpu().double(), expected[number], rtol=rtol, atol=1e-4)


@pytest.mark.without_simd
@pytest.mark.parametrize("strategy", [None, "grouped"])
@pytest.mark.parametrize("dtype", reference.FLOAT_TYPES, ids=short_name)
@pytest.mark.parametrize(("row", "heads"), WEIGHED_ROWS, ids=str)
def test_both_gradients_of_own_slices(device, guarded_memory, row, heads, dtype, strategy):
    src, weight, upstream = (torch.randint(-2, 3, s) for s in ((70, *row), (70, *heads), (5, *row)))
    index = torch.randint(-1, 5, (70,))
    operands = [x.to(device, dtype).requires_grad_() for x in (src, weight)]
    with forced(strategy):
        result = fused(operands[0], index.to(device), 0, None, operands[1], "sum")
        found = torch.autograd.grad(result, operands, upstream.to(result))
    rows = reference.gather(upstream, 0, index)
    factors = weight[(..., *[None] * (len(row) - len(heads)))]
    assert_matches(found[0], (rows * factors).to(dtype))
    assert_matches(found[1], (rows * src).sum_to_size(factors.shape).view_as(weight).to(dtype))


def test_a_backward_pass_stores_no_row_per_edge(device):
    src, weight = torch.rand(50, 4, 64, device=device), torch.rand(4000, 4, device=device)
    operands = src.requires_grad_(), weight.requires_grad_()
    sources, index = torch.randint(50, (2, 4000), device=device)

    def step():
        result = scatter(src, index, 0, 50, "amax", src_index=sources, weight=weight)
        return torch.autograd.grad(result.relu_(), operands, src)[1]

    assert workspace_bytes(step, device) < 4000 * src[0].nbytes / 4


def test_ties_split_evenly_and_losers_get_nothing(device):
    src = torch.tensor([1.0, 2.0, -math.inf, math.nan], device=device, requires_grad=True)
    weight = torch.tensor([4.0, 2.0, 1.0, 1.0], device=device, requires_grad=True)
    index = torch.tensor([0, 0, 0, -1], device=device)
    fused(src, index, 0, torch.arange(4, device=device), weight, "amax").sum().backward()
    assert (src.grad.tolist(), weight.grad.tolist()) == ([2, 1, 0, 0], [0.5, 1, 0, 0])


def test_only_indices_and_operands_are_saved(device):
    src, index, dim, sources, weight = make("rows", device, 500)
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
        fused(src.requires_grad_(), index, dim, sources, weight, "mean")
    assert {x.data_ptr() for x in saved} == {x.data_ptr() for x in (index, sources, weight)}


@pytest.mark.parametrize("targets", [(5,), (2, 3)], ids=str)
@pytest.mark.parametrize(("nodes", "edges"), [(0, 0), (0, 3), (4, 0), (1, 1), (4, 40)])
@pytest.mark.parametrize("dim", [0, 1])
def test_a_mean_counts_only_edges_with_both_ends(device, dim, nodes, edges, targets):
    src = torch.randn(*[2] * dim, nodes, 3, device=device, requires_grad=True)
    sources, *parts = (torch.randint(-1, size + 1, (edges,)) for size in (nodes, *targets))
    index = tuple(part.to(device) for part in parts)
    options = {"src_index": sources.to(device), "out_of_range": "skip"}
    scatter(src, index, dim, targets, "mean", **options).sum().backward()

    ends = torch.stack([sources, *parts], 1)
    kept = ends[((ends >= 0) & (ends < torch.tensor([nodes, *targets]))).all(1)]
    shares = torch.zeros(nodes, 1)
    for source, *target in kept.tolist():
        shares[source] += 1 / kept[:, 1:].tolist().count(target)
    torch.testing.assert_close(src.grad.cpu(), shares.expand_as(src))
