"""Every strategy of an exact sum gives the bits that Python's fractions do."""

from typing import NamedTuple

import pytest
import torch

from tests.strategies.skews import skewed_index
from tests.support import exact_reference
from tests.support.exact_reference import KINDS, assert_same_bits, hard_values
from tests.support.reference import short_name
from tests.support.strategies import forced, last_strategy
from torch_tileops import scatter, scatter_reduce, synchronize

pytestmark = [pytest.mark.usefixtures("two_threads", "guarded_memory"), pytest.mark.sanitized]


class Case(NamedTuple):
    gpu: str  # for float32
    shape: tuple
    bins: int

    @property
    def family(self):
        return self.gpu.split("/")[-1].replace("sparse", "grouped")

    def index(self, skew):
        """A few of the bins, since fractions are slow."""
        used = torch.randint(self.bins, (12,), dtype=torch.int32)
        used[-1] = self.bins - 1
        return used[skewed_index(skew, self.shape[:1], len(used), "cpu").long()]


CASES = {
    "few": Case("integer/table", (40_003,), 7),
    "one_range": Case("integer/table", (20_003,), 6000),
    "windows": Case("integer/table", (20_003,), 30_000),
    "rows": Case("integer/table", (4001, 3), 40),
    "atomics": Case("integer/global", (5001, 3), 900),
    "buckets": Case("integer/partition", (20_003,), 3000),
    "ladder": Case("grouped", (40_003,), 20),
    "packs": Case("grouped", (1501, 8), 30),
    "sparse": Case("grouped/sparse", (301, 4), 5000),
}
cases = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


@cases
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=short_name)
def test_hard_values(backend, device, case, kind, dtype):
    if dtype == torch.float64:
        case = case._replace(bins=min(case.bins, 5000))
    src, index = hard_values(kind, case.shape, dtype), case.index("zipf")
    with forced(case.family):
        found = scatter(src.to(device), index.to(device), 0, case.bins, exact=True)
    if dtype == torch.float32:
        on_cpu = case.gpu if case.family == "grouped" else "cpu/limbs"
        assert last_strategy() == (on_cpu if backend == "cpu" else case.gpu)
    assert_same_bits(found, exact_reference.scatter(src, index, case.bins))


@cases
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("exponent", [1, 14, 127])
def test_cells_at_their_bound(device, case, exponent, sign):
    """The largest terms that a cell can take wrap it around, and their carries the limbs above."""
    src = torch.full(case.shape, sign * (2 - 2**-23) * 2.0**exponent)
    src[::7] *= 2**-31  # at the other end of a cell's range, which leaves it no room above
    index = case.index("sorted")
    with forced(case.family):
        found = scatter(src.to(device), index.to(device), 0, case.bins, "mean", exact=True)
    assert_same_bits(found, exact_reference.scatter(src, index, case.bins, "mean"))


@cases
@pytest.mark.parametrize(
    ("reduce", "include_self", "dtype"),
    [
        ("sum", True, torch.float16),
        ("sub", True, torch.float32),
        ("mean", True, torch.bfloat16),
        ("mean", False, torch.float64),
    ],
    ids=short_name,
)
def test_input_is_one_more_term(device, case, reduce, include_self, dtype):
    src, index = hard_values("any", case.shape, dtype), case.index("uniform")
    input = hard_values("any", (min(case.bins, 5000), *case.shape[1:]), dtype)
    input[::2], index[::5] = -0.0, -1
    with forced(case.family):
        found = scatter_reduce(
            *(input.to(device), 0, index.to(device), src.to(device), reduce),
            include_self=include_self,
            out_of_range="skip",
            exact=True,
        )
    expected = exact_reference.scatter_reduce(input, index, src, reduce, include_self)
    assert_same_bits(found, expected)


@pytest.mark.backends("cuda", "wave32", "wave64")
@pytest.mark.parametrize("kind", ["any", "outliers"])
@pytest.mark.parametrize(("features", "columns"), [(4, 1), (7, 2), (70, 3)])
def test_features_that_share_their_values(device, features, columns, kind):
    src = hard_values(kind, (700, 1, columns), torch.bfloat16)
    index = torch.randint(6, (700, features, 1), dtype=torch.uint8)
    with forced("table"):
        found = scatter(src.to(device), index.to(device), 0, 5, out_of_range="skip", exact=True)
    assert last_strategy() == "integer/features"
    assert_same_bits(found, exact_reference.scatter(src, index, 5))


@pytest.mark.backends("cuda", "wave32", "wave64")
def test_a_deterministic_sum_leaves_empty_bins_alone(device):
    input = torch.tensor([-0.0, 1, 2], device=device)
    index, src = torch.tensor([1, 1, 2], device=device), torch.tensor([1.0, -1, 3], device=device)
    with forced("integer"):
        found = scatter_reduce(input, 0, index, src, "sum", deterministic=True)
    assert last_strategy().startswith("integer")
    assert_same_bits(found, torch.tensor([-0.0, 1, 5]))


@cases
def test_finds_a_bad_index(device, case):
    index = case.index("uniform").to(device)
    index[-2] = case.bins

    def call():
        scatter(torch.rand(case.shape, device=device), index, 0, case.bins, exact=True)
        synchronize()

    with forced(case.family), pytest.raises(IndexError, match=f"position {len(index) - 2} is"):
        call()


@pytest.mark.backends("cuda", "wave32", "wave64")
@pytest.mark.parametrize("exact", [False, True])
def test_a_partition_of_a_million_takes_several_chunks(device, exact):
    length, bins = 50_000_001 if device.type == "cuda" else 1_000_001, 200_000
    index = skewed_index("zipf", (length,), bins, device)
    src = torch.randint(-8, 9, (length,), device=device).float()
    with forced("partition" if exact else "integer"):
        found = scatter(src, index, 0, bins, exact=exact)
    assert last_strategy() == "integer/partition"
    assert torch.equal(found, index.bincount(src.double(), bins).float())
