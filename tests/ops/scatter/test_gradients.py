"""The derivatives of scatter and scatter_reduce."""

import pytest
import torch
from torch.autograd import forward_ad, gradcheck, gradgradcheck

from tests.support import forms, reference
from tests.support.derivatives import check_derivatives, leaf
from torch_tileops import gather, scatter, scatter_reduce, scatter_reduce_

# The formulas are made of the ops, which the emulated GPUs run elsewhere.
pytestmark = pytest.mark.backends("cpu", "cuda")


@pytest.mark.parametrize("reduce", reference.REDUCTIONS)
@pytest.mark.parametrize("form", forms.SCATTER.values(), ids=forms.SCATTER)
def test_scatter(device, form, reduce):
    index = form.make_index(device, with_bad=True)
    options = {"fill_value": 3, "out_of_range": "skip"}
    check_derivatives(
        lambda src: scatter(src, index, form.dim, form.bins, reduce, **options),
        leaf(form.src, device),
    )


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize(("reduce", "include_self"), reference.MODES)
@pytest.mark.parametrize("form", forms.SCATTER_REDUCE.values(), ids=forms.SCATTER_REDUCE)
def test_scatter_reduce(device, form, reduce, include_self, in_place):
    index = form.make_index(device, with_bad=True)
    options = {"include_self": include_self, "out_of_range": "skip"}

    def function(input, src):
        if not in_place:
            return scatter_reduce(input, form.dim, index, src, reduce, **options)
        base = torch.stack([input, 2 * input])
        scatter_reduce_(base[1], form.dim, index, src, reduce, **options)
        return base

    check_derivatives(function, leaf(form.target, device), leaf(form.src, device))


@pytest.mark.parametrize("reduce", reference.REDUCTIONS)
def test_zero_dimensional_and_empty(device, reduce):
    zero = torch.tensor(0, device=device)
    x, y = leaf((), device), leaf((), device)
    check_derivatives(lambda src: scatter(src, zero, 0, 2, reduce), x)
    check_derivatives(lambda input, src: scatter_reduce(input, 0, zero, src, reduce), x, y)
    check_derivatives(lambda input: gather(input, 0, zero), x)
    check_derivatives(lambda input: gather(input, 0, zero), leaf((3,), device))
    src = leaf((0, 2), device)
    scatter(src, zero.expand(0), 0, 3, reduce).sum().backward()
    assert src.grad.shape == (0, 2)


@pytest.mark.parametrize("reduce", ["sum", "mean", "prod"])
def test_complex(device, reduce):
    index = torch.tensor([0, 2, 0], device=device)
    input, src = leaf((3,), device, torch.complex128), leaf((3,), device, torch.complex128)
    check_derivatives(
        lambda a, b: gather(scatter_reduce(a, 0, index, b, reduce), 0, index), input, src
    )


def test_products_are_exact_at_zeros_to_second_order(device):
    index = torch.tensor([0, 0, 0, 1, 1, 1, 2, 2, 2, 3, 3, 4], device=device)
    src = torch.tensor([0, 3, 5, 0, 0, 2, 0, 0, 0, 2, 3, 0.0], device=device).double()
    input = torch.tensor([2, 3, 4, 0, 0, 7.0], device=device).double()
    inputs = input.requires_grad_(), src.requires_grad_()

    def function(input, src):
        return scatter_reduce(input, 0, index, src, "prod")

    assert gradcheck(function, inputs, check_forward_ad=True)
    assert gradgradcheck(function, inputs, check_fwd_over_rev=True, nondet_tol=1e-12)


@pytest.mark.parametrize("reduce", reference.REDUCTIONS)
def test_a_skipped_nan_gets_and_gives_nothing(device, reduce):
    index = torch.tensor([1, -1, 0], device=device)
    src = torch.tensor([2, float("nan"), 5], device=device, requires_grad=True)

    def function(src):
        return scatter(src, index, 0, 2, reduce, out_of_range="skip")

    function(src).sum().backward()
    assert src.grad.tolist() == [1, 0, 1]
    assert torch.func.jvp(function, (src,), (src,))[1].tolist() == [5, 2]


def test_nans_tie_with_each_other(device):
    src = torch.tensor([float("nan"), 9, float("nan")], device=device, requires_grad=True)
    scatter(src, torch.zeros(3, dtype=torch.int8, device=device), 0, 1, "amax").backward()
    assert src.grad.tolist() == [0.5, 0, 0.5]


