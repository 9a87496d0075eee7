"""The check that every op's derivatives pass."""

import torch
from torch.autograd import gradcheck, gradgradcheck


def check_derivatives(function, *inputs):
    """Reverse, forward and second order against finite differences, and each of them in batches."""
    options = {"fast_mode": True, "nondet_tol": 1e-10, "check_batched_grad": True}
    assert gradcheck(
        function, inputs, check_forward_ad=True, check_batched_forward_grad=True, **options
    )
    assert gradgradcheck(function, inputs, check_fwd_over_rev=True, **options)


def leaf(shape, device, dtype=torch.float64):
    return (torch.rand(shape, dtype=dtype, device=device) + 0.5).requires_grad_()
