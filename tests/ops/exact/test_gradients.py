"""The sums in the backward pass of an exact call are exact too."""

import pytest
import torch

from tests.support import exact_reference
from tests.support.exact_reference import assert_same_bits, hard_values
from torch_tileops import gather, histogram, scatter, scatter_reduce


def leaf(shape, device):
    return torch.randint(1, 3, shape, device=device).float().requires_grad_()


def pulled(result, input):
    """A gradient for `result` that cancels, and what it gives `input`."""
    gradient = hard_values("any", result.shape, result.dtype)
    return gradient, torch.autograd.grad(result, input, gradient.to(result.device))[0]


def total_of(terms):
    """Along axis 0, which stays."""
    return exact_reference.scatter(terms, torch.zeros(len(terms)), 1)


def test_gather(device):
    table, index = leaf((5, 4), device), torch.randint(5, (300,))
    gradient, found = pulled(gather(table, 0, index.to(device), exact=True), table)
    assert_same_bits(found, exact_reference.scatter(gradient, index, 5))


def test_the_second_derivative_of_a_scatter(device):
    src, gradient, index = leaf((300,), device), leaf((5,), device), torch.randint(5, (300,))
    sums = scatter(src, index.to(device), 0, 5, exact=True)
    (first,) = torch.autograd.grad(sums, src, gradient, create_graph=True)
    direction, found = pulled(first, gradient)
    assert_same_bits(found, exact_reference.scatter(direction, index, 5))


@pytest.mark.parametrize("learns_weight", [False, True])
def test_messages(device, learns_weight):
    src, weight = leaf((5, 4), device), (leaf((300,), device) / 3).detach()
    index, sources = torch.randint(40, (300,)), torch.randint(5, (300,))
    options = {"src_index": sources.to(device), "weight": weight.requires_grad_(learns_weight)}
    sums = scatter(src, index.to(device), 0, 40, **options, exact=True)
    gradient = hard_values("any", sums.shape, sums.dtype)
    sums.backward(gradient.to(device))
    messages = gradient[index] * weight.cpu()[:, None]
    assert_same_bits(src.grad, exact_reference.scatter(messages, sources, 5))


def test_a_maximum_of_messages(device):
    src = torch.rand(3, 4, device=device, requires_grad=True)
    index, sources = torch.arange(200).repeat(2), torch.randint(2, (400,))
    sources[200:] = 2
    maxima = scatter(
        src, index.to(device), 0, 200, "amax", src_index=sources.to(device), exact=True
    )
    gradient, found = pulled(maxima, src)
    winners = gradient[index] * (src.cpu()[sources] == maxima.cpu()[index])
    assert_same_bits(found, exact_reference.scatter(winners, sources, 3))


def test_a_broadcast_src(device):
    src, index = leaf((6, 1), device), torch.randint(5, (6, 200))
    gradient, found = pulled(scatter(src, index.to(device), 0, 5, exact=True), src)
    assert_same_bits(found, total_of(gradient.gather(0, index).T).T)


@pytest.mark.parametrize("is_batched", [False, True])
def test_one_value_for_all_entries(device, is_batched):
    src, index = leaf((1,), device), torch.randint(50, (300,))
    input = torch.zeros(50, device=device)

    def add(value):
        return scatter_reduce(input, 0, index.to(device), value, "sum", exact=True)

    gradient, found = pulled(torch.vmap(add)(src)[0] if is_batched else add(src[0]), src)
    assert_same_bits(found, total_of(gradient[index]))


def test_a_histogram_with_a_broadcast_weight(device):
    values, weight = torch.rand(300, 2), leaf((2,), device)
    gradient, found = pulled(
        histogram(values.to(device), 64, (0, 1), weight=weight, exact=True), weight
    )
    assert_same_bits(found, total_of(gradient[(values * 64).long()])[0])
