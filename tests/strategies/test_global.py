"""Atomics in global memory, scalar and vector."""

import pytest
import torch

from tests.strategies.skews import skewed_index
from tests.support import reference
from tests.support.reference import assert_matches, random_values, short_name
from tests.support.strategies import forced, last_strategy
from torch_tileops import scatter

pytestmark = [
    pytest.mark.usefixtures("two_threads"),
    pytest.mark.sanitized,
    pytest.mark.without_simd,
]


@pytest.mark.backends("cuda", "wave32", "wave64")
@pytest.mark.parametrize("dtype", [torch.int32, torch.float64], ids=short_name)
def test_a_new_target_holds_cells_of_its_own_width(device, dtype):
    src, index = random_values((2000, 3), dtype, device), skewed_index("zipf", (2000,), 900, device)
    with forced("global"):
        result = scatter(src, index, 0, 900)
    assert last_strategy() == "global/direct"
    assert_matches(result, reference.scatter(src, index, 0, 900))


@pytest.mark.backends("cuda", "wave32", "wave64")
def test_millions_of_cells_are_taken_in_windows(device):
    bins = 4_000_001  # Their cells are over twice an H100's L2 cache, or an H200's.
    index = torch.randint(-1, bins, (bins + 9,), device=device, dtype=torch.int32)
    src = torch.randint(9, (len(index), 4), device=device).float()
    with forced("global"):
        result = scatter(src, index, 0, bins, out_of_range="skip")
    expected = src.new_zeros(bins + 1, 4).index_add_(0, index + 1, src)[1:]
    assert torch.equal(result, expected)


def test_planes_that_outgrow_the_cache(device):
    src = torch.rand(2, 3001, dtype=torch.float64, device=device)
    index = skewed_index("zipf", (3001,), 1_800_000, device)
    with forced("global"):
        result = scatter(src, index, 1, 1_800_000)
    assert_matches(result, reference.scatter(src, index, 1, 1_800_000))


@pytest.mark.backends("cpu", "cuda")
@pytest.mark.parametrize("family", [None, "global", "vector"])
@pytest.mark.parametrize("length", [2**18, 2**22])
def test_one_crowded_bin_among_many_is_accurate(device, family, length):
    index = torch.full((length,), 5, device=device, dtype=torch.int32)
    src = torch.rand(length, 8, device=device)
    with forced(family):
        sums = scatter(src, index, 0, 2**20)[5]
    expected = src.double().sum(0)
    assert (sums - expected).norm() < 1e-5 * expected.norm()


@pytest.mark.backends("cuda", "wave32")
def test_vector_atomics_spill_a_crowded_bin(device):
    index = skewed_index("zipf", (300_000,), 20_000, device)
    src = torch.randint(8, (300_000, 3), device=device).float()
    with forced("vector"):
        result = scatter(src, index, 0, 20_000)
    assert_matches(result, reference.scatter(src, index, 0, 20_000), exact=True)
