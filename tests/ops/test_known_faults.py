"""Inputs that went wrong in other scatter libraries, with the right values."""

import pytest
import torch

from torch_tileops import bincount, gather, scatter, scatter_reduce

real = pytest.mark.backends("cpu", "cuda")
INF = float("inf")


@pytest.fixture
def tensor(device):
    return lambda values, dtype=None, **more: torch.tensor(
        values, dtype=dtype, device=device, **more
    )


def in_one_bin(src, reduce="sum", bins=1):
    return scatter(src, src.new_zeros(len(src), dtype=torch.int8), 0, bins, reduce)[0]


def gradient(function, x, upstream=1.0):
    result = function(x.requires_grad_())
    return torch.autograd.grad(result, x, torch.full_like(result, upstream))[0].tolist()


def test_a_narrow_index_is_taken(tensor):
    assert scatter(tensor([1, 2, 4]), tensor([2, 0, 2], torch.int16)).tolist() == [2, 0, 5]


@real
def test_an_expanded_index_is_not_copied(device):
    index = torch.randint(10, (100_000, 1), dtype=torch.int32, device=device).expand(-1, 16)
    input, src = torch.zeros(10, 16, device=device), torch.ones(100_000, 16, device=device)
    with torch.profiler.profile(
        activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True, acc_events=True
    ) as profile:
        result = scatter_reduce(input, 0, index, src, "mean")
    sizes = [event.nbytes() for event in profile.profiler.kineto_results.events()]
    assert 0 < sum(size for size in sizes if size > 0) < 100_000 * 4
    assert result.min() > 0.99


def test_no_arithmetic_is_done_in_the_index_type(tensor):
    assert scatter(tensor([7]), tensor([90], torch.int8), 0, 400)[90] == 7
    assert len(scatter(tensor([7]), tensor([127], torch.int8))) == 128
    corner = tensor([18], torch.uint8)
    assert bincount((corner, corner), (19, 19)).nonzero().tolist() == [[18, 18]]


@real
def test_more_than_two_to_the_31_elements(device):
    src = torch.zeros(2**24 + 1, 128, dtype=torch.int8, device=device)
    src[-1] = 9
    assert in_one_bin(src, "amax").tolist() == [9] * 128


def test_half_precision_does_not_stall(device):
    assert in_one_bin(torch.full((3000,), 3, dtype=torch.float16, device=device), "mean") == 3
    assert in_one_bin(torch.ones(1000, dtype=torch.bfloat16, device=device)) == 1000


@real
@pytest.mark.parametrize("bins", [1, 256, 32_000, 2**20])
def test_float32_does_not_stall(device, bins):
    assert in_one_bin(torch.ones(2**25, device=device), bins=bins) == 2**25


def test_a_count_is_not_kept_in_the_value_type(tensor):
    assert in_one_bin(tensor([100] * 100 + [0] * 100, torch.int8), "mean") == 50


def test_the_fill_value_does_not_beat_the_data(tensor):
    assert in_one_bin(tensor([-4.0, -7.0]), "amax") == -4


def test_infinity_is_not_taken_for_empty(tensor):
    assert in_one_bin(tensor([-INF, -INF]), "amax") == -INF


@pytest.mark.parametrize("sign", [1, -1])
def test_ties_split_the_gradient(tensor, sign):
    result = gradient(lambda x: in_one_bin(x, "amax"), tensor([5.0, 5, 1]), sign)
    assert result == [sign * 0.5, sign * 0.5, 0]


def test_an_excluded_input_is_no_tie(tensor):
    def function(src):
        return scatter_reduce(tensor([0.0]), 0, tensor([0, 0]), src, "amax", include_self=False)

    assert gradient(function, tensor([0.0, -3])) == [1, 0]


def test_the_gradient_of_a_product_at_zero(tensor):
    assert gradient(lambda x: in_one_bin(x, "prod"), tensor([0.0, 3, 5])) == [15, 0, 0]


def test_the_forward_mode_of_a_product(tensor):
    x = tensor([2.0, 3])
    assert torch.func.jvp(lambda x: in_one_bin(x, "prod"), (x,), (torch.ones_like(x),))[1] == 5


def test_the_second_derivative_of_a_segment_sum(tensor):
    hessian = torch.autograd.functional.hessian(lambda x: in_one_bin(x) ** 2, tensor([1.0, 4]))
    assert hessian.tolist() == [[2, 2], [2, 2]]


def test_a_graph_with_no_edges(tensor):
    assert gather(tensor([[1.0] * 4] * 3), 0, tensor([], torch.int32)).shape == (0, 4)


def test_padding(tensor):
    def function(src):
        return scatter(src, tensor([1, -1, 0]), out_of_range="skip")

    src = tensor([2, float("nan"), 5])
    assert function(src).tolist() == [5, 2]
    assert gradient(function, src) == [1, 0, 1]


def test_vmap_with_an_unbatched_destination(tensor):
    def function(src):
        return scatter_reduce(tensor([0, 0]), 0, tensor([0, 0, 1]), src, "sum")

    assert torch.vmap(function)(tensor([[1, 2, 3], [6, 5, 4]])).tolist() == [[3, 3], [11, 4]]


@pytest.mark.parametrize("count", [64, 64 * 64])
def test_no_wave_width_is_assumed(device, count):
    assert in_one_bin(torch.ones(count, device=device)) == count
