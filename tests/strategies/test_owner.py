"""Short walks, whose blocks each pick their own bins' entries out of the whole index."""

import pytest
import torch

from benchmarks.timing import workspace_bytes
from tests.strategies.skews import skewed_index
from tests.support import reference
from tests.support.reference import assert_matches, short_name
from tests.support.strategies import forced, last_strategy
from torch_tileops import scatter, scatter_logsumexp, scatter_max

pytestmark = [pytest.mark.backends("cuda", "wave32", "wave64"), pytest.mark.sanitized]
INDEX_TYPES = [torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64]


@pytest.fixture(autouse=True)
def _owner(device):
    with forced("owner"):
        yield
    assert last_strategy() == "owner"


def layouts_of(index):
    """The same numbers: aligned, one element past that, and spread out."""
    shifted = index.new_zeros(len(index) + 1)[1:]
    spread = index.new_zeros(len(index), 3)[:, 1]
    return index, shifted.copy_(index), spread.copy_(index)


@pytest.mark.parametrize("dtype", INDEX_TYPES, ids=short_name)
@pytest.mark.parametrize("length", [1, 3, 4, 1027, 4098])
def test_any_index(device, guarded_memory, dtype, length):
    src = torch.rand(length, 3, device=device)
    index = torch.randint(-128, 128, (length,), device=device).to(dtype)
    expected = reference.scatter(src, index, 0, 200)
    for laid_out in layouts_of(index):
        assert_matches(scatter(src, laid_out, 0, 200, out_of_range="skip"), expected)


def test_an_index_that_differs_from_a_bin_only_in_its_high_bits(device):
    index = torch.tensor([1, 1 + 2**8, 1 + 2**32, 1 - 2**63], device=device)
    sums = scatter(torch.ones(4, device=device), index, 0, 3, out_of_range="skip")
    assert sums.tolist() == [0, 1, 0]


@pytest.mark.parametrize("count", [0, 1, 4, 5, 16, 17, 129])
@pytest.mark.parametrize("reduce", ["sum", "mean"])
def test_groups_at_the_end_of_a_short_list(device, guarded_memory, count, reduce):
    index = torch.cat([torch.arange(40), torch.full((count,), 40)]).to(device)
    src = torch.rand(len(index), 8, device=device)
    expected = reference.scatter(src, index, 0, 41, reduce)
    assert_matches(scatter(src, index, 0, 41, reduce), expected)


@pytest.mark.parametrize("skew", ["uniform", "zipf", "one_bin", "sorted"])
def test_a_fixed_order_follows_from_the_index_alone(device, guarded_memory, skew):
    src = torch.randn(3001, 12, device=device) * torch.rand(3001, 1, device=device) ** 8
    index = skewed_index(skew, (3001,), 300, device)
    first, *others = (scatter(src, i, 0, 300, deterministic=True) for i in layouts_of(index) * 2)
    assert_matches(first, reference.scatter(src, index, 0, 300))
    assert all(torch.equal(first, other) for other in others)


@pytest.mark.parametrize("bins", [5, 700])
def test_the_first_of_equal_maxima_wins(device, bins):
    src = torch.randint(3, (2000, 4), device=device).float()
    index = (torch.randperm(2000) % bins).to(device)
    values, arg = scatter_max(src, index, 0, bins)
    for bin in range(0, bins, 1 + bins // 10):
        steps = (index == bin).nonzero()[:, 0]
        assert torch.equal(values[bin], src[steps].amax(0))
        assert torch.equal(arg[bin], steps[src[steps].argmax(0)])


def test_a_logsumexp(device):
    src, index = torch.randn(600, 4, device=device) * 30, torch.arange(600, device=device) % 3
    expected = src.double().view(200, 3, 4).logsumexp(0).float()
    torch.testing.assert_close(scatter_logsumexp(src, index, 0, 3), expected)


def test_a_crowded_bin_stays_accurate(device):
    """Added one by one to the first, the other terms would each be rounded away."""
    src = torch.full((8000, 4), 2.0**-24, device=device)
    src[0] = 1
    total = scatter(src, torch.zeros(8000, dtype=torch.int8, device=device), 0, 1)
    assert (total.double() - src.double().sum(0)).abs().max() < 1e-5


@pytest.mark.parametrize("reduce", ["sum", "mean", "amax"])
def test_it_needs_no_workspace(device, reduce):
    """Under a sanitizer PyTorch counts no memory, not even the result's."""
    src, index = torch.rand(1024, 128, device=device), torch.arange(1024, device=device) % 64
    assert workspace_bytes(lambda: scatter(src, index, 0, 64, reduce), device) <= 0
