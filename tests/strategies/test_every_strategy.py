"""Reaches every kernel strategy by its shapes and its family, under every kind of skew."""

from typing import NamedTuple

import pytest
import torch

from benchmarks.timing import workspace_bytes
from tests.support import reference
from tests.support.reference import assert_matches, random_values, short_name
from tests.support.strategies import FAMILIES, forced, last_strategy
from torch_tileops import (
    atomic_add,
    bincount,
    gather,
    scatter,
    scatter_reduce,
    scatter_reduce_,
    synchronize,
)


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
    "points": Case("cpu/copies", "vector", (2, 9001, 3), (2, 9001), 1, 100),
    "packed_points": Case("cpu/rows", "vector/direct", (50_001, 8), (50_001,), 0, 7),
    "direct_rows": Case("cpu/rows", "vector/direct", (2, 1001, 8), (1001,), 1, 700),
    "wide_vectors": Case("cpu/rows", "vector/direct", (301, 260), (301,), 0, 30),
    "ladder": Case("grouped", "grouped", (140_001,), (140_001,), 0, 50),
    "packed_groups": Case("grouped", "grouped", (2, 1501, 24), (2, 1501), 1, 300),
    "long_packed_groups": Case("grouped", "grouped", (300, 1024), (300,), 0, 9),
    "odd_groups": Case("grouped", "grouped", (3, 701, 517), (701,), 1, 20),
    "element_groups": Case("grouped", "grouped", (901, 1, 2), (901, 5, 1), 0, 30),
}


