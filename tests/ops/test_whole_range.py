"""Variances and derivatives whose steps would overflow or underflow, against exact arithmetic."""

import math
from decimal import Decimal

import pytest
import torch

import torch_tileops as t
from tests.support.reference import FLOAT_TYPES, short_name

pytestmark = pytest.mark.backends("cpu", "cuda")
over_floats = pytest.mark.parametrize("dtype", FLOAT_TYPES, ids=short_name)


def exact(tensor):
    return [Decimal(number) for number in tensor.tolist()]


def assert_rounds_to(found, expected, scale=0):
    """To within a few roundings of each number, or of `scale`."""
    limits = torch.finfo(found.dtype)
    rounding = max(4 * limits.eps, 1e-12)
    expected = torch.tensor([float(number) for number in expected], dtype=torch.float64)
    slack = limits.tiny * limits.eps + rounding * min(float(scale), limits.max)
    torch.testing.assert_close(
        found.cpu().double(), expected.to(found.dtype).double(), rtol=rounding, atol=slack
    )


def spreads(dtype):
    limits = torch.finfo(dtype)
    top, least = limits.max, limits.tiny * limits.eps
    return [
        *([scale, 3 * scale] for scale in (top**0.52, limits.tiny**0.66, top**0.48, least)),
        [top, -top, top / 2, -top / 4, top],
        [top, top * (1 - 4 * limits.eps)],
        [-top, -top, -top],
        [0, least, 0, 7 * least],
        [limits.tiny, limits.tiny + 8 * least],
        [1.5 * top**0.5, 0, 0, 0, 0, 0],
        [1, 2, 4],
    ]


@over_floats
@pytest.mark.parametrize("op", [t.scatter_var, t.scatter_std])
@pytest.mark.parametrize("batched", [False, True])
def test_variance_and_its_derivatives(device, op, dtype, batched):
    bins = [torch.tensor(values, dtype=dtype) for values in spreads(dtype)]
    sizes = [len(values) for values in bins]
    index = torch.arange(len(bins)).repeat_interleave(torch.tensor(sizes)).to(device)
    src = torch.cat(bins).to(device).requires_grad_()
    firsts = torch.cat([torch.eye(size)[0] for size in sizes]).to(src)

    def function(src):
        return torch.vmap(lambda x: op(x, index))(src[None])[0] if batched else op(src, index)

    found, tangents = torch.func.jvp(function, (src,), (firsts,))
    gradients = torch.autograd.grad(function(src), src, torch.ones_like(found))[0].split(sizes)
    for number, values in enumerate(map(exact, bins)):
        deviations = [sum(x - y for y in values) / len(values) for x in values]
        result = sum(d * d for d in deviations) / (len(values) - 1)
        slopes = [2 * d / (len(values) - 1) for d in deviations]
        if op is t.scatter_std and result:
            result = result.sqrt()
            slopes = [slope / (2 * result) for slope in slopes]
        scale = max(map(abs, slopes))
        assert_rounds_to(found[number, None], [result])
        assert_rounds_to(gradients[number], slopes, scale)
        assert_rounds_to(tangents[number, None], slopes[:1], scale)


def test_the_deviation_of_one_and_three_at_any_scale(device):
    src = torch.tensor([[1e20, 1e-25], [3e20, 3e-25]], device=device)
    found = t.scatter_std(src, torch.tensor([0, 0], device=device))
    assert found[0].tolist() == pytest.approx([2**0.5 * 1e20, 2**0.5 * 1e-25], rel=1e-6, abs=0)


def test_a_small_gradient_brings_a_huge_slope_into_range(device):
    src = torch.tensor([2.0**127, -(2.0**127)], device=device, requires_grad=True)
    (t.scatter_var(src, torch.tensor([0, 0], device=device)) / 4).backward()
    assert src.grad.tolist() == [2.0**126, -(2.0**126)]


def test_the_curvature_of_a_variance_at_zero(device):
    index = torch.tensor([0, 0], device=device)
    hessian = torch.func.hessian(lambda x: t.scatter_var(x, index)[0])(index.float())
    assert hessian.tolist() == [[1, -1], [-1, 1]]


@over_floats
@pytest.mark.parametrize("reduce", ["prod", "div"])
def test_a_product_whose_total_leaves_the_range(device, dtype, reduce):
    limits = torch.finfo(dtype)
    big, small = limits.max**0.75, limits.tiny**0.75
    cases = [
        (1, [big, -big]),
        (1, [-small, -small, 3]),
        (small, [big, big, -2]),
        (-big, [small, small]),
        (big, [big, 1]),
        (0, [big] * 12),
        *([(2, [0, *[big] * 12])] if reduce == "prod" else []),
    ]
    for own, values in cases:
        input, src = (torch.tensor(x, dtype=dtype, device=device) for x in ([own], values))
        index = torch.zeros_like(src, dtype=torch.int8)
        t.scatter_reduce(input, 0, index, src.requires_grad_(), reduce).backward()
        (own,), values = exact(input), exact(src)
        if reduce == "prod":
            slopes = [own * math.prod(values[:n] + values[n + 1 :]) for n in range(len(values))]
        else:
            slopes = [-own / math.prod(values) / value for value in values]
        assert_rounds_to(src.grad, slopes)


def atomic_max(x, index):
    target = x.new_zeros(1)
    t.atomic_max(target, index, x)
    return target


AVERAGES = {
    "mean": lambda x, index: t.scatter(x, index, reduce="mean"),
    "ties": lambda x, index: t.scatter(x, index, reduce="amax"),
    "with_input": lambda x, index: t.scatter_reduce(x[:1], 0, index, x, "mean"),
    "messages": lambda x, index: t.scatter(x, index, reduce="mean", src_index=index),
    "atomic_ties": atomic_max,
    "logsumexp": t.scatter_logsumexp,
}


@over_floats
@pytest.mark.parametrize("average", AVERAGES.values(), ids=AVERAGES)
def test_tangents_whose_sum_overflows_have_a_mean(device, dtype, average):
    x, index = torch.ones(4, dtype=dtype, device=device), torch.zeros(4, device=device).char()
    for size in 0.75 * torch.finfo(dtype).max, torch.finfo(dtype).tiny:
        tangent = torch.func.jvp(lambda x: average(x, index), (x,), (x * size,))[1]
        assert_rounds_to(tangent, exact(x[:1] * size))


@over_floats
def test_a_log_softmax_under_gradients_whose_sum_overflows(device, dtype):
    x = torch.zeros(2, dtype=dtype, device=device, requires_grad=True)
    upstream = torch.finfo(dtype).max * torch.tensor([1, 0.5], dtype=dtype, device=device)
    t.scatter_log_softmax(x, torch.tensor([0, 0], device=device)).backward(upstream)
    first, second = exact(upstream)
    assert_rounds_to(x.grad, [(first - second) / 2, (second - first) / 2])
