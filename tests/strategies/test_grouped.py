"""Grouping a few entries for a large target."""

import pytest
import torch

from benchmarks.timing import workspace_bytes
from tests.strategies.skews import skewed_index
from tests.support import reference
from tests.support.reference import assert_matches, random_values, short_name
from tests.support.strategies import forced, last_strategy
from torch_tileops import scatter, scatter_reduce_

pytestmark = [
    pytest.mark.usefixtures("two_threads"),
    pytest.mark.sanitized,
    pytest.mark.without_simd,
]


@pytest.mark.parametrize("reduce", ["sum", "prod", "amin"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.int64], ids=short_name)
@pytest.mark.parametrize("width", [(), (3,), (40,)])
def test_few_entries_into_a_large_target(device, guarded_memory, width, dtype, reduce):
    input = random_values((2, 5000, *width), dtype, device, reduce).transpose(0, 1)
    src = random_values((200, 2, *width), dtype, device, reduce)
    index = skewed_index("half_bad", (100,), 5000, device).repeat(2)
    expected = reference.scatter_reduce(input, 0, index, src, reduce, True)
    with forced("grouped"):
        scatter_reduce_(input, 0, index, src, reduce, out_of_range="skip")
    assert last_strategy() == "grouped/sparse"
    assert_matches(input, expected)


@pytest.mark.parametrize("reduce", reference.REDUCTIONS)
@pytest.mark.parametrize("skew", ["zipf", "half_bad"])
def test_few_but_crowded_bins_of_many(device, guarded_memory, skew, reduce):
    src = random_values((2, 3000, 4), torch.float32, device, reduce)
    index = skewed_index(skew, (2, 3000), 30_000, device)
    for fill_value in None, 3:
        with forced("grouped"):
            result = scatter(
                src, index, 1, 30_000, reduce, fill_value=fill_value, out_of_range="skip"
            )
        assert_matches(result, reference.scatter(src, index, 1, 30_000, reduce, fill_value))


@pytest.mark.parametrize("reduce", ["sum", "mean", "amax"])
def test_wide_rows_are_grouped_sparsely_sooner(device, backend, guarded_memory, reduce):
    src = random_values((200, 132), torch.float32, device, reduce)
    index = skewed_index("zipf", (200,), 800, device)
    with forced("grouped"):
        result = scatter(src, index, 0, 800, reduce)
    assert backend == "cpu" or last_strategy() == "grouped/sparse"
    assert_matches(result, reference.scatter(src, index, 0, 800, reduce))


@pytest.mark.parametrize("reduce", reference.REDUCTIONS)
def test_in_place_the_workspace_follows_the_entries(device, reduce):
    target, index = torch.empty(2**24, 2, device=device), torch.arange(8, device=device) * 2**20
    src = torch.ones(8, 2, device=device)

    def update():
        return scatter_reduce_(target, 0, index, src, reduce, include_self=False)[:0]

    assert workspace_bytes(update, device) < 2**20
    assert last_strategy() == "grouped/sparse"
    assert torch.equal(target[index], src)