def skewed_index(skew, shape, bins, device):
    index = torch.randint(bins, shape)
    if skew == "zipf":
        index = (bins ** torch.rand(shape) ** 2 - 1).long() * 7919 % bins
    elif skew == "one_bin":
        index.fill_(bins - 1)
    elif skew == "sorted":
        index = index.flatten().sort().values.view(shape)
    elif skew == "half_bad":
        index = torch.randint(-bins // 2, bins + bins // 2, shape)
    return index.to(device, torch.int16 if bins < 20_000 else torch.int32)


@pytest.fixture(autouse=True)
def _two_threads():
    earlier = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(earlier)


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


@pytest.mark.parametrize("reduce", reference.REDUCTIONS)
def test_in_place_the_workspace_follows_the_entries(device, reduce):
    target, index = torch.empty(2**24, 2, device=device), torch.arange(8, device=device) * 2**20
    src = torch.ones(8, 2, device=device)

    def update():
        return scatter_reduce_(target, 0, index, src, reduce, include_self=False)[:0]

    assert workspace_bytes(update, device) < 2**20
    assert last_strategy() == "grouped/sparse"
    assert torch.equal(target[index], src)


@pytest.mark.backends("cuda", "wave32", "wave64")
@pytest.mark.parametrize("dtype", [torch.int32, torch.float64], ids=short_name)
def test_a_new_target_holds_cells_of_its_own_width(device, dtype):
    src, index = random_values((2000, 3), dtype, device), skewed_index("zipf", (2000,), 900, device)
    with forced("global"):
        result = scatter(src, index, 0, 900)
    assert last_strategy() == "global/direct"
    assert_matches(result, reference.scatter(src, index, 0, 900))


@pytest.mark.parametrize("family", ["table", "grouped"])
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


def test_planes_that_outgrow_the_cache(device):
    src = torch.rand(2, 3001, dtype=torch.float64, device=device)
    index = skewed_index("zipf", (3001,), 1_800_000, device)
    with forced("global"):
        result = scatter(src, index, 1, 1_800_000)
    assert_matches(result, reference.scatter(src, index, 1, 1_800_000))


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


@pytest.mark.parametrize("family", ["global", "grouped", "partition"])
@pytest.mark.parametrize("width", [1, 2, 6, 33, 256])
@pytest.mark.parametrize(
    "dtype", [torch.int8, torch.float16, torch.float32, torch.complex128], ids=short_name
)
def test_gathers(backend, device, dtype, width, family):
    table = random_values((2, 40, width), dtype, device)
    index = skewed_index("half_bad", (501,), 40, device)
    with forced(family):
        result = gather(table, 1, index, fill_value=7, out_of_range="skip")
    suffix = {"grouped": "/grouped", "partition": "/windows"}.get(family, "")
    assert last_strategy() == ("cpu/gather" if backend == "cpu" else f"gather{suffix}")
    assert_matches(result, reference.gather(table, 1, index, 7), exact=True)


def test_windows_take_tuples_and_spaced_rows_and_report_a_bad_index(device, guarded_memory):
    table = torch.randn(7, 5, 48, device=device)[..., :40]
    parts = tuple(skewed_index("uniform", (1300,), bins, device) for bins in (7, 5))
    with forced("partition"):
        assert torch.equal(gather(table, 0, parts), table[parts[0].long(), parts[1].long()])
        assert last_strategy() in ("gather/windows", "cpu/gather")
        parts[1][1234] = 5
        with pytest.raises(IndexError, match="position 1234"):  # noqa: PT012
            gather(table, 0, parts)
            synchronize()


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


@pytest.mark.backends("cpu")
@pytest.mark.parametrize("shape", [(2**22,), (4, 2**21), (1, 2**21, 3)])
@pytest.mark.parametrize("period", [2, 3, 256])
def test_cells_in_the_target_bear_crowded_bins_in_any_pattern(device, period, shape):
    dim = min(len(shape) - 1, 1)
    index = torch.arange(shape[dim], dtype=torch.int32) % period
    with forced("global"):
        sums = scatter(torch.full(shape, 0.1), index, dim, 300)
    assert last_strategy() == "cpu/direct"
    expected = index.bincount(minlength=300).double() * 0.1
    assert ((sums.movedim(dim, -1) - expected).abs() <= 1e-5 * expected).all()


@pytest.mark.backends("cpu")
@pytest.mark.parametrize("cut", range(8))
def test_every_pattern_of_eight_skipped_entries(device, cut):
    is_kept = (torch.arange(256)[:, None] >> torch.arange(8) & 1).flatten()[cut:].bool()
    index = torch.arange(len(is_kept)).where(is_kept, -1)
    src = torch.rand(len(index)) + 1
    result = scatter(src, index, 0, len(index), out_of_range="skip")
    assert last_strategy() == "cpu/direct"
    assert torch.equal(result, src * is_kept)


@pytest.mark.backends("cuda", "wave32")
def test_vector_atomics_spill_a_crowded_bin(device):
    index = skewed_index("zipf", (300_000,), 20_000, device)
    src = torch.randint(8, (300_000, 3), device=device).float()
    with forced("vector"):
        result = scatter(src, index, 0, 20_000)
    assert_matches(result, reference.scatter(src, index, 0, 20_000), exact=True)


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


@pytest.mark.parametrize("offset", [0, 5])
@pytest.mark.parametrize("parts", [1, 2])
@pytest.mark.parametrize("index_type", reference.INDEX_TYPES[:4], ids=short_name)
def test_narrow_counts(backend, device, index_type, parts, offset):
    index = tuple(
        reference.random_index((150_003,), -2, 21, index_type, device)[offset:]
        for _ in range(parts)
    )
    with forced("table"):
        result = bincount(index, (19,) * parts, out_of_range="skip")
    assert last_strategy() == ("cpu/copies" if backend == "cpu" else "table/counted/shared")
    assert_matches(result, reference.bincount(index, (19,) * parts))


@pytest.mark.parametrize("index_offset", range(4))
@pytest.mark.parametrize("src_offset", range(4))
def test_any_alignment(backend, device, src_offset, index_offset):
    src = torch.rand(2000, device=device)[src_offset : src_offset + 1990]
    index = skewed_index("uniform", (2000,), 5, device)[index_offset : index_offset + 1990]
    with forced("table"):
        result = scatter(src, index, 0, 5)
    assert ("packed" in last_strategy()) == (backend != "cpu" and src_offset == index_offset)
    assert_matches(result, reference.scatter(src, index, 0, 5))


def test_a_crop_that_no_single_stride_walks(backend, device):
    labels = skewed_index("uniform", (3, 90, 90), 12, device)[:, 5:-5, 5:-5]
    with forced("table"):
        result = bincount(labels, 12)
    assert backend == "cpu" or last_strategy().startswith("table/strided")
    assert_matches(result, reference.bincount(labels, 12))


@pytest.mark.backends("cpu")
@pytest.mark.parametrize("width", [1, 2, 3, 4])
@pytest.mark.parametrize("reduce", reference.REDUCTIONS)
@pytest.mark.parametrize("bins", [9, 3000])
def test_streaks_of_one_bin_with_strays_among_them(device, bins, reduce, width):
    index = skewed_index("sorted", (5003,), 11, device) - 1
    index[torch.randint(5003, (40,))] = 4
    for dtype in torch.float32, torch.float16, torch.int64:
        src = random_values((5003, width), dtype, device, reduce)
        result = scatter(src, index, 0, bins, reduce, out_of_range="skip")
        assert_matches(result, reference.scatter(src, index, 0, bins, reduce))


@pytest.mark.backends("cpu")
@pytest.mark.parametrize("family", ["table", "grouped"])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=short_name)
def test_every_half_converts_and_rounds_as_in_pytorch(device, dtype, family):
    every = torch.arange(-(2**15), 2**15).short().view(dtype)
    pairs = torch.stack([every, every.roll(1025)])[:, 3:]
    with forced(family):
        result = scatter(pairs, torch.zeros(2, dtype=torch.int8), 0, 1)
    assert_matches(result[0], pairs[0] + pairs[1], exact=True)
