"""The CPU's way straight into a target that holds values."""

import pytest
import torch

from tests.strategies.skews import skewed_index
from tests.support import reference
from tests.support.reference import assert_matches, random_values, short_name
from tests.support.strategies import forced, last_strategy
from torch_tileops import scatter_reduce_

pytestmark = [
    pytest.mark.backends("cpu"),
    pytest.mark.sanitized,
    pytest.mark.without_simd,
]

TYPES = [torch.float32, torch.float64, torch.int32, torch.int64]
# The shapes of the target and of the index, whose last axis is the one that is reduced.
SHAPES = {
    "scalars": ((300_001,), (50_003,)),
    "points": ((30_000, 3), (17_001,)),
    "rows": ((700, 300), (1203,)),
    "planes": ((5, 900, 20), (5, 1101)),
    "few_planes": ((2, 3000, 9), (2, 4099)),
    "uncounted_planes": ((300, 200), (300, 70)),
}


@pytest.fixture(params=[1, 5])
def threads(request, two_threads):  # which restores the earlier number
    torch.set_num_threads(request.param)


def check_update(shape, skew, dtype, reduce):
    target_shape, index_shape = shape
    dim = len(index_shape) - 1
    target = random_values(target_shape, dtype, "cpu", reduce)
    src = random_values((*index_shape, *target_shape[dim + 1 :]), dtype, "cpu", reduce)
    index = skewed_index(skew, index_shape, target_shape[dim], "cpu")
    index = index.view(*index_shape, *[1] * (src.dim() - dim - 1)).expand_as(src)
    expected = reference.scatter_reduce(target, dim, index, src, reduce, True)
    scatter_reduce_(target, dim, index, src, reduce, out_of_range="skip")
    assert last_strategy() == "cpu/in_place"
    assert_matches(target, expected)


@pytest.mark.parametrize("skew", ["uniform", "zipf", "one_bin", "sorted", "half_bad"])
@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_float_sums(device, guarded_memory, threads, shape, skew):
    check_update(shape, skew, torch.float32, "sum")


@pytest.mark.parametrize("reduce", ["sum", "amax", "amin"])
@pytest.mark.parametrize("dtype", TYPES, ids=short_name)
@pytest.mark.parametrize("name", ["scalars", "few_planes"])
def test_every_type_and_reduction(device, guarded_memory, threads, name, dtype, reduce):
    check_update(SHAPES[name], "half_bad", dtype, reduce)


@pytest.mark.parametrize("reduce", ["sum", "amax"])
def test_bins_that_no_entry_reaches_keep_their_bits(device, threads, reduce):
    """Even beside a crowded bin. A signalling NaN would not survive any arithmetic."""
    bits = torch.tensor([0x7F800001, -(2**31)], dtype=torch.int32).repeat(2000, 8)
    target, index = bits.clone(), torch.full((5000,), 1000)
    scatter_reduce_(target.view(torch.float32), 0, index, torch.ones(5000, 16), reduce)
    assert last_strategy() == "cpu/in_place"
    assert (target != bits).any(1).nonzero().tolist() == [[1000]]
    row = target.view(torch.float32)[1000]
    assert row[::2].isnan().all()
    assert (row[1::2] == (5000 if reduce == "sum" else 1)).all()


def test_a_source_with_gaps_and_an_index_of_two_parts(device, threads):
    target, src = torch.rand(40, 50, 24), torch.rand(3000, 2, 24)[:, 1]
    parts = torch.randint(40, (3000,)), torch.randint(5, (3000,), dtype=torch.int8)
    expected = target.double().index_put((parts[0], parts[1].long()), src.double(), True)
    scatter_reduce_(target, 0, parts, src, "sum")
    assert last_strategy() == "cpu/in_place"
    torch.testing.assert_close(target, expected.float(), rtol=1e-5, atol=0)


@pytest.mark.parametrize("skew", ["uniform", "one_bin"])
def test_an_index_per_element_and_a_target_with_gaps(device, threads, skew):
    whole, src = torch.rand(40_000, 9), torch.rand(9001, 6)
    index, expected = skewed_index(skew, src.shape, len(whole), device), whole.clone()
    expected[:, 2:8] = reference.scatter_reduce(whole[:, 2:8], 0, index, src, "sum", True)
    scatter_reduce_(whole[:, 2:8], 0, index, src, "sum")
    assert last_strategy() == "cpu/in_place"
    torch.testing.assert_close(whole, expected, rtol=1e-5, atol=0)


def test_crowded_bins_give_the_same_bits_every_time(device, threads):
    src, index = torch.randn(40_000, 8), skewed_index("zipf", (40_000,), 300, device)
    with forced("global"):
        first, *others = (
            scatter_reduce_(torch.ones(300, 8), 0, index, src, "sum", deterministic=True)
            for _ in range(5)
        )
    assert last_strategy() == "cpu/in_place"
    assert all(torch.equal(first, other) for other in others)
