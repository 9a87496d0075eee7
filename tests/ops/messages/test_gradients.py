"""The derivatives of messages, by their source and by their weight."""

import math

import pytest
import torch

from tests.ops.messages.calls import FORMS, fused, make
from tests.support import reference
from tests.support.derivatives import check_derivatives
from tests.support.reference import assert_matches, short_name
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
