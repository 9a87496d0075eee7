"""More than 2^31 and 2^32 elements. On the CPU it needs TILEOPS_TEST_HUGE=1, 14 GB and minutes."""

import os

import pytest
import torch

import torch_tileops as t

pytestmark = [pytest.mark.backends("cpu", "cuda"), pytest.mark.parametrize("power", [31, 32])]


@pytest.fixture
def size(device, power):
    if device.type == "cpu" and "TILEOPS_TEST_HUGE" not in os.environ:
        pytest.skip("needs TILEOPS_TEST_HUGE=1")
    if device.type == "cuda" and torch.cuda.mem_get_info()[0] < 2**power * 14:
        pytest.skip("needs more free memory")
    yield 2**power + 5
    torch.cuda.empty_cache()


def marked(size, device):
    """Zeros, but for 1, 2 and 3 at the start, at the middle and at the end."""
    tensor = torch.zeros(size, dtype=torch.int8, device=device)
    tensor[0], tensor[size // 2], tensor[-1] = 1, 2, 3
    return tensor


def test_a_long_source_and_index(device, size):
    index = marked(size, device)
    assert t.scatter(index, index, 0, 4).tolist() == [0, 1, 2, 3]
    assert t.bincount(index, 4).tolist() == [size - 3, 1, 1, 1]
    assert torch.equal(t.gather(torch.arange(4, device=device).char(), 0, index), index)
    with pytest.raises(IndexError, match=f"index 3 at position {size - 1} "):  # noqa: PT012
        t.bincount(index, 3)
        t.synchronize()


def test_a_long_target(device, size):
    index = torch.tensor([0, size // 2, size - 1], device=device)
    values, expected = torch.tensor([1, 2, 3], device=device).char(), marked(size, device)
    target = t.scatter(values, index, 0, size)
    assert torch.equal(target, expected)
    assert torch.equal(t.gather(target, 0, index), values)
    assert torch.equal(t.atomic_add(target, index, -values), values)
    t.tile_atomic_max(target, index, values[:, None])
    assert torch.equal(target, expected)
    assert t.gather_tiles(target, index[-1], (2,), step=(1,), fill_value=9).tolist() == [3, 9]


def test_many_lanes(device, size):
    counts = torch.zeros(4, dtype=torch.int8, device=device)
    old = t.atomic_add(counts, marked(size, device), 1, deterministic=True)
    assert counts.tolist() == [2, 1, 1, 1]
    assert old[-3:].tolist() == [0, 1, 0]
