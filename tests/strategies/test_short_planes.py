"""Many planes of a few entries, such as labels or a top-k."""

import pytest
import torch

from tests.strategies.skews import skewed_index
from tests.support import reference
from tests.support.reference import assert_matches, random_values, short_name
from tests.support.strategies import forced, last_strategy
from torch_tileops import gather, scatter, scatter_reduce_

pytestmark = [
    pytest.mark.backends("cpu"),
    pytest.mark.usefixtures("two_threads", "guarded_memory"),
    pytest.mark.sanitized,
    pytest.mark.without_simd,
]

BINS = 7
# The shapes of src and of the index, and dim.
SHAPES = {
    "labels": ((33_001, 1), (33_001, 1), 1),
    "top_k": ((3, 1501, 8), (3, 1501, 8), 2),
    "rows": ((301, 5, 3), (301, 5, 1), 1),
    "one_row": ((301, 1, 70), (301, 1, 1), 1),
    "columns": ((6, 301), (6, 301), 0),
    "between": ((5, 4, 70), (5, 4, 70), 1),
}
shapes = pytest.mark.parametrize(("src_shape", "index_shape", "dim"), SHAPES.values(), ids=SHAPES)


def binned(shape, dim):
    return (*shape[:dim], BINS, *shape[dim + 1 :])


@shapes
@pytest.mark.parametrize("reduce", ["sum", "amax", "amin"])
@pytest.mark.parametrize(
    "dtype", [torch.float32, torch.float64, torch.int32, torch.int64], ids=short_name
)
def test_reductions(device, dtype, reduce, src_shape, index_shape, dim):
    src = random_values(src_shape, dtype, device, reduce)
    index = skewed_index("half_bad", index_shape, BINS, device).expand(src_shape)
    result = scatter(src, index, dim, BINS, reduce, out_of_range="skip")
    assert last_strategy() == "cpu/short_planes"
    assert_matches(result, reference.scatter(src, index, dim, BINS, reduce))
    for include_self in True, False:
        target = random_values(binned(src_shape, dim), dtype, device, reduce)
        arguments = target, dim, index, src, reduce
        expected = reference.scatter_reduce(*arguments, include_self)
        scatter_reduce_(*arguments, include_self=include_self, out_of_range="skip")
        assert last_strategy() == "cpu/short_planes"
        assert_matches(target, expected)


@shapes
@pytest.mark.parametrize("dtype", [torch.int8, torch.float32, torch.complex128], ids=short_name)
def test_gathers(device, dtype, src_shape, index_shape, dim):
    table = random_values(binned(src_shape, dim), dtype, device)
    index = skewed_index("half_bad", index_shape, BINS, device).expand(src_shape)
    result = gather(table, dim, index, fill_value=7, out_of_range="skip")
    assert last_strategy() == "cpu/gather/short_planes"
    assert_matches(result, reference.gather(table, dim, index, 7), exact=True)


def test_planes_that_share_their_index(device):
    table, index = torch.rand(300, BINS), torch.tensor([5, 0, 5])
    picked = gather(table, 1, index)
    assert last_strategy() == "cpu/gather/short_planes"
    assert torch.equal(picked, table[:, index])
    with forced("global"):
        sums = scatter(picked, index, 1, BINS)
    assert last_strategy() == "cpu/short_planes"
    assert torch.equal(sums, table * index.bincount(minlength=BINS))


def test_a_target_with_gaps_keeps_them(device):
    whole, src = torch.rand(BINS, 2, 200), torch.rand(200, 3)
    index, expected = torch.randint(BINS, (200, 3)), whole.clone()
    expected[:, 0] = reference.scatter_reduce(whole[:, 0].T, 1, index, src, "amax", True).T
    scatter_reduce_(whole[:, 0].T, 1, index, src, "amax")
    assert last_strategy() == "cpu/short_planes"
    assert torch.equal(whole, expected)


def test_the_first_bad_index_is_reported(device):
    index = torch.zeros(200, 3, dtype=torch.int16)
    index[100, 2] = index[101, 0] = BINS
    with pytest.raises(IndexError, match="position 302"):
        scatter(torch.rand(200, 3), index, 1, BINS)
    with pytest.raises(IndexError, match="position 302"):
        gather(torch.rand(200, BINS), 1, index)
