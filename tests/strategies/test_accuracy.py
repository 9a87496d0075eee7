"""A float32 sum is within 1e-5 of its terms' magnitudes for any index, and a mean never overflows.

Equal terms round the same way every time, and small ones after a large one vanish. Random values
would hide both.
"""

import pytest
import torch

from tests.support.reference import short_name
from tests.support.strategies import FAMILIES, forced, last_strategy
from torch_tileops import scatter, scatter_reduce, scatter_reduce_

# Length, width and bins. Each leaves thousands of entries to a cell that nothing widens.
SHAPES = {
    "private": ("table", 2_000_000, 1, 3),
    "shared": ("table", 400_000, 1, 900),
    "hot": ("table", 200_000, 1, 9000),
    "brimful": ("table", 200_000, 1, 41_000),
    "rows": ("table", 20_000, 24, 400),
    "buckets": ("partition", 300_000, 1, 70_000),
    "integers": ("integer", 200_000, 1, 9000),
    "integer_buckets": ("integer", 200_000, 1, 150_000),
    "tiny_buckets": ("partition", 300_000, 1, 40),
    "global": ("global", 30_000, 4, 2**16),
    "points": ("vector", 200_000, 3, 5000),
    "vector_rows": ("vector", 3000, 300, 50),
    "groups": ("grouped", 60_000, 4, 50),
}
# Those that a real GPU also runs at the size of the benchmarks.
LARGE = [(2**24, 4, 2**20), (2**27, 1, 16), (2**27, 1, 4096), (2**27, 1, 32_000), (2**27, 1, 2**20)]


def crowding(pattern, length, bins, device):
    at = torch.arange(length, device=device)
    even = torch.randint(bins, (length,), device=device)
    if pattern == "one_bin":
        return torch.full_like(at, bins - 1)
    if pattern == "two_bins":  # 1,024 apart, as collides in a table of any usual size
        return at % 2 * min(1024, bins - 1)
    if pattern == "late":  # after a cache would have filled, and a sample been taken
        return even.where(at < length // 3, at % 2 * (bins - 1))
    return even.where(at % 16 != 5, 1)  # always at one place of a thread's batch


def assert_accurate(found, src, index, dim=0):
    def total(terms):
        return found.new_zeros(found.shape, dtype=torch.float64).index_add_(
            dim, index, terms.double()
        )

    assert ((found - total(src)).abs() <= 1e-5 * total(src.abs())).all()


PATTERNS = ["one_bin", "two_bins", "late", "periodic"]


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_equal_terms_in_crowded_bins(device, guarded_memory, shape, pattern):
    family, length, width, bins = shape
    src = torch.full((length, width), 0.1, device=device)
    index = crowding(pattern, length, bins, device)
    with forced(family):
        found = scatter(src, index.int(), 0, bins)
    assert_accurate(found, src, index)


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_small_terms_after_a_large_one(device, shape):
    family, length, width, bins = shape
    src = torch.ones(length, width, device=device)
    src[:2] = 2**25
    index = crowding("two_bins", length, bins, device)
    with forced(family):
        found = scatter(src, index.int(), 0, bins)
    assert_accurate(found, src, index)


@pytest.mark.backends("cuda")
@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize(("length", "width", "bins"), LARGE)
def test_at_full_size(device, length, width, bins, pattern):
    src = torch.full((length, width), 0.1, device=device)
    index = crowding(pattern, length, bins, device)
    expected = index.bincount(minlength=bins)[:, None] * src[0].double()
    assert ((scatter(src, index.int(), 0, bins) - expected).abs() <= 1e-5 * expected).all()


@pytest.mark.parametrize("bins", [3, 90])
def test_in_a_fixed_order(device, bins):
    src, index = torch.full((600_000,), 0.1, device=device), crowding("late", 600_000, bins, device)
    assert_accurate(scatter(src, index, 0, bins, deterministic=True), src, index)


@pytest.mark.backends("cpu")
@pytest.mark.parametrize(
    ("shape", "bins"), [((5, 1000), 300), ((1, 900, 20), 9), ((1, 5000), 2**18)]
)
def test_cells_in_the_target_of_the_cpu(device, shape, bins):
    src, index = torch.ones(shape), crowding("two_bins", shape[1], bins, device)
    src[:, :2] = 2**24
    with forced("global"):
        found = scatter(src, index, 1, bins)
    assert last_strategy() == "cpu/direct"
    assert_accurate(found, src, index, dim=1)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("width", [1, 20])
def test_small_terms_into_large_values(device, two_threads, width, pattern, family):
    target, src = torch.full((5000, width), 2.0**24, device=device), torch.ones(1, device=device)
    index = crowding(pattern, 9000, len(target), device)
    with forced(family):
        scatter_reduce_(target, 0, index, src.repeat(len(index), width), "sum")
    expected = index.bincount(minlength=len(target))[:, None].double() + 2**24
    assert ((target - expected).abs() <= 1e-5 * expected).all()


def test_the_gradient_of_a_weight_on_long_rows(device):
    src, index = torch.full((1, 2**17), 0.1, device=device), torch.zeros(1, device=device).int()
    weight = torch.ones(1, device=device, requires_grad=True)
    scatter(src, index, 0, 1, weight=weight).sum().backward()
    assert weight.grad.item() == pytest.approx(0.1 * 2**17, rel=1e-5)


@pytest.mark.parametrize("family", [*FAMILIES, "slabs"])
@pytest.mark.parametrize("width", [1, 8])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64], ids=short_name)
def test_a_mean_fits_where_its_sum_does_not(device, dtype, width, family):
    info = torch.finfo(dtype)
    means = [info.max / 2, -info.max / 2, info.smallest_normal, torch.inf, 0]
    means = torch.tensor(means, dtype=dtype, device=device)[:, None].expand(-1, width)
    index = torch.arange(1024, device=device) % 4
    with forced(family):
        found = scatter(means[index], index, 0, 5, "mean")
        joined = scatter_reduce(means, 0, index, means[index], "mean")
        sent = scatter(means, index, 0, 5, "mean", src_index=index)
    for result in found, joined, sent:
        torch.testing.assert_close(result, means, rtol=1e-13, atol=0)


