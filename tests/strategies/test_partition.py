"""Partitioning the entries into buckets of bins."""

import pytest
import torch

from tests.strategies.skews import skewed_index
from tests.support import reference
from tests.support.reference import assert_matches
from tests.support.strategies import forced, last_strategy
from torch_tileops import bincount, scatter

pytestmark = [
    pytest.mark.usefixtures("two_threads"),
    pytest.mark.sanitized,
    pytest.mark.without_simd,
]


@pytest.mark.parametrize("run", [2, 3, 9, 130, 700])
@pytest.mark.parametrize("offset", [0, 1])
def test_partitioning_merges_runs_of_a_bin(device, offset, run):
    index = skewed_index("half_bad", (40_000 // run,), 70_000, device).repeat_interleave(run)
    index[torch.randint(len(index), (300,))] = 5
    src = torch.rand(len(index), device=device)[offset:]
    with forced("partition"):
        result = scatter(src, index[offset:], 0, 70_000, out_of_range="skip")
    assert_matches(result, reference.scatter(src, index[offset:], 0, 70_000))


@pytest.mark.backends("cuda", "wave32", "wave64")
@pytest.mark.parametrize("pieces", [1, 3])
def test_partitioning_skips_the_tiles_that_miss_a_bucket(device, pieces):
    shape, bins = (pieces, 2_400_000 // pieces), 2**20
    index = torch.randint(bins, shape, dtype=torch.int32).sort().values.flatten().to(device)
    src = torch.randint(1, 9, index.shape, device=device).float()
    with forced("partition"):
        result = scatter(src, index, 0, bins)
    assert last_strategy() == "partition"
    assert_matches(result, reference.scatter(src, index, 0, bins), exact=True)


@pytest.mark.parametrize("offset", [0, 1])
def test_partitioning_counts_pairs_and_unaligned_entries(backend, device, offset):
    parts = tuple(skewed_index("half_bad", (30_000,), 500, device)[offset:] for _ in range(2))
    with forced("partition"):
        assert_matches(
            bincount(parts[0], 500, out_of_range="skip"), reference.bincount(parts[0], 500)
        )
        found = bincount(parts, (500, 400), out_of_range="skip")
    assert backend == "cpu" or last_strategy() == "partition"
    assert_matches(found, reference.bincount(parts, (500, 400)))
