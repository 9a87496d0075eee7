"""The loops that only the CPU has."""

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


@pytest.mark.backends("cpu")
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=short_name)
@pytest.mark.parametrize("reduce", ["sum", "mean", "amax"])
def test_sorted_rows_that_outgrow_the_caches(device, dtype, reduce):
    sizes = torch.tensor([1, 7, 64, 300, 2, 1026]).repeat(24)
    index = torch.arange(len(sizes)).repeat_interleave(sizes)
    src = torch.rand(len(index), 516, dtype=dtype)
    groups = src.split(sizes.tolist())
    expected = torch.stack([getattr(rows.double(), reduce)(0) for rows in groups])
    result = scatter(src, index, 0, len(sizes), reduce)
    assert last_strategy() == "grouped"
    assert_matches(result, expected.to(dtype))