@pytest.mark.parametrize("family", ["grouped", "owner"])
def test_a_mean_of_rows_rounds_as_a_division_does(device, family):
    """Whole numbers have exact sums, and many of their means lie halfway between two floats."""
    index = torch.repeat_interleave(torch.arange(60))
    values = torch.randint(2**23, 2**24, (len(index), 256)).float()
    values[-1, :3] = torch.tensor([torch.inf, -torch.inf, torch.nan])
    sums = torch.stack([values[index == bin].double().sum(0) for bin in range(60)])
    expected = (sums / torch.arange(60).clamp_min(1)[:, None]).float()
    with forced(family):
        found = scatter(values.to(device), index.to(device), 0, 60, "mean")
    torch.testing.assert_close(found.cpu(), expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.backends("cuda", "wave32", "wave64")
def test_a_partition_keeps_streaks_from_overflowing_in_a_mean(device):
    index = torch.arange(200_000, device=device) // 1000 * 1000
    with forced("integer"):
        means = scatter(torch.full(index.shape, 3e38, device=device), index, 0, 200_000, "mean")
    assert last_strategy() == "integer/partition"
    assert (means[::1000] == 3e38).all()


def test_a_complex_mean_overflows_in_neither_part(device):
    src = torch.full((4,), complex(1e308, 1e-308), dtype=torch.complex128, device=device)
    assert scatter(src, src.new_zeros(4, dtype=torch.int8), 0, 1, "mean").item() == src[0].item()


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("include_self", [None, False, True])
def test_an_int64_mean_is_the_floor_of_the_true_one(device, include_self, family):
    groups = [[1_700_000_000_000_000_000 + 7**n for n in range(6)], [2**63 - 1] * 3, []]
    groups += [[-(2**63)] * 3, [-3, -4], torch.randint(-(2**63), 2**63 - 1, (300,)).tolist()]
    src = torch.tensor([value for group in groups for value in group], device=device)
    index = torch.tensor([n for n, group in enumerate(groups) for _ in group], device=device)
    own = 0 if include_self is None else 2**63 - 9
    with forced(family):
        if include_self is None:
            found = scatter(src, index, 0, len(groups), "mean")
        else:
            found = src.new_full((len(groups),), own)
            scatter_reduce_(found, 0, index, src, "mean", include_self=include_self)
    groups = [[*group, own] if include_self or not group else group for group in groups]
    assert found.tolist() == [sum(group) // len(group) for group in groups]


@pytest.mark.backends("cuda")
@pytest.mark.parametrize("dtype", [torch.int32, torch.int64], ids=short_name)
def test_a_mean_of_more_than_two_to_the_32_integers(device, dtype):
    src = torch.tensor([torch.iinfo(dtype).max - 1], dtype=dtype, device=device)
    index = src.new_zeros(1, dtype=torch.int8).expand(2**32 + 2**20)
    assert scatter(src.expand(len(index)), index, 0, 1, "mean").item() == src.item()
