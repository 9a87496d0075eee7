"""The atomics under autograd and torch.func."""

import pytest
import torch

import torch_tileops
from tests.support.derivatives import check_derivatives
from torch_tileops import atomic_add, atomic_cas, atomic_max, atomic_xchg, gather_tiles

pytestmark = [pytest.mark.backends("cpu", "cuda"), pytest.mark.newest]
DIFFERENTIABLE = ["atomic_add", "atomic_min", "atomic_max", "atomic_xchg"]
DIFFERENTIABLE += ["tile_atomic_add", "tile_atomic_min", "tile_atomic_max", "gather_tiles"]


def as_function(name, device):
    """A pure function of a target and values that updates a view, and inputs for it."""
    rows = torch.tensor([[0], [1], [1], [-1], [7]], dtype=torch.int8, device=device)
    columns = torch.tensor([0, 1, 1], dtype=torch.uint16, device=device)
    mask = torch.tensor([True, True, False, True, True], device=device)[:, None]
    is_tiled = "tile" in name

    def function(target, values):
        if name == "gather_tiles":
            return gather_tiles(target, (rows, columns), (2, 3), step=(1, 2)) * values
        target = target + 0 * values.sum()
        options = {"step": (1, 2)} if is_tiled else {}
        op = getattr(torch_tileops, name)
        op(target[1:], (rows, columns), values, mask=mask, deterministic=True, **options)
        return target.square()

    shapes = [(4, 4), (5, 3, 2, 3) if is_tiled else (5, 1)]
    return function, [torch.randn(s, dtype=torch.float64, device=device) for s in shapes]


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_derivatives_in_both_modes_and_to_second_order(device, name):
    function, inputs = as_function(name, device)
    inputs = [x.requires_grad_() for x in inputs]
    check_derivatives(function, *inputs)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_torch_func(device, name):
    function, inputs = as_function(name, device)
    expected = torch.autograd.functional.jacobian(function, tuple(inputs))
    torch.testing.assert_close(torch.func.jacrev(function, (0, 1))(*inputs), expected)
    torch.testing.assert_close(torch.func.jacfwd(function, (0, 1))(*inputs), expected)
    batch = [torch.stack([x, -x, x + 1]) for x in inputs]
    looped = torch.stack([function(*row) for row in zip(*batch, strict=True)])
    torch.testing.assert_close(torch.vmap(function)(*batch), looped)


def gradients(op, target, index, values, device):
    target, values = (torch.tensor(x, device=device, requires_grad=True) for x in (target, values))
    updated = target.clone()
    assert not op(updated, torch.tensor(index, device=device), values).requires_grad
    return [g.tolist() for g in torch.autograd.grad(updated.sum(), (target, values))]


def test_ties_split_evenly(device):
    found = gradients(atomic_max, [5.0, 0.0, 0.0], [0, 1, 1, 1, 9], [5.0, 2, 2, 1, 0], device)
    assert found == [[0.5, 0, 1], [0.5, 0.5, 0.5, 0, 0]]


def test_the_lane_that_stayed_gets_the_gradient(device):
    assert gradients(atomic_xchg, [1.0, 1], [0, 0, 0], [3.0, 4, 4], device) == [[0, 1], [0, 0, 1]]


def test_a_half_precision_gradient_does_not_stall(device):
    source = torch.ones(1, dtype=torch.bfloat16, device=device, requires_grad=True)
    gather_tiles(source, torch.zeros(1000, dtype=torch.int8, device=device), (1,)).sum().backward()
    assert source.grad.item() == 1000


def test_what_has_no_derivative_says_so(device):
    leaf = torch.zeros(2, device=device, requires_grad=True)
    with pytest.raises(RuntimeError, match="atomic_cas has no derivative"):
        atomic_cas(leaf.clone(), 0, 0, 1)
    with pytest.raises(RuntimeError, match="leaf Variable"):
        atomic_add(leaf, 0, 1)
    assert not leaf.any()
