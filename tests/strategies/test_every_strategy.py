"""Reaches every kernel strategy by its shapes and its family, under every kind of skew."""

from typing import NamedTuple

import pytest
import torch

from tests.strategies.skews import skewed_index
from tests.support import reference
from tests.support.reference import assert_matches, random_values, short_name
from tests.support.strategies import FAMILIES, forced, last_strategy
from torch_tileops import atomic_add, gather, scatter, scatter_reduce, synchronize

pytestmark = [
    pytest.mark.usefixtures("two_threads"),
    pytest.mark.sanitized,
    pytest.mark.without_simd,
]


class Case(NamedTuple):
    cpu: str
    gpu: str  # for a float32 sum with 227 KB of shared memory; with less, any table will do
    src: tuple
    index: tuple
    dim: int
    bins: int


CASES = {
    "few": Case("cpu/copies", "table/packed/private", (70_001,), (70_001,), 0, 7),
    "hundreds": Case("cpu/copies", "table/packed/shared", (70_001,), (70_001,), 0, 300),
    "thousands": Case("cpu/table", "table/packed/hot", (90_001,), (90_001,), 0, 9000),
    "brimful": Case("cpu/table", "table/packed/hot", (120_001,), (120_001,), 0, 41_000),
    "windows": Case("cpu/table", "table/packed/hot", (240_001,), (240_001,), 0, 45_000),
    "batched": Case("cpu/copies", "table/packed/private", (9, 2051), (9, 2051), 1, 4),
    "narrow_rows": Case("cpu/copies", "table/strided/private", (20_001, 3), (20_001,), 0, 7),
    "hot_rows": Case("cpu/table", "table/strided/hot", (30_001, 2), (30_001,), 0, 3000),
    "wide_rows": Case("cpu/rows", "table/strided/shared", (2001, 70), (2001,), 0, 200),
    "features": Case("cpu/table", "table/strided/shared", (3001, 1, 2), (3001, 40, 1), 0, 255),
    "very_wide": Case("cpu/rows", "table/strided/private", (40, 1030), (40,), 0, 3),
    "tiny": Case("cpu/table", "table/strided/shared", (50, 2), (50,), 0, 9),
    "sparse": Case("cpu/direct", "global", (20_001,), (20_001,), 0, 300_001),
    "sparse_points": Case("cpu/direct", "global", (35_001, 2), (35_001,), 0, 100_000),
    "sparse_rows": Case("cpu/direct", "global", (3, 201, 21), (201,), 1, 500),
    "planes": Case("cpu/direct", "global", (11, 3001), (3001,), 1, 400),
    "short_planes": Case("cpu/direct", "global", (70, 90), (90,), 1, 40),
    "one_block": Case("cpu/direct", "global", (301,), (301,), 0, 90),
    "buckets": Case("cpu/windows", "partition", (150_001,), (150_001,), 0, 100_000),
    "cached_buckets": Case("cpu/table", "partition", (270_001,), (270_001,), 0, 70_000),
    "many_buckets": Case("cpu/windows", "partition", (40_001,), (40_001,), 0, 9_000_001),
    "integers": Case("cpu/table", "integer/table", (90_001,), (90_001,), 0, 5000),
    "integer_features": Case("cpu/table", "integer/features", (3001, 1, 2), (3001, 13, 1), 0, 90),
    "integer_buckets": Case("cpu/windows", "integer/partition", (80_001,), (80_001,), 0, 150_000),
    "points": Case("cpu/copies", "vector", (2, 9001, 3), (2, 9001), 1, 100),
    "packed_points": Case("cpu/rows", "vector/direct", (50_001, 8), (50_001,), 0, 7),
    "direct_rows": Case("cpu/rows", "vector/direct", (2, 1001, 8), (1001,), 1, 700),
    "wide_vectors": Case("cpu/rows", "vector/direct", (301, 260), (301,), 0, 30),
    "ladder": Case("grouped", "grouped", (140_001,), (140_001,), 0, 50),
    "packed_groups": Case("grouped", "grouped", (2, 1501, 24), (2, 1501), 1, 300),
    "long_packed_groups": Case("grouped", "grouped", (300, 1024), (300,), 0, 9),
    "odd_groups": Case("grouped", "grouped", (3, 701, 517), (701,), 1, 20),
    "element_groups": Case("grouped", "grouped", (901, 1, 2), (901, 5, 1), 0, 30),
    "owned_scalars": Case("cpu/copies", "owner", (9001,), (9001,), 0, 50),
    "owned_packs": Case("cpu/rows", "owner", (2, 1503, 44), (2, 1503), 1, 300),
    "owned_short_groups": Case("cpu/rows", "owner", (1001, 132), (1001,), 0, 300),
    "owned_planes": Case("cpu/rows", "owner", (3, 201, 21), (201,), 1, 700),
}


@pytest.fixture(params=CASES.values(), ids=CASES)
def case(request, guarded_memory):
    with forced(request.param.gpu.partition("/")[0]):
        yield request.param


def has_large_shared_memory(backend):
    if backend != "cuda":
        return backend == "wave32"
    return not torch.version.hip and torch.cuda.get_device_capability() == (9, 0)


@pytest.mark.parametrize("skew", ["uniform", "zipf", "one_bin", "sorted", "half_bad"])
def test_sums(backend, device, case, skew):
    src = torch.rand(case.src, device=device)
    index = skewed_index(skew, case.index, case.bins, device)
    result = scatter(src, index, case.dim, case.bins, out_of_range="skip")
    if backend == "cpu":
        assert last_strategy() == case.cpu
    elif has_large_shared_memory(backend):
        assert last_strategy() == case.gpu
    else:
        assert last_strategy().startswith(case.gpu.rsplit("/", 1)[0]) or case.bins > 2**23
    assert_matches(result, reference.scatter(src, index, case.dim, case.bins))