def test_an_included_input_shares_a_tie(device):
    input, src = (torch.full((n,), 4.0, device=device, requires_grad=True) for n in (1, 3))
    scatter_reduce(
        input, 0, torch.zeros(3, dtype=torch.int8, device=device), src, "amin"
    ).backward()
    assert input.grad.tolist() + src.grad.tolist() == [0.25] * 4


def test_a_half_mean_over_more_entries_than_float16_can_count(device):
    src = torch.ones(2**17, dtype=torch.float16, device=device, requires_grad=True)
    result = scatter(src, torch.zeros(2**17, dtype=torch.int8, device=device), 0, 1, "mean")
    result.backward(torch.full_like(result, 1024))
    assert src.grad.unique().tolist() == [2**-7]


@pytest.mark.parametrize("reduce", reference.REDUCTIONS)
def test_a_wider_result_has_derivatives_of_the_right_types(device, reduce):
    src, index = leaf((2,), device, torch.bfloat16), torch.tensor([1, 0], device=device)
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(src, torch.ones_like(src))
        result, tangent = forward_ad.unpack_dual(
            scatter(dual, index, 0, 2, reduce, dtype=torch.float32)
        )
    result.sum().backward()
    reference.assert_matches(tangent.detach(), torch.ones(2))
    reference.assert_matches(src.grad, torch.ones(2, dtype=torch.bfloat16))


@pytest.mark.parametrize("reduce", ["sum", "mean"])
def test_only_the_index_is_saved_and_as_it_was_given(device, reduce):
    src, index = leaf((50, 8), device), torch.zeros(50, dtype=torch.int8, device=device)
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda _: index):
        scatter(src, index, 0, 3, reduce)
    assert [(tensor.dtype, tensor.shape) for tensor in saved] == [(torch.int8, (50,))]


def test_an_index_changed_before_backward_is_noticed(device):
    index = torch.tensor([0, 1], device=device)
    result = scatter(leaf((2,), device), index, 0, 2)
    index.zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()


def test_in_place_on_a_leaf_is_refused(device):
    input = leaf((2,), device)
    with pytest.raises(RuntimeError, match="leaf Variable"):
        scatter_reduce_(input, 0, torch.tensor([0], device=device), leaf((1,), device), "sum")


@pytest.mark.parametrize("reduce", reference.REDUCTIONS)
def test_in_place_from_another_part_of_the_same_tensor(device, reduce):
    index = torch.tensor([0, 1, 0], device=device)

    def function(x):
        y = x.clone()
        scatter_reduce_(y[:2], 0, index, y[2:], reduce)
        return y

    check_derivatives(function, leaf((5,), device))


@pytest.mark.parametrize("strategy", ["reverse-mode", "forward-mode"])
def test_a_vectorized_hessian(device, strategy):
    index = torch.tensor([0, 0, 1], device=device)
    hessian = torch.autograd.functional.hessian(
        lambda x: scatter(x, index).square().sum(),
        torch.tensor([1.0, 2, 3], device=device),
        vectorize=True,
        outer_jacobian_strategy=strategy,
    )
    assert hessian.tolist() == [[2, 2, 0], [2, 2, 0], [0, 0, 2]]


def test_batched_gradients_have_gradients_of_their_own(device):
    index, x = torch.tensor([0, 0, 1], device=device), leaf((3,), device)

    def jacobian(x):
        return torch.autograd.functional.jacobian(
            lambda x: gather(scatter(x, index, reduce="prod"), 0, index),
            x,
            create_graph=True,
            vectorize=True,
        )

    assert gradcheck(jacobian, x, check_batched_grad=True)


@pytest.mark.parametrize("shape", [(0,), (2, 0), (0, 7), (2, 0, 7)], ids=str)
def test_an_empty_index_of_any_shape_and_type_moves_nothing(device, shape):
    input, src = leaf((3, 4), device), leaf((9,), device)
    for index in torch.empty(shape, device=device), torch.empty(shape, device=device).long():
        assert torch.equal(scatter_reduce(input, 1, index, src, "amax", include_self=False), input)
        assert gather(src, 0, index).shape == src.gather(0, index).shape
        if len(shape) > 1:
            assert gather(input, 1, index).shape == input.gather(1, index).shape
    check_derivatives(lambda a, b: scatter_reduce_(a * 2, 1, index, b, "prod"), input, src)
    check_derivatives(lambda b: gather(b, 0, index).sum() + b, src)
    with pytest.raises(ValueError, match="dim must be"):
        gather(input, 2, index)
