"""Extremes with their places, the softmax family and variance, against NumPy bin by bin."""

import math

import pytest
import torch

import torch_tileops
from tests.ops.statistics.calls import NAMES, run
from tests.support import forms, reference
from tests.support.reference import assert_matches, random_index, random_values
from tests.support.strategies import forced, last_strategy
from torch_tileops import (
    scatter_log_softmax,
    scatter_logsumexp,
    scatter_max,
    scatter_min,
    scatter_softmax,
    scatter_std,
    scatter_var,
    synchronize,
)

pytestmark = pytest.mark.sanitized

INF = math.inf


def check(name, *arguments):
    expected = reference.statistic(name, *arguments)
    for found, wanted in zip(run(name, *arguments), expected, strict=True):
        assert_matches(found, wanted, exact=name in ("max", "min"))


@pytest.mark.parametrize("form", forms.SCATTER.values(), ids=forms.SCATTER)
@pytest.mark.parametrize("name", NAMES)
def test_every_form_and_memory_order(device, name, form):
    src = torch.randint(4, form.src[::-1], device=device).float()
    src = src.permute(tuple(reversed(range(src.dim()))))
    for values in (src, src.contiguous()):
        check(name, values, form.make_index(device, with_bad=True), form.dim, form.bins)


@pytest.mark.parametrize("width", [1, 8])
@pytest.mark.parametrize("name", NAMES)
def test_every_type_with_a_crowded_bin(device, name, width):
    takes_integers = name in ("max", "min")
    for dtype in reference.VALUE_TYPES[: 10 if takes_integers else 4]:
        index = random_index((1500,), -1, 60, torch.int8, device).clamp_max(20)
        check(name, random_values((1500, width), dtype, device), index, 0, 22)


@pytest.mark.parametrize("strategy", ["global", "grouped", "owner"])
@pytest.mark.parametrize("name", ["max", "min"])
def test_extremes_by_every_strategy(backend, device, guarded_memory, name, strategy):
    for dtype in reference.VALUE_TYPES[:10]:
        index = random_index((2, 3000), -1, 700, torch.int16, device)
        src = random_values((2, 3000), dtype, device)
        if dtype.is_floating_point:
            src[:, ::7], src[:, ::301] = src[:, ::7] * INF, math.nan
        elif dtype != torch.bool:
            src[:, ::2] = torch.iinfo(dtype).min if name == "max" else torch.iinfo(dtype).max
        with forced(strategy):
            check(name, src, index, 1, 701)
        if strategy == "global" and dtype.itemsize <= 4:
            assert last_strategy().startswith("cpu/" if backend == "cpu" else "global")


@pytest.mark.parametrize("shape", [(0, 3), (4, 0), (4, 3)])
@pytest.mark.parametrize("bins", [0, 2])
@pytest.mark.parametrize("name", NAMES)
def test_empty_operands(device, name, bins, shape):
    index = torch.ones(shape[0], dtype=torch.int8, device=device)
    check(name, torch.rand(shape, device=device), index, 0, bins)


def tensors(device, *lists):
    return [torch.tensor(values, device=device) for values in lists]


def test_arg_is_the_first_extreme_and_minus_one_if_there_is_none(device):
    src, index = tensors(device, [6, 1, math.nan, math.nan, -INF, -INF], [0, 2, 2, 2, 3, 3])
    for op in (scatter_max, scatter_min):
        values, arg = op(src, index, fill_value=7)
        assert (repr(values.tolist()), arg.tolist()) == ("[6.0, 7.0, nan, -inf]", [0, -1, 2, 4])
    lowest = torch.full((2,), -(2**63), device=device)
    assert scatter_max(lowest, index[1:3])[1].tolist() == [-1, -1, 0]


def test_infinities_are_not_taken_for_empty(device):
    src, index = tensors(device, [-INF, -INF, -INF, 3, math.nan], [0, 0, 1, 1, 9])
    expected = {
        scatter_softmax: ([0, 0, 0, 1, 0], [0, 0, 0, 0, 0]),
        scatter_log_softmax: ([-INF, -INF, -INF, 0, -INF], [0, 0, 1, -1, 0]),
        scatter_logsumexp: ([-INF, 3, -INF], [0, 0, 0, 1, 0]),
    }
    for op, (values, gradient) in expected.items():
        result = op(src.requires_grad_(), index, 0, 3, out_of_range="skip")
        assert result.tolist() == values
        assert torch.autograd.grad(result, src, torch.ones_like(result))[0].tolist() == gradient


def test_nan_and_infinity_propagate_as_in_pytorch(device):
    src = torch.tensor([[math.nan, -INF], [-INF, math.nan], [INF, 1], [INF, INF]], device=device)
    index = torch.zeros(2, dtype=torch.int8, device=device)
    assert_matches(scatter_logsumexp(src, index, 1, 1), src.cpu().logsumexp(1, keepdim=True))
    assert scatter_softmax(src, index, 1, 1)[:, 0].isnan().all()


def test_softmax_is_accurate_over_the_whole_range(device):
    gaps = torch.linspace(0, 110, 4000, device=device)
    src = torch.stack([torch.full_like(gaps, 1e4), 1e4 - gaps])
    found = scatter_softmax(src, torch.zeros(2, dtype=torch.int8, device=device), 0, 1)
    torch.testing.assert_close(found, src.double().softmax(0).float(), rtol=1e-6, atol=1e-44)


def test_variance_is_stable_at_a_large_mean(device):
    src = 1e7 + torch.randint(2, (5000,), device=device).float()
    found = scatter_var(src, torch.zeros(5000, dtype=torch.int8, device=device))
    assert found.item() == pytest.approx(src.double().var().item(), rel=1e-5)


def test_variance_without_freedom_or_spread(device):
    src, index = tensors(device, [2.0, 2, 5, 1, 4, math.nan], [0, 0, 1, 3, 3, -1])
    options = {"dim_size": 4, "out_of_range": "skip"}
    assert scatter_var(src, index, correction=0.5, **options).tolist() == [0, 0, 0, 3]
    assert scatter_var(src, index, correction=2, **options).tolist() == [0, 0, 0, 0]
    scatter_std(src.requires_grad_(), index, correction=0, **options).sum().backward()
    assert src.grad.tolist() == [0, 0, 0, -0.5, 0.5, 0]


@pytest.mark.parametrize("name", NAMES)
def test_refusals(device, name):
    op = getattr(torch_tileops, f"scatter_{name}")
    src, index = tensors(device, [1.0, 2.0], [0, 9])

    def call():
        op(src, index, 0, 3)
        synchronize()

    with pytest.raises(IndexError, match="index 9 at position 1"):
        call()
    with pytest.raises(TypeError, match=r"src (is|must be)"):
        op(src.cfloat() if name in ("max", "min") else index, index, 0, 10)
    with pytest.raises(ValueError, match="index must broadcast"):
        op(src.repeat(2), index, 0, 10)