@pytest.mark.parametrize(
    ("reduce", "dtype"),
    [
        ("mean", torch.float64),
        ("mean", torch.int8),
        ("mean", torch.float16),
        ("sum", torch.int64),
        ("prod", torch.int32),
        ("prod", torch.float32),
        ("prod", torch.float64),
        ("amax", torch.bfloat16),
        ("amin", torch.int64),
    ],
    ids=short_name,
)
def test_other_reducers(device, case, reduce, dtype):
    src = random_values(case.src, dtype, device, reduce)
    index = skewed_index("zipf", case.index, case.bins, device)
    result = scatter(src, index, case.dim, case.bins, reduce)
    assert_matches(result, reference.scatter(src, index, case.dim, case.bins, reduce))


@pytest.mark.backends("cuda")
@pytest.mark.parametrize("reduce", ["sum", "prod", "amax"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int64], ids=short_name)
def test_a_crowded_call_ends_every_time(device, case, reduce, dtype):
    """Lanes that compete for a cell take other turns in each run, and some order might hang."""
    src = random_values(case.src, dtype, device, reduce)
    index = skewed_index("zipf", case.index, case.bins, device)
    for _ in range(300):
        result = scatter(src, index, case.dim, case.bins, reduce)
    assert_matches(result, reference.scatter(src, index, case.dim, case.bins, reduce))


def test_subnormal_sums_are_kept(device, case):
    src = torch.randint(-3, 4, case.src, device=device) * 2.0**-149
    index = skewed_index("zipf", case.index, case.bins, device)
    result = scatter(src, index, case.dim, case.bins)
    assert_matches(result, reference.scatter(src, index, case.dim, case.bins), exact=True)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("memory_order", [(0, 1, 2, 3, 4), (4, 1, 2, 0, 3), (2, 3, 0, 4, 1)])
def test_a_mean_counts_along_the_axes_that_move_the_index(
    device, guarded_memory, family, memory_order
):
    src = torch.empty_permuted((2, 3, 50, 2, 3), memory_order, device=device).uniform_()
    index = skewed_index("half_bad", (2, 1, 50, 1, 3), 9, device)
    with forced(family):
        result = scatter(src, index, 2, 9, "mean", out_of_range="skip")
    assert_matches(result, reference.scatter(src, index, 2, 9, "mean"))


@pytest.mark.parametrize(("reduce", "include_self"), [("mean", True), ("amin", False)])
def test_into_a_target(device, case, reduce, include_self):
    src = torch.rand(case.src, device=device)
    index = skewed_index("half_bad", case.index, case.bins, device)
    if src.dim() == index.dim():
        src, index = torch.broadcast_tensors(src, index)
    input = torch.rand(*src.shape[: case.dim], case.bins, *src.shape[case.dim + 1 :], device=device)
    arguments = input, case.dim, index, src, reduce
    result = scatter_reduce(*arguments, include_self=include_self, out_of_range="skip")
    assert_matches(result, reference.scatter_reduce(*arguments, include_self))


@pytest.mark.parametrize("family", ["table", "grouped", "owner"])
@pytest.mark.parametrize("width", [3, 24])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64], ids=short_name)
def test_crowded_products_keep_zeros_infinities_and_nan(device, dtype, width, family):
    src = random_values((2, 700, width), dtype, device, "prod")
    src[0, :3, :3] = torch.tensor([0, torch.inf, torch.nan], device=device)
    index = skewed_index("zipf", (700,), 9, device)
    index[:3] = 0
    with forced(family):
        result = scatter(src, index, 1, 9, "prod")
    assert_matches(result, reference.scatter(src, index, 1, 9, "prod"))


@pytest.mark.parametrize("family", ["global", "grouped"])
def test_offsets_beyond_32_bits(device, family):
    """The memory between the elements is never touched."""
    words = torch.empty(2**30 + 1, dtype=torch.int32, device=device)
    words[:: 2**29] = 0  # An atomic on a byte reads its whole word.
    spread = words.view(torch.int8)[:: 2**31]
    index = torch.tensor([2, 0, 2], dtype=torch.int8, device=device)
    spread.copy_(index + 1)
    with forced(family):
        assert scatter(spread, index, 0, 3).tolist() == [1, 0, 6]
        assert scatter(index, spread, 0, 4).tolist() == [0, 0, 0, 4]
        assert gather(spread, 0, index).tolist() == [3, 3, 3]
        assert atomic_add(spread, index, 1, deterministic=True).tolist() == [3, 3, 4]
        assert atomic_add(spread, index[:2], 1).tolist() == [5, 4]


@pytest.mark.backends("cpu", "cuda")
@pytest.mark.parametrize("family", [None, "global", "grouped", "partition", "vector"])
def test_a_crowded_bin_that_comes_late_does_not_stall(device, family):
    index = torch.cat([torch.arange(2**20), torch.full((2**25,), 5)]).to(device, torch.int32)
    src = torch.ones(1, device=device).expand(len(index), *[2] * (family == "vector"))
    with forced(family):
        sums = scatter(src, index, 0, 2**20).flatten()
    assert (sums.max().item(), sums.min().item()) == (2**25, 1)


@pytest.mark.parametrize("where", [0, 0.5, 1])
def test_finds_a_bad_index(device, case, where):
    index = skewed_index("uniform", case.index, case.bins, device)
    position = int(where * (index.numel() - 1))
    index.view(-1)[position] = case.bins

    def call():
        scatter(torch.rand(case.src, device=device), index, case.dim, case.bins)
        synchronize()

    with pytest.raises(IndexError, match=f"index {case.bins} at position {position} is"):
        call()
