"""A bad index is reported at once on the CPU, and later on a GPU, which stays usable."""

import pytest
import torch
from processes import run_python

from torch_tileops import bincount, gather, scatter, scatter_reduce, scatter_reduce_, synchronize

deferring = pytest.mark.backends("cuda", "wave32", "wave64")

OPS = {
    "scatter": lambda index, src, bins: scatter(src, index, 0, len(bins)),
    "mean": lambda index, src, bins: scatter(src, index, 0, len(bins), "mean"),
    "scatter_reduce": lambda index, src, bins: scatter_reduce(bins, 0, index, src, "amax"),
    "scatter_reduce_": lambda index, src, bins: scatter_reduce_(bins, 0, index, src, "sum"),
    "gather": lambda index, src, bins: gather(bins, 0, index),
    "bincount": lambda index, src, bins: bincount(index, len(bins)),
}


def raises_by_synchronize(message, op, *arguments):
    def call():
        op(*arguments)
        synchronize()

    with pytest.raises(IndexError, match=message):
        call()


def wait(device):
    if device.type == "cuda":
        torch.cuda.synchronize()


def call_with_bad_index(device, value=9):
    src = torch.ones(2, device=device)
    return scatter(src, torch.tensor([0, value], device=device), 0, 3)


@pytest.mark.parametrize(
    ("value", "dtype"),
    [(3, torch.uint8), (-1, torch.int8), (2**32 - 1, torch.uint32), (-(2**63), torch.int64)],
)
@pytest.mark.parametrize("op", OPS.values(), ids=OPS)
def test_names_value_position_and_size_once(device, op, value, dtype):
    index = torch.tensor([0, 2, value, 1], dtype=dtype, device=device)
    src, bins = torch.ones(4, device=device), torch.zeros(3, device=device)
    message = f"index {value} at position 2 is out of range for size 3"
    raises_by_synchronize(message, op, index, src, bins)
    synchronize()
    assert bincount(index[:2], 3).tolist() == [1, 0, 1]


@pytest.mark.parametrize(("width", "size"), [(0, 3), (2, 0)])
@pytest.mark.parametrize("op", OPS.values(), ids=OPS)
def test_is_reported_though_nothing_is_written(device, op, width, size):
    src, bins = torch.ones(1, width, device=device), torch.zeros(size, width, device=device)
    raises_by_synchronize("index 5 at", op, torch.tensor([5], device=device), src, bins)


def test_each_part_of_a_tuple_is_checked_against_its_own_size(device):
    index = torch.tensor([0, 0], device=device), torch.tensor([1, 2], device=device)
    raises_by_synchronize(r"index 2 at position 1 of index\[1\] .* size 2", bincount, index, (5, 2))


def test_the_position_is_row_major_whatever_the_strides(device):
    index = torch.zeros(4, 3, dtype=torch.int8, device=device).T
    index[1, 2] = 7
    src = torch.ones(3, 4, 5, device=device)
    raises_by_synchronize("index 7 at position 6 ", scatter, src, index, 1, 2)


@pytest.mark.backends("cpu")
def test_the_cpu_names_the_first_and_leaves_the_target_alone(device):
    index = torch.zeros(300, 300, dtype=torch.int16).T
    index[7, 299], index[8, 0] = 8, 9
    target = torch.zeros(3, 300)
    with pytest.raises(IndexError, match=f"index 8 at position {7 * 300 + 299} "):
        scatter_reduce_(target, 0, index, torch.ones(300, 300), "sum")
    assert not target.any()
    assert target._version == 0


@deferring
def test_a_gpu_leaves_the_element_out(device):
    result = call_with_bad_index(device)
    assert result.tolist() == [1, 0, 0]
    with pytest.raises(IndexError, match="index 9"):
        synchronize()


@deferring
def test_a_later_call_raises_it_before_doing_any_work(device):
    target, one = torch.zeros(3, device=device), torch.ones(1, device=device)
    call_with_bad_index(device)
    wait(device)
    with pytest.raises(IndexError, match=r"index 9 .* earlier call"):
        scatter_reduce_(target, 0, one.long(), one, "sum")
    assert not target.any()


@deferring
def test_a_backward_pass_does_not_raise_it(device):
    src = torch.ones(2, device=device, requires_grad=True)
    result = scatter(src, torch.tensor([0, 9], device=device), 0, 3)
    wait(device)
    result.sum().backward()
    assert src.grad.tolist() == [1, 0]
    with pytest.raises(IndexError, match="index 9"):
        synchronize()


@deferring
def test_sync_mode_checks_first(device, monkeypatch):
    monkeypatch.setenv("TORCH_TILEOPS_SYNC", "1")
    target, index = torch.zeros(3, device=device), torch.tensor([0, 9], device=device)
    with pytest.raises(IndexError, match=r"index 9 at position 1 is out of range for size 3$"):
        scatter_reduce_(target, 0, index, torch.ones(2, device=device), "sum")
    assert not target.any()


@pytest.mark.backends("cuda")
def test_the_device_keeps_its_first_error(device):
    src, first, second = (torch.tensor([value], device=device) for value in (1.0, 8, 9))
    scatter(src, first, 0, 10)  # loads the kernels, which may wait
    torch.cuda._sleep(200_000_000)
    scatter(src, first, 0, 3)
    scatter(src, second, 0, 3)
    with pytest.raises(IndexError, match="index 8"):
        synchronize(device)


@pytest.mark.backends("cuda")
def test_an_uncollected_error_is_printed_at_exit(device):
    done = run_python("torch_tileops.bincount(torch.tensor([0, 9], device='cuda'), 3)")
    assert "uncollected IndexError on GPU 0: index 9 at position 1" in done.stderr
