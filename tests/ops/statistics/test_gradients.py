"""The statistics under autograd, vmap and the compiler."""

import pytest
import torch

from tests.ops.statistics.calls import NAMES, run
from tests.support import forms, reference
from tests.support.derivatives import check_derivatives
from tests.support.reference import assert_matches, random_index, short_name
from tests.support.strategies import forced
from torch_tileops import scatter_max

pytestmark = pytest.mark.sanitized


@pytest.mark.parametrize("name", NAMES)
def test_0_d_operands_have_derivatives(device, name):
    src = torch.tensor(2.0, dtype=torch.float64, device=device, requires_grad=True)
    index = torch.tensor(0, device=device)
    assert run(name, src, index, 0, 1)[0].shape == (() if "softmax" in name else (1,))
    check_derivatives(lambda x: run(name, x, index, 0, 1)[0], src)


@pytest.mark.parametrize("family", ["global", "grouped"])
@pytest.mark.parametrize("dtype", reference.FLOAT_TYPES, ids=short_name)
@pytest.mark.parametrize("width", [3, 8])
def test_all_of_the_gradient_goes_to_arg_and_src_is_not_saved(device, width, dtype, family):
    src = torch.randint(3, (40, width), device=device).to(dtype).requires_grad_()
    index = random_index((40,), -1, 4, torch.int8, device)
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
        values, arg = scatter_max(src, index, 0, 5, out_of_range="skip")
    assert not any(x.is_floating_point() for x in saved)
    upstream = torch.randn_like(values)
    with forced(family):
        values.backward(upstream)
    assert_matches(src.grad, reference.scatter(upstream, arg, 0, 40), exact=True)


def as_function(name, form, device):
    def function(src, index):
        return run(name, src, index, form.dim, form.bins)[0].nan_to_num(0, 0, 0).square()

    src = torch.randn(form.src, device=device, dtype=torch.float64)
    return function, src, form.make_index(device, with_bad=True)


@pytest.mark.backends("cpu", "cuda")
@pytest.mark.parametrize("form", ["flat", "batched", "broadcast", "grid", "image"])
@pytest.mark.parametrize("name", NAMES[1:])
def test_derivatives(device, name, form):
    function, src, index = as_function(name, forms.SCATTER[form], device)

    def of_src(src):
        return function(src, index)

    check_derivatives(of_src, src.requires_grad_())
    expected = torch.autograd.functional.hessian(lambda x: of_src(x).sum(), src, vectorize=True)
    torch.testing.assert_close(torch.func.hessian(lambda x: of_src(x).sum())(src), expected)


@pytest.mark.backends("cpu", "cuda")
@pytest.mark.parametrize("form", ["rows", "grid"])
@pytest.mark.parametrize("name", NAMES[1:])
def test_vmap_over_values_and_index(device, name, form):
    form = forms.SCATTER[form]
    function, *_ = as_function(name, form, device)

    def step(src, index):
        gradient = torch.func.grad(lambda x: function(x, index).sum())(src)
        return gradient, *run(name, src, index, form.dim, form.bins)

    def stacked(rows):
        return torch.utils._pytree.tree_map(lambda *parts: torch.stack(parts), *rows)

    rows = [as_function(name, form, device)[1:] for _ in range(3)]
    torch.testing.assert_close(torch.vmap(step)(*stacked(rows)), stacked([step(*r) for r in rows]))


@pytest.mark.backends("cpu", "cuda")
def test_they_compile_into_one_graph(device):
    def model(x, index):
        return sum(run(name, x, index, 0, 3)[0].sin().sum() for name in NAMES)

    torch.compiler.reset()
    x = torch.randn(12, 4, device=device, requires_grad=True)
    index = (torch.arange(12, device=device) % 3).char()
    losses = model(x, index), torch.compile(model, fullgraph=True, dynamic=True)(x, index)
    torch.testing.assert_close(*((y, *torch.autograd.grad(y, x)) for y in losses))
