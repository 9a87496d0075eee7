"""torch.func's derivatives and functionalize."""

import pytest
import torch

from tests.support import programs, reference
from tests.support.programs import flat_loss
from torch_tileops import gather, scatter, scatter_reduce_

pytestmark = pytest.mark.backends("cpu", "cuda")


@pytest.mark.parametrize("reduce", reference.REDUCTIONS)
def test_func_transforms_agree_with_autograd(device, reduce):
    index = torch.tensor([0, 2, 0, 2, 2], dtype=torch.int8, device=device)
    x = torch.rand(5, dtype=torch.float64, device=device) + 0.5

    def loss(x):
        bins = scatter_reduce_(scatter(x, index, 0, 3, reduce) + 1, 0, index, x * x, reduce)
        return gather(bins, 0, index).square().sum()

    gradient = torch.autograd.functional.jacobian(loss, x)
    for transform in (torch.func.grad, torch.func.jacrev, torch.func.jacfwd):
        torch.testing.assert_close(transform(loss)(x), gradient)
    hessian = torch.autograd.functional.hessian(loss, x)
    torch.testing.assert_close(torch.func.hessian(loss)(x), hessian)
    torch.testing.assert_close(torch.func.jacfwd(torch.func.jacfwd(loss))(x), hessian)


@programs.over(programs.ALL)
def test_every_op_under_every_derivative_transform(device, program):
    x, index, table = programs.inputs(device, 7, 3)
    index[0] = 2
    inputs = x.detach().double(), table.detach().double()
    loss, both = flat_loss(program, index), (0, 1)
    gradients = torch.autograd.functional.jacobian(loss, inputs)
    for transform in (torch.func.grad, torch.func.jacrev, torch.func.jacfwd):
        torch.testing.assert_close(transform(loss, both)(*inputs), gradients)
    slope = sum((g * i).sum() for g, i in zip(gradients, inputs, strict=True))
    torch.testing.assert_close(torch.func.jvp(loss, inputs, inputs)[1], slope)
    hessian = torch.autograd.functional.hessian(loss, inputs)
    torch.testing.assert_close(torch.func.hessian(loss, both)(*inputs), hessian)


def test_functionalize_refuses_a_change_in_place(device):
    def update(x, index):
        return scatter_reduce_(x.clone(), 0, index, x, "sum")

    x, index = torch.ones(2, device=device), torch.zeros(2, dtype=torch.int8, device=device)
    assert torch.func.functionalize(scatter)(x, index).tolist() == [2]
    with pytest.raises(RuntimeError, match="functionaliz"):
        torch.func.functionalize(update)(x, index)
